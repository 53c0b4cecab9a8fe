//! Streams: one event at a time, no faster than the caller reads, and no longer than it stays.

use std::io;

use axum::body::Body;
use axum::routing::post;
use tokio::sync::mpsc::{self, Sender};

use crate::support::*;

type Feed = Sender<io::Result<String>>;

const EVENT: &str = "data: {\"jsonrpc\":\"2.0\",\"id\":\"call-1\",\"result\":{}}\r\n\r\n";

/// Opens a stream through the proxy, and gives the agent's end of it with the caller's.
async fn open(more: &str) -> (Proxy, Feed, reqwest::Response) {
    let (feeds, mut opened) = mpsc::channel(1);
    let endpoint = post(async move || {
        let (feed, mut events) = mpsc::channel(1);
        feeds.send(feed).await.unwrap();
        let events = futures_util::stream::poll_fn(move |context| events.poll_recv(context));
        ([("content-type", "text/event-stream; charset=utf-8")], Body::from_stream(events))
    });
    let proxy = Proxy::before(&serve_agent(&[], endpoint).await, more).await;
    let response = proxy.request("a").json(&streamed(message(&[text("hi")]))).send().await.unwrap();
    (proxy, opened.recv().await.unwrap(), response)
}

async fn error_at_end(response: reqwest::Response) -> Value {
    let rest = response.text().await.unwrap();
    let error: Value = rest.strip_prefix("event: error\ndata: ").expect(&rest).parse().unwrap();
    assert_eq!(error["id"], "call-1");
    error["error"]["message"].clone()
}

#[tokio::test]
async fn each_event_arrives_unchanged_before_the_next_is_sent() {
    let (_proxy, feed, mut response) = open("").await;
    assert_eq!(response.headers()["modalgate-actions"], "native");
    for event in [EVENT, ": ping\n\n", "id: 1\ndata: {\ndata: }\n\n"] {
        let (first, second) = event.split_at(5);
        feed.send(Ok(first.into())).await.unwrap();
        feed.send(Ok(second.into())).await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), event);
    }
    drop(feed);
    assert_eq!(response.chunk().await.unwrap(), None);
}

#[tokio::test]
async fn a_caller_who_leaves_ends_the_stream_upstream() {
    let (_proxy, feed, mut response) = open("").await;
    feed.send(Ok(EVENT.into())).await.unwrap();
    response.chunk().await.unwrap();
    drop(response);
    until("the agent's stream is closed", async || feed.is_closed()).await;
}

#[tokio::test]
async fn a_caller_who_leaves_ends_a_plain_call_upstream() {
    let (calls, mut arrived) = mpsc::channel(1);
    let endpoint = post(async move || {
        let (held, _until_dropped) = mpsc::channel::<()>(1);
        calls.send(held).await.unwrap();
        std::future::pending::<()>().await;
    });
    let proxy = Proxy::before(&serve_agent(&[], endpoint).await, "").await;
    let held = tokio::select! {
        reply = proxy.post(message(&[text("hi")])) => panic!("{reply:?}"),
        held = arrived.recv() => held.unwrap(),
    };
    until("the agent's call is dropped", async || held.is_closed()).await;
}

#[tokio::test]
async fn the_agent_is_never_far_ahead_of_a_slow_caller() {
    let (_proxy, feed, mut response) = open("").await;
    let event = format!("data: \"{}\"\n\n", "x".repeat(1 << 18));
    let (mut sent, mut received, mut furthest) = (0, 0, 0);
    // The caller reads only while the agent finds no room. Without back-pressure that would be
    // seldom, and the agent would get most of its 256 MiB ahead.
    while sent < 256 << 20 {
        let room = tokio::time::timeout(std::time::Duration::from_millis(2), feed.reserve()).await;
        match room {
            Ok(room) => {
                room.unwrap().send(Ok(event.clone()));
                sent += event.len();
            }
            Err(_) if received < sent => received += response.chunk().await.unwrap().unwrap().len(),
            Err(_) => {}
        }
        furthest = furthest.max(sent - received);
    }
    assert!(furthest < 100 << 20, "the agent got {furthest} bytes ahead");
}

#[tokio::test]
async fn an_agent_that_dies_mid_event_ends_the_stream_with_an_error() {
    for dies in [true, false] {
        let (_proxy, feed, mut response) = open("").await;
        feed.send(Ok(format!("{EVENT}data: {{\"jsonrpc\""))).await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), EVENT);
        if dies {
            feed.send(Err(io::ErrorKind::BrokenPipe.into())).await.unwrap();
        }
        drop(feed);
        assert_has(error_at_end(response).await.as_str().unwrap(), "agent a broke off");
    }
}

#[tokio::test]
async fn a_stream_that_falls_silent_times_out() {
    let (_proxy, _feed, response) = open("timeout = '2s'").await;
    assert_eq!(error_at_end(response).await, "agent a timed out after 2s");
}

#[tokio::test]
async fn a_stream_with_no_response_in_it_is_an_error() {
    let (_proxy, feed, response) = open("").await;
    feed.send(Ok("<html>Sign in</html>".into())).await.unwrap();
    drop(feed);
    assert_has(error_at_end(response).await.as_str().unwrap(), "not with an A2A response");
}
