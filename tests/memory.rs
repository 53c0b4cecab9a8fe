//! Whatever a caller or an agent can make grow has a limit, and passing it shows.

use std::sync::Arc;

use axum::body::Body;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

use crate::support::*;

const MIB: usize = 1 << 20;

/// `content`, of which the last byte waits for the gate to open.
fn gated(content: String, gate: Arc<Semaphore>) -> Body {
    let (most, last) = content.split_at(content.len() - 1);
    let pieces = stream::iter([(most.to_owned(), 0), (last.to_owned(), 1)]);
    Body::from_stream(pieces.then(move |(piece, permits)| {
        let gate = gate.clone();
        async move { gate.acquire_many(permits).await.map(|_| piece) }
    }))
}

#[tokio::test]
async fn files_that_are_fetched_and_their_texts_count_as_buffered() {
    let gate = Arc::new(Semaphore::new(0));
    let waiting = gate.clone();
    let notes = get(async move || gated("a".repeat(3 * MIB), waiting));
    let url = serve(Router::new().route("/{name}", notes)).await;
    let limits = "[limits]\nfetch_hosts = ['127.0.0.1']\nbody = '4MiB'\nbuffered = '8MiB'";
    let proxy = Proxy::before(&Agent::text_only().await, limits).await;
    let links =
        |count| Vec::from_iter((0..count).map(|it| json!({ "url": format!("{url}/{it}.md") })));
    let (one, sixteen) = (links(1), links(16));

    let meanwhile = async {
        let held = async || proxy.metric("buffered_bytes").await as usize;
        until("two files are held", async || held().await >= 6 * MIB - 2).await;
        proxy.send(&one).await.assert_overloaded("limits.buffered");
        gate.add_permits(100);
    };
    tokio::join!(proxy.send(&one), proxy.send(&one), meanwhile);

    let before = proxy.peak_bytes();
    for reply in join_all((0..4).map(|_| proxy.send(&sixteen))).await {
        assert_has(&reply.text, "limits.buffered");
    }
    // All of them, as files and as texts, would take 384 MiB.
    assert!(proxy.peak_bytes() < before + 100 * MIB, "{before}, {}", proxy.peak_bytes());
    until("nothing is held", async || proxy.metric("buffered_bytes").await == 0).await;
    assert_has(&proxy.send(&sixteen).await.text, "limits.buffered");
    assert_eq!(proxy.transcript(one[0].clone()).await.len(), 3 * MIB);
}

#[tokio::test]
async fn large_replies_wait_for_room_and_none_is_lost() {
    let gate = Arc::new(Semaphore::new(0));
    let waiting = gate.clone();
    let endpoint = post(async move |Json(call): Json<Value>| {
        let message = json!({ "messageId": "m", "parts": [text(&"a".repeat(3 * MIB))] });
        let reply = json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "message": message } });
        gated(reply.to_string(), waiting)
    });
    let limits = "[limits]\nbody = '1MiB'\nbuffered = '1MiB'\nreply = '4MiB'";
    let proxy = Proxy::before(&serve_agent(&[], endpoint).await, limits).await;
    let meanwhile = async {
        until("replies wait", async || proxy.metric("delayed_replies_total").await >= 8).await;
        assert!(proxy.metric("buffered_bytes").await < 20 * MIB as u64);
        gate.add_permits(100);
    };
    let replies = join_all((0..12).map(|_| proxy.post(message(&[text("hi")]))));
    for reply in tokio::join!(replies, meanwhile).0 {
        let text = reply.json["result"]["message"]["parts"][0]["text"].as_str();
        assert_eq!(text.map(str::len), Some(3 * MIB));
    }
}

#[tokio::test]
async fn decisions_that_wait_for_the_store_are_bounded_by_their_bytes() {
    let endpoint = post(async |_: String| r#"{"jsonrpc":"2.0","id":"call-1","result":{}}"#);
    let (store, agent) = (Store::sqlite(), serve_agent(&["*/*"], endpoint).await);
    let proxy = store.proxy(&agent.config("")).await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut named = || {
        let name = String::from_iter((0..200).map(|_| random.alphanumeric()));
        json!({ "raw": "AA==", "mediaType": "application/zip", "filename": name })
    };
    let call = message(&Vec::from_iter((0..1024).map(|_| named()))).to_string();

    let lock = store.lock().await;
    let mut sent = 0;
    while !proxy.log().concat().contains("decisions come faster than the store takes them") {
        assert_eq!(proxy.post(&call).await.json["result"], json!({}));
        sent += 1;
        assert!(sent < 1000, "the queue took them all");
    }
    assert_ne!(proxy.metric("unrecorded_decisions_total").await, 0);
    drop(lock);
    until("decisions are recorded again", async || {
        let reply = proxy.send(&[text("hi")]).await;
        proxy.api("decisions?limit=1").await["decisions"][0]["request_id"] == reply.request_id()
    })
    .await;
}

#[tokio::test]
async fn a_decision_takes_under_250_bytes_in_the_store() {
    let store = Store::sqlite();
    let proxy = store.proxy(&Agent::text_only().await.config("")).await;
    for _ in 0..2000 {
        proxy.send(&[text("hi")]).await.received();
    }
    // It writes what still waits.
    proxy.api("decisions").await;
    let sql = "SELECT sum(pgsize) / 2000 FROM dbstat WHERE name LIKE '%blocks%' OR name LIKE '%index_nodes%'";
    let bytes: i64 = sqlx::query_scalar(sql).fetch_one(&mut store.connect().await).await.unwrap();
    assert!((50..250).contains(&bytes), "{bytes}");
}

#[tokio::test]
async fn millions_of_unknown_members_take_no_more_memory_than_text() {
    let endpoint = post(async |body: String| {
        Json(json!({ "jsonrpc": "2.0", "id": "call-1", "result": { "length": body.len() } }))
    });
    let agent = serve_agent(&[], endpoint).await;
    let peak = async |part: String| {
        let proxy = Proxy::before(&agent, "").await;
        let call = message(&["PART".into()]).to_string().replace(r#""PART""#, &part);
        assert_eq!(proxy.post(&call).await.json["result"]["length"], call.len());
        proxy.peak_bytes()
    };
    let plain = peak(text(&"a".repeat(18_000_000)).to_string()).await;
    let dense = peak(format!(r#"{{"text":"hi"{}}}"#, r#","a":0"#.repeat(3_000_000))).await;
    assert!(dense < plain + 20 * MIB, "{dense} against {plain}");
}

#[tokio::test]
async fn a_translation_refuses_more_members_than_it_can_take_apart() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    let mut message =
        json!({ "messageId": "m", "role": "user", "parts": [{ "kind": "text", "text": "hi" }] });
    (0..70_000).for_each(|key| message[key.to_string()] = 0.into());
    let reply = proxy.post_to("a", &call("message/send", json!({ "message": message }))).await;
    assert_has(&reply.text, "passes the limit of 65536 members");
}

#[tokio::test]
async fn owners_that_an_outage_or_a_stop_loses_are_counted_and_logged() {
    let endpoint = post(async |Json(call): Json<Value>| {
        let id = uuid::Uuid::new_v4().to_string().repeat(30_000);
        let task = json!({ "id": id, "status": { "state": "TASK_STATE_WORKING" } });
        Json(json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "task": task } }))
    });
    let (store, agent) = (Store::postgres(), serve_agent(&[], endpoint).await);
    let mut proxy = Proxy::guarded(&store.config(&agent.config(""))).await;
    store.stop();
    until("owners are lost", async || {
        proxy.post_as(ALICE, &message(&[text("hi")])).await.task();
        proxy.metric("unrecorded_owners_total").await > 0
    })
    .await;
    proxy.logged("owners are being dropped").await;
    assert_ne!(proxy.metric("pending_owners").await, 0);

    proxy.signal("TERM");
    assert_ne!(proxy.logged("the store did not take").await["owners"], 0);
    assert!(proxy.process.wait().unwrap().success());
}

#[tokio::test]
async fn a_dense_value_where_a_word_belongs_is_not_built_into_a_tree() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    let message =
        json!({ "messageId": "m", "role": "ROLE", "parts": [{ "kind": "text", "text": "hi" }] });
    let call = call("message/send", json!({ "message": message })).to_string();
    let (call, before) =
        (call.replace(r#""ROLE""#, &format!("[{}0]", "0,".repeat(2_000_000))), proxy.peak_bytes());
    assert_has(&proxy.post_with(call, &[("a2a-version", "0.3")]).await.text, "role");
    assert!(proxy.peak_bytes() < before + 60 * MIB, "{before}, {}", proxy.peak_bytes());
}

#[tokio::test]
async fn a_translated_streams_last_event_counts_until_its_caller_has_it() {
    let endpoint = post(async |Json(call): Json<Value>| {
        let message = json!({ "messageId": "m", "role": "ROLE_AGENT", "parts": [text(&"a".repeat(30 * MIB))] });
        let event = json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "message": message } });
        ([("content-type", "text/event-stream")], format!("data: {event}\n\n"))
    });
    let proxy = Proxy::before(&serve_agent(&[], endpoint).await, "").await;
    let message =
        json!({ "messageId": "m", "role": "user", "parts": [{ "kind": "text", "text": "hi" }] });
    let request = proxy.http.post(format!("{}/agents/a", proxy.url));
    let mut unread =
        request.json(&call("message/stream", json!({ "message": message }))).send().await.unwrap();
    unread.chunk().await.unwrap();
    assert!(proxy.metric("buffered_bytes").await as usize >= 30 * MIB);
}

#[tokio::test]
async fn a_held_stream_takes_about_the_memory_that_it_counts_for() {
    let event = format!(
        "data: {}\n\n",
        puppet::response(puppet::chunk("x", &[text("word ")], true, false))
    );
    let endpoint = post(async move || {
        let events = stream::repeat(event).take(40_000).map(Ok::<_, std::io::Error>);
        (
            [("content-type", "text/event-stream")],
            Body::from_stream(events.chain(stream::pending())),
        )
    });
    let agent = serve_agent(&["text/plain"], endpoint).await;
    let config = "guards = [{ policy = 'capability-only', on = ['reply'] }]";
    let proxy = Proxy::before(&agent, config).await;
    let before = proxy.resident_bytes();
    let request = || proxy.request("a").json(&streamed(puppet::hello())).send();
    let _streams = [request().await.unwrap(), request().await.unwrap(), request().await.unwrap()];
    let counted = eventually("they are held", async || {
        Some(proxy.metric("buffered_bytes").await as usize).filter(|it| *it > 90_000_000)
    })
    .await;
    let taken = proxy.resident_bytes().saturating_sub(before);
    println!("{taken} bytes are taken, and {counted} counted");
    assert!(taken < counted * 5 / 4);
}
