//! Limits that protect the proxy as a whole, and callers that are slow.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::routing::post;
use futures_util::future::select_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};

use crate::support::guests::{order, with_unruly};
use crate::support::*;

#[track_caller]
fn assert_overloaded(reply: &Reply, cause: &str) {
    assert_eq!((reply.status, reply.header("retry-after")), (503, "1"), "{}", reply.text);
    reply.assert_error(-32603, cause);
}

async fn begin(proxy: &Proxy, length: usize, body: &str) -> TcpStream {
    let mut stream = TcpStream::connect(proxy.url.replace("http://", "")).await.unwrap();
    let request =
        format!("POST /agents/a HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn buffered(proxy: &Proxy) -> usize {
    let metrics = proxy.metrics().await;
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("modalgate_buffered_bytes ")?.parse().ok())
        .unwrap()
}

#[tokio::test]
async fn large_bodies_share_one_limit_and_small_ones_always_pass() {
    let gate = Arc::new(Semaphore::new(0));
    let waiting = gate.clone();
    let endpoint = post(async move |Json(call): Json<Value>| {
        if call.to_string().contains("hold") {
            drop(waiting.acquire().await);
        }
        Agent::answer(&call)
    });
    let proxy = Proxy::before(
        &serve_agent(&[], endpoint).await,
        "[limits]\nbody = '1MB'\nbuffered = '1MB'",
    )
    .await;
    let large = |word: &str| message(&[text(&word.repeat(150_000))]);

    // A length that is only declared takes no room.
    let _promised = begin(&proxy, 999_000, "{").await;
    let meanwhile = async {
        until("the first body is held", async || buffered(&proxy).await > 600_000).await;
        assert_overloaded(&proxy.post(large("more")).await, "limits.buffered");
        let chunks =
            futures_util::stream::iter([Ok::<_, std::io::Error>(large("more").to_string())]);
        assert_overloaded(
            &Reply::to(proxy.request("a").body(reqwest::Body::wrap_stream(chunks))).await,
            "limits.buffered",
        );
        proxy.send(&[text("small")]).await.received();
        gate.add_permits(1);
    };
    tokio::join!(proxy.post(large("hold")), meanwhile).0.received();
    until("nothing is held", async || buffered(&proxy).await == 0).await;
    proxy.post(large("more")).await.received();
}

#[tokio::test]
async fn an_open_stream_does_not_hold_its_request() {
    let events = || futures_util::stream::pending::<std::io::Result<String>>();
    let endpoint = post(async move |_: String| {
        ([("content-type", "text/event-stream")], axum::body::Body::from_stream(events()))
    });
    let proxy = Proxy::before(&serve_agent(&[], endpoint).await, "").await;
    let call = streamed(message(&[text(&"a".repeat(500_000))]));
    let _open = proxy.request("a").json(&call).send().await.unwrap();
    until("the request is let go", async || buffered(&proxy).await == 0).await;
}

#[tokio::test]
async fn a_connection_over_the_limit_is_told_so_while_probes_still_answer() {
    let proxy = Proxy::before(&Agent::text_only().await, "[limits]\nconnections = 2").await;
    let held = [begin(&proxy, 9, "{").await, begin(&proxy, 9, "{").await];
    assert_overloaded(&proxy.send(&[text("hi")]).await, "limits.connections");
    assert_eq!(Reply::to(proxy.http.get(format!("{}/readyz", proxy.admin))).await.status, 200);
    assert_has(&proxy.metrics().await, r#"outcome="overloaded"} 1"#);
    drop(held);
    until("there is room again", async || proxy.send(&[text("hi")]).await.status == 200).await;
}

#[tokio::test]
async fn a_policy_with_no_instance_to_spare_refuses_as_overload() {
    let proxy =
        with_unruly(&Agent::text_only().await, "policy = 'unruly'\npolicy_timeout = '1h'").await;
    let stuck = (0..65).map(|_| Box::pin(proxy.post(order("sleep", None, &[text("hi")]))));
    let (first, _, rest) = select_all(stuck).await;
    assert_overloaded(&first, "instances are in use");
    drop(rest);
    until("the instances are free", async || proxy.send(&[text("hi")]).await.status == 200).await;
}

#[tokio::test]
async fn a_body_that_trickles_in_times_out() {
    let proxy = Proxy::before(&Agent::text_only().await, "[limits]\nread_timeout = '1s'").await;
    let (mut reading, mut writing) = begin(&proxy, 1200, "{").await.into_split();
    tokio::spawn(async move {
        while writing.write_all(b" ").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    });
    let mut line = [0; 12];
    reading.read_exact(&mut line).await.unwrap();
    assert_eq!(&line, b"HTTP/1.1 408");
}

#[tokio::test]
async fn a_caller_who_stops_reading_is_dropped_and_its_agent_let_go() {
    let (ends, mut ended) = mpsc::channel(1);
    let endpoint = post(async move || {
        let (held, released) = tokio::sync::oneshot::channel::<()>();
        ends.send(released).await.unwrap();
        let events = futures_util::stream::repeat_with(move || {
            let _held = &held;
            Ok::<_, std::io::Error>(format!(": {}\n\n", "x".repeat(1 << 16)))
        });
        ([("content-type", "text/event-stream")], axum::body::Body::from_stream(events))
    });
    let proxy =
        Proxy::before(&serve_agent(&[], endpoint).await, "[limits]\nwrite_timeout = '1s'").await;
    let call = streamed(message(&[text("hi")])).to_string();
    let _deaf = begin(&proxy, call.len(), &call).await;
    let mut released = ended.recv().await.unwrap();
    let is_closed =
        |result| matches!(result, Err(tokio::sync::oneshot::error::TryRecvError::Closed));
    until("the agent's stream is closed", async || is_closed(released.try_recv())).await;
}
