//! Which arm a message gets: stickiness, ramps, stops and the guardrail.

use axum::Json;
use axum::response::IntoResponse;
use axum::routing::post;

use crate::support::experiment::{split, total};
use crate::support::*;

on_both_stores!(
    a_conversation_keeps_its_arm_on_another_replica,
    a_stop_reaches_every_replica_and_outlasts_them,
    the_guardrail_stops_a_failing_arm_for_good,
);

fn follow_up(key: &str, id: &Value) -> Value {
    with(message(&[data()]), key, id.clone())
}

async fn a_conversation_keeps_its_arm_on_another_replica(store: Store) {
    let config = split(&Agent::text_only().await, 1, 1);
    let (first, second) = (store.proxy(&config).await, store.proxy(&config).await);
    for turn in 0..40 {
        let opening = message(&[data()]);
        let opened = first.post(if turn % 2 == 0 { opening } else { streamed(opening) }).await;
        let (key, field) = if turn % 4 < 2 { ("contextId", "contextId") } else { ("taskId", "id") };
        let continued = second.post(follow_up(key, &opened.task()[field])).await;
        assert_eq!(continued.arm(), opened.arm());
        assert_eq!(
            continued.actions(),
            if opened.arm() == "text" { "transcode" } else { "native" }
        );
    }
    let report = first.report().await;
    assert_eq!((total(&report, "/units"), total(&report, "/requests")), (40, 80));
    assert!(report["arms"].as_array().unwrap().iter().all(|arm| arm["units"] != 0));
}

#[tokio::test]
async fn a_ramp_only_moves_units_into_the_growing_arm_and_weight_zero_empties_one() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::start(&split(&agent, 95, 5)).await;
    let canary = proxy.arms(100).await;
    let in_text = eventually("a conversation is in the control", async || {
        Some(proxy.send(&[data()]).await).filter(|reply| reply.arm() == "text")
    })
    .await;

    proxy.reconfigure(&split(&agent, 50, 50)).await;
    let half = proxy.arms(100).await;
    let natives = |arms: &[String]| arms.iter().filter(|arm| *arm == "native").count();
    assert!((1..15).contains(&natives(&canary)) && (35..65).contains(&natives(&half)));
    assert!(canary.iter().zip(&half).all(|(before, after)| before == "text" || after == "native"));

    proxy.reconfigure(&split(&agent, 0, 100)).await;
    assert_eq!(natives(&proxy.arms(100).await), 100);
    assert_eq!(
        proxy.post(follow_up("contextId", &in_text.task()["contextId"])).await.arm(),
        "native"
    );
}

async fn a_stop_reaches_every_replica_and_outlasts_them(store: Store) {
    let config = split(&Agent::text_only().await, 0, 1);
    let (first, second) = (store.proxy(&config).await, store.proxy(&config).await);
    assert_eq!(second.as_unit("u").await.arm(), "native");

    let (code, printed, _) = first.command(&["experiment", "stop", "x"]).await;
    assert_eq!(code, 0);
    assert_has(&printed, "everyone goes to arm text");
    assert_eq!(first.as_unit("u").await.arm(), "text");
    until("the other replica stops", async || second.as_unit("u").await.arm() == "text").await;

    drop((first, second));
    let restarted = store.proxy(&config).await;
    assert_eq!(restarted.as_unit("u").await.arm(), "text");
    let report = restarted.report().await;
    assert_eq!(
        (&report["stopped"], &report["arms"][0]["units"]),
        (&json!("an operator stopped it"), &json!(0))
    );

    assert_eq!(restarted.command(&["experiment", "resume", "x"]).await.0, 0);
    assert_eq!(restarted.as_unit("u").await.arm(), "native");
    let (code, _, noted) = restarted.command(&["experiment", "stop", "y"]).await;
    assert_eq!(code, 1);
    assert_has(&noted, "no experiment named \"y\"");
}

async fn the_guardrail_stops_a_failing_arm_for_good(store: Store) {
    let chokes_on_data = post(async |Json(call): Json<Value>| {
        let error = json!({ "jsonrpc": "2.0", "id": call["id"], "error": { "code": -32603, "message": "no" } });
        match call["params"]["message"]["parts"][0].get("data") {
            Some(_) => Json(error).into_response(),
            None => Agent::answer(&call),
        }
    });
    let agent = serve_agent(&["text"], chokes_on_data).await;
    let config = split(&agent, 1, 1);
    let proxy = store.proxy(&config).await;
    assert!(proxy.arms(120).await.contains(&"native".into()));
    proxy.logged("arm stopped").await;

    let restarted = store.proxy(&config).await;
    for replica in [&proxy, &restarted] {
        assert_eq!(replica.arms(20).await, ["text"; 20]);
    }
    let report = restarted.report().await;
    assert_has(report["arms"][1]["stopped"].as_str().unwrap(), "100.0% against the control's 0.0%");

    // Its phase keeps the stop after new weights, after a resume, and after the experiment has gone.
    let ended = format!("experiments/x?phase={}", report["phase"].as_str().unwrap());
    drop(proxy);
    restarted.reconfigure(&store.config(&split(&agent, 9, 1))).await;
    restarted.command(&["experiment", "resume", "x"]).await;
    assert_eq!(restarted.api(&ended).await["arms"][1]["stopped"], report["arms"][1]["stopped"]);
    restarted.reconfigure(&store.config(&agent.config(""))).await;
    let warnings = restarted.report().await["warnings"].to_string();
    assert_has(&warnings, "Arm native was stopped in this phase");
}

#[tokio::test]
async fn a_conversation_keeps_its_arm_on_another_replica_while_the_store_takes_no_writes() {
    let (store, config) = (Store::postgres(), split(&Agent::text_only().await, 1, 1));
    let (first, second) = (store.proxy(&config).await, store.proxy(&config).await);
    let mut openings = Vec::new();
    for _ in 0..20 {
        openings.push(first.send(&[data()]).await);
    }
    let mut connection = store.connect().await;
    for sql in ["ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"] {
        sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    }
    until("its writes fail", async || {
        second.as_unit("u").await.received();
        second.metric("unrecorded_requests_total").await > 2
    })
    .await;
    for opening in openings {
        let next = follow_up("contextId", &opening.task()["contextId"]);
        assert_eq!(second.post(next).await.arm(), opening.arm());
    }
}
