//! What an experiment's report says, from real traffic.

use axum::Json;
use axum::routing::post;

use crate::support::experiment::{split, total};
use crate::support::*;

on_both_stores!(
    two_replicas_give_one_report_that_names_the_winner,
    a_task_that_fails_later_counts_as_an_error
);

async fn two_replicas_give_one_report_that_names_the_winner(store: Store) {
    let config = split(&Agent::text_only().await, 1, 1);
    let replicas = <[Proxy; 2]>::from(tokio::join!(store.proxy(&config), store.proxy(&config)));
    for unit in 0..200 {
        let (here, there) = (&replicas[unit % 2], &replicas[1 - unit % 2]);
        let reply = here.as_unit(unit).await;
        let solved = reply.received()[0].get("data").is_some() || unit % 5 == 0;
        there
            .feedback(
                json!({ "request_id": reply.request_id(), "metric": "solved", "value": solved }),
            )
            .await;
    }
    // One busy unit must weigh no more than a quiet one.
    for _ in 0..20 {
        replicas[0].as_unit(1).await;
    }

    let report = replicas[0].report().await;
    assert_eq!(report, replicas[1].report().await);
    assert_eq!((&report["winner"], &report["warnings"]), (&json!("native"), &json!([])));
    let totals = ["/units", "/requests", "/metrics/solved/n", "/states/completed", "/errors"];
    assert_eq!(totals.map(|it| total(&report, it)), [200, 220, 200, 220, 0]);
    let [text, native] = [0, 1].map(|arm| &report["arms"][arm]);
    assert_eq!(text["profile"], json!({ "data": { "transcode": text["requests"] } }));
    assert_eq!(native["bytes"]["forwarded"], native["bytes"]["received"]);
    assert_eq!(native["latency"]["transcoding_share"], 0.0);
    assert!(text["latency"]["transcoding_share"].as_f64().unwrap() > 0.0);

    let (code, printed, _) = replicas[1].command(&["experiment", "report", "x"]).await;
    assert_eq!(code, 0);
    for expected in ["latency p50 / p95", "data parts", "native beats text on solved by"] {
        assert_has(&printed, expected);
    }
    let printed = replicas[1].command(&["experiment", "report", "x", "--json"]).await.1;
    assert_eq!(printed.parse::<Value>().unwrap()["winner"], "native");

    replicas[0].reconfigure(&store.config(&config.replacen("weight = 1", "weight = 0", 1))).await;
    replicas[0].as_unit(1).await;
    let after = replicas[0].report().await;
    assert_eq!((&after["verdict"], &after["phase"]), (&report["verdict"], &report["phase"]));
    assert_has(after["note"].as_str().unwrap(), "compares nothing");
}

async fn a_task_that_fails_later_counts_as_an_error(store: Store) {
    let endpoint = post(async |Json(call): Json<Value>| {
        let task =
            |state: &str| json!({ "id": "t", "contextId": "c", "status": { "state": state } });
        let result = match call["method"].as_str() {
            Some("GetTask") => task("TASK_STATE_FAILED"),
            _ => json!({ "task": task("TASK_STATE_WORKING") }),
        };
        Json(json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }))
    });
    let proxy = store.proxy(&split(&serve_agent(&["text"], endpoint).await, 1, 1)).await;
    proxy.send(&[data()]).await;
    assert_eq!(total(&proxy.report().await, "/states/working"), 1);
    proxy.post(call("GetTask", json!({ "id": "t" }))).await;
    let report = proxy.report().await;
    assert_eq!(
        ["/states/working", "/states/failed", "/errors"].map(|it| total(&report, it)),
        [0, 1, 1]
    );
}

#[tokio::test]
async fn arms_that_differ_in_how_often_they_get_feedback_are_warned_of() {
    let proxy = Proxy::start(&split(&Agent::text_only().await, 1, 1)).await;
    for (unit, arm) in proxy.arms(80).await.iter().enumerate() {
        if arm == "native" || unit % 4 == 0 {
            proxy
                .feedback(json!({ "unit": unit.to_string(), "metric": "solved", "value": 1 }))
                .await;
        }
    }
    assert_has(
        &proxy.report().await["warnings"].to_string(),
        "differ in how often they get feedback",
    );
}
