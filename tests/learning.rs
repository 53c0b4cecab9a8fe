//! `adaptive` on live traffic, with an agent whose chance of being right depends on what reaches it.

use std::collections::BTreeMap;

use axum::routing::post;
use axum::{Json, Router};
use futures_util::future::join_all;

use crate::support::*;

/// Sends pictures and speech in turn, and gives the share of each that went natively in the last 600.
async fn traffic(
    proxy: &Proxy,
    messages: u64,
    needs_native: &str,
    random: &mut fastrand::Rng,
) -> BTreeMap<&'static str, f64> {
    let mut shares = BTreeMap::new();
    for round in (0..messages / 10).rev() {
        let calls = (0..10).map(|at| (["image/png", "audio/wav"][at % 2], random.f64())).map(async |(kind, luck)| {
            let reply = proxy.send(&[file(kind, b"content")]).await;
            let is_native = reply.actions() == "native";
            let solved = luck < if is_native || kind != needs_native { 0.85 } else { 0.35 };
            let feedback = json!({ "request_id": reply.request_id(), "metric": "solved", "value": solved });
            assert_eq!(proxy.feedback(feedback).await.status, 200);
            (kind, is_native)
        });
        for (kind, is_native) in join_all(calls).await {
            *shares.entry(kind).or_default() += f64::from(is_native && round < 60) / 300.0;
        }
    }
    shares
}

/// The policy draws its own random numbers, so the bounds are wider than what `bench/strategies.py` measures.
#[tokio::test]
async fn adaptive_spends_native_routing_where_it_pays_and_learns_again() {
    let routes = Router::new()
        .route(
            "/audio/transcriptions",
            post(async |_: axum::body::Bytes| Json(json!({ "text": "words" }))),
        )
        .route(
            "/chat/completions",
            post(async |_: axum::body::Bytes| {
                Json(json!({ "choices": [{ "message": { "content": "words" } }] }))
            }),
        );
    let server = format!("{{ kind = 'openai', model = 'm', url = '{}' }}", serve(routes).await);
    let more = format!(
        "policy = 'adaptive'\nsettings = {{ metric = 'solved', native_cost = 0.25 }}\n[transcoders]\naudio = {server}\nimage = {server}"
    );
    let proxy = Proxy::before(&Agent::accepting(&["audio/*", "image/*"]).await, &more).await;
    let random = &mut fastrand::Rng::with_seed(13);
    for (pays, other) in [("image/png", "audio/wav"), ("audio/wav", "image/png")] {
        let mut shares = traffic(&proxy, 1500, pays, random).await;
        for _ in 0..20 {
            if shares[pays] >= 0.9 && shares[other] <= 0.2 {
                break;
            }
            shares = traffic(&proxy, 600, pays, random).await;
        }
        assert!(shares[pays] >= 0.9 && shares[other] <= 0.2, "{shares:?}");
    }
}

#[tokio::test]
async fn the_embedded_model_lets_adaptive_tell_two_questions_about_one_file_apart() {
    let more =
        "policy = 'adaptive'\nsettings = { metric = 'solved', worth = 0.1 }\nprice.file = 0.02";
    let proxy = Proxy::before(&Agent::accepting(&["text/*"]).await, more).await;
    let questions = [
        [
            "What is the total amount?",
            "How much does it all come to?",
            "Add up the prices, please.",
        ],
        [
            "Which character encoding is this?",
            "Are the line endings CRLF?",
            "How is the file encoded?",
        ],
    ];
    let (mut random, mut natives) = (fastrand::Rng::with_seed(26), [0; 2]);
    for at in 0..800 {
        let (kind, wording) = (at % 2, random.usize(..3));
        let reply = proxy.send(&[text(questions[kind][wording]), file("text/csv", b"a,b")]).await;
        let is_native = reply.actions() == "native,native";
        let solved = random.f64() < if is_native || kind == 0 { 0.9 } else { 0.3 };
        proxy
            .feedback(
                json!({ "request_id": reply.request_id(), "metric": "solved", "value": solved }),
            )
            .await;
        natives[kind] += u32::from(is_native && at >= 600);
    }
    assert!(natives[0] <= 20 && natives[1] >= 85, "of the last 100 of each: {natives:?}");
}

#[tokio::test]
async fn a_message_that_is_rated_under_all_of_its_ids_counts_once() {
    let (store, agent) = (Store::sqlite(), Agent::text_only().await);
    let config = store.config(&agent.config("policy = 'unruly'"));
    let start =
        async || Proxy::start_with(&config, &[("policies/unruly.wasm", &guests::UNRULY)]).await;
    let proxy = start().await;
    let reply = proxy.post(guests::order("options", Some(r#"{"label": "l"}"#), &[data()])).await;
    let task = reply.task();
    for (kind, id, value) in [
        ("request_id", &json!(reply.request_id()), 1),
        ("task_id", &task["id"], 2),
        ("context_id", &task["contextId"], 3),
    ] {
        assert_eq!(
            proxy.feedback(json!({ kind: id, "metric": "stars", "value": value })).await.status,
            200
        );
    }
    for replica in [proxy, start().await] {
        assert_eq!(
            replica.script(json!([["outcomes", "l", "stars"]])).await,
            json!([[1, 3.0, 0.0]])
        );
    }
}
