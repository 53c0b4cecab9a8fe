//! `POST /feedback`: what it takes, where it counts, and that it lasts.

use std::cell::RefCell;

use futures_util::future::join_all;

use crate::support::experiment::{split, total};
use crate::support::*;

on_both_stores!(
    feedback_counts_once_whichever_id_names_it_and_whichever_replica_gets_it,
    late_feedback_counts_in_the_phase_of_its_request,
    a_kill_under_load_loses_no_acknowledged_feedback_and_moves_no_conversation,
);

fn solved(key: &str, id: impl Into<Value>, value: impl Into<Value>) -> Value {
    json!({ key: id.into(), "metric": "solved", "value": value.into() })
}

async fn feedback_counts_once_whichever_id_names_it_and_whichever_replica_gets_it(store: Store) {
    let config = split(&Agent::text_only().await, 1, 0);
    let (first, second) = (store.proxy(&config).await, store.proxy(&config).await);
    let awkward = format!("é'; DROP TABLE bindings; -- {}", "x".repeat(5000));
    let sent = async |unit: &str| first.as_unit(unit).await;
    let bodies = [
        solved("request_id", sent("a").await.request_id(), true),
        solved("context_id", sent("b").await.task()["contextId"].take(), 1),
        solved("task_id", sent("c").await.task()["id"].take(), false),
        solved("unit", awkward.as_str(), 0.5),
    ];
    sent(&awkward).await;
    for body in bodies.iter().chain(&bodies) {
        let reply = second.feedback(body).await;
        assert_eq!((reply.status, reply.json), (200, json!({ "experiments": 1 })));
    }
    let counted = async || first.report().await["arms"][0]["metrics"]["solved"].take();
    assert_eq!(counted().await, json!({ "n": 4, "mean": 0.625 }));

    first.feedback(solved("unit", awkward, 1)).await;
    assert_eq!(counted().await, json!({ "n": 4, "mean": 0.75 }));
}

#[tokio::test]
async fn malformed_feedback_is_refused_with_its_cause() {
    let proxy = Proxy::start(&split(&Agent::text_only().await, 1, 1)).await;
    proxy.as_unit("u").await;
    let huge = solved("unit", "u".repeat(100_000), 1).to_string();
    let cases = [
        ("", 400, "one JSON object"),
        ("[]", 400, "one JSON object"),
        ("{\"unit\":", 400, "malformed"),
        (r#"{"metric":"m","value":1}"#, 400, "exactly one of"),
        (r#"{"unit":"u","task_id":"t","metric":"m","value":1}"#, 400, "exactly one of"),
        (r#"{"unit":7,"metric":"m","value":1}"#, 400, "`unit` must be a string"),
        (r#"{"unit":"u","value":1}"#, 400, "`metric`"),
        (r#"{"unit":"u","metric":"a\u0000b","value":1}"#, 400, "`metric`"),
        (r#"{"unit":"u","metric":"modalgate.error_rate","value":0}"#, 400, "may not start with"),
        (r#"{"unit":"u","metric":"m","value":"1"}"#, 400, "`value` must be"),
        (r#"{"unit":"u","metric":"m","value":1e300}"#, 400, "`value` must be"),
        (r#"{"unit":"u","metric":"m","score":1}"#, 400, "score"),
        (r#"{"unit":"\u0000","metric":"m","value":1}"#, 404, "no request"),
        (&huge, 413, "64.0 KiB"),
    ];
    for (body, status, cause) in cases {
        let reply = proxy.feedback(body).await;
        assert_eq!(reply.status, status, "{cause}");
        assert_has(reply.json["error"].as_str().unwrap(), cause);
    }
    assert_eq!(total(&proxy.report().await, "/metrics/m/n"), 0);
    let as_saved = "\u{feff}{\r\n \"unit\": \"u\", \"metric\": \"m\", \"value\": 1\r\n}\r\n";
    assert_eq!(proxy.feedback(as_saved).await.status, 200);
}

async fn late_feedback_counts_in_the_phase_of_its_request(store: Store) {
    let agent = Agent::text_only().await;
    let proxy = store.proxy(&split(&agent, 9, 1)).await;
    let early = proxy.as_unit("u").await;
    let first = proxy.report().await["phase"].take();
    proxy.reconfigure(&store.config(&split(&agent, 1, 1))).await;
    proxy.as_unit("u").await;
    proxy.feedback(solved("request_id", early.request_id(), 1)).await;

    let now = proxy.report().await;
    let then = proxy.api(&format!("experiments/x?phase={}", first.as_str().unwrap())).await;
    assert_eq!([&now, &then].map(|it| total(it, "/metrics/solved/n")), [0, 1]);
    assert_eq!([&now, &then].map(|it| total(it, "/requests")), [1, 1]);

    proxy.write("policies/capability-only.wasm", guests::version("capability-only", 2));
    until("a new digest starts a phase", async || proxy.report().await["phase"] != now["phase"])
        .await;
}

#[tokio::test]
async fn an_ended_phase_is_judged_by_the_metric_that_it_last_had() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::start(&split(&agent, 1, 1).replace("solved", "solvd")).await;
    for next in [split(&agent, 1, 1), agent.config("")] {
        proxy.as_unit("u").await;
        proxy.reconfigure(&next).await;
    }
    assert_eq!(proxy.report().await["metric"], "solved");
}

async fn a_kill_under_load_loses_no_acknowledged_feedback_and_moves_no_conversation(store: Store) {
    let config = split(&Agent::text_only().await, 1, 1);
    let proxy = store.proxy(&config).await;
    let (conversations, acknowledged) = (RefCell::new(Vec::new()), RefCell::new(0));
    let caller = async || -> reqwest::Result<()> {
        loop {
            let response = proxy.request("a").json(&message(&[data()])).send().await?;
            let arm = response.headers()["modalgate-arm"].clone();
            let context = response.json::<Value>().await?["result"]["task"]["contextId"].take();
            conversations.borrow_mut().push((context.clone(), arm));
            let feedback = proxy.http.post(format!("{}/feedback", proxy.url));
            assert_eq!(
                feedback.json(&solved("context_id", context, 1)).send().await?.status(),
                200
            );
            *acknowledged.borrow_mut() += 1;
        }
    };
    let kill = async {
        until("there is load", async || *acknowledged.borrow() >= 150).await;
        proxy.signal("KILL");
    };
    tokio::join!(join_all((0..8).map(|_| caller())), kill);

    let restarted = store.proxy(&config).await;
    // Each caller may have had one more committed, whose acknowledgement the kill cut off.
    let (counted, acknowledged) =
        (total(&restarted.report().await, "/metrics/solved/n"), acknowledged.take());
    assert!((acknowledged..=acknowledged + 8).contains(&counted), "{counted} of {acknowledged}");
    for (context, arm) in conversations.take() {
        let continued = restarted.post(with(message(&[data()]), "contextId", context)).await;
        assert_eq!(continued.header("modalgate-arm"), arm);
    }
}
