//! Limits that protect the proxy as a whole, and callers that are slow.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::routing::post;
use futures_util::future::select_all;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};

use crate::support::guests::{order, with_unruly};
use crate::support::*;

async fn begin(proxy: &Proxy, length: usize, body: &str) -> TcpStream {
    let mut stream = TcpStream::connect(proxy.url.replace("http://", "")).await.unwrap();
    let request =
        format!("POST /agents/a HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn buffered(proxy: &Proxy) -> u64 {
    proxy.metric("buffered_bytes").await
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
        proxy.post(large("more")).await.assert_overloaded("limits.buffered");
        let chunks = stream::iter([Ok::<_, std::io::Error>(large("more").to_string())]);
        Reply::to(proxy.request("a").body(reqwest::Body::wrap_stream(chunks)))
            .await
            .assert_overloaded("limits.buffered");
        proxy.send(&[text("small")]).await.received();
        gate.add_permits(1);
    };
    tokio::join!(proxy.post(large("hold")), meanwhile).0.received();
    until("nothing is held", async || buffered(&proxy).await == 0).await;
    proxy.post(large("more")).await.received();
}

#[tokio::test]
async fn an_open_stream_does_not_hold_its_request() {
    let gate = Arc::new(Semaphore::new(0));
    let waiting = gate.clone();
    let endpoint = post(async move |_: String| {
        waiting.acquire().await.unwrap().forget();
        let task =
            json!({ "id": "t", "contextId": "c", "status": { "state": "TASK_STATE_WORKING" } });
        let event = json!({ "jsonrpc": "2.0", "id": "call-1", "result": { "task": task } });
        let events = stream::iter([Ok::<_, std::io::Error>(format!("data: {event}\n\n"))]);
        let events = axum::body::Body::from_stream(events.chain(stream::pending()));
        ([("content-type", "text/event-stream")], events)
    });
    let agent = serve_agent(&[], endpoint).await;
    let large = "a".repeat(500_000);
    let current = streamed(message(&[text(&large)]));
    let parts = [json!({ "kind": "text", "text": large })];
    let old = json!({ "message": { "messageId": "m", "role": "user", "parts": parts } });
    let translated = call("message/stream", old);

    for more in ["", "failures = 'saved'"] {
        let proxy = Proxy::start(&format!("{more}\n{}", agent.config(""))).await;
        for call in [&current, &translated] {
            let held = async {
                until("the request is held", async || buffered(&proxy).await > 500_000).await;
                gate.add_permits(1);
            };
            let request = proxy.http.post(format!("{}/agents/a", proxy.url)).json(call);
            let mut open = tokio::join!(request.send(), held).0.unwrap();
            assert_has(str::from_utf8(&open.chunk().await.unwrap().unwrap()).unwrap(), "working");
            until("the request is let go", async || buffered(&proxy).await == 0).await;
            assert!(open.chunk().now_or_never().is_none(), "the stream has ended");
        }
    }
}

#[tokio::test]
async fn a_connection_over_the_limit_is_told_so_while_probes_still_answer() {
    let proxy = Proxy::before(&Agent::text_only().await, "[limits]\nconnections = 2").await;
    let held = [begin(&proxy, 9, "{").await, begin(&proxy, 9, "{").await];
    proxy.send(&[text("hi")]).await.assert_overloaded("limits.connections");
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
    first.assert_overloaded("instances are in use");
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
        let events = stream::repeat_with(move || {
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
