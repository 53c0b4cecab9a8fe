//! Rollouts: their steps, stops and promotions, their webhook, and arms of a group's members.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};

use crate::support::experiment::{split, total};
use crate::support::*;

on_both_stores!(
    a_better_arm_is_ramped_and_promoted_and_each_step_is_sent_once,
    two_replicas_agree_on_a_rollback_through_a_restart,
);

const ROLLOUT: &str = "\nplanned_units = 100\npromote = true\nrollout = { steps = [30, 50], units = 30, time = '0s' }";

/// Sends units to the replicas in turn, each solved only in the arm `better`, until the rollout is in `state`.
async fn drive(replicas: &[&Proxy], better: &str, state: &str) -> Value {
    for round in 0..200 {
        let mut batch = Vec::new();
        for unit in round * 20..(round + 1) * 20 {
            let reply = replicas[unit % replicas.len()].as_unit(unit).await;
            let solved = reply.arm() == better || unit % 4 == 0;
            batch.push(
                json!({ "request_id": reply.request_id(), "metric": "solved", "value": solved }),
            );
        }
        assert_eq!(replicas[0].feedback(json!(batch)).await.json["stored"], 20);
        let report = replicas[round % replicas.len()].report().await;
        if report["rollout"]["state"] == state {
            return report;
        }
    }
    panic!("the rollout is not {state}: {}", replicas[0].report().await["rollout"]);
}

fn whats(events: &Value) -> Vec<&str> {
    events.as_array().unwrap().iter().map(|it| it["what"].as_str().unwrap()).collect()
}

async fn a_better_arm_is_ramped_and_promoted_and_each_step_is_sent_once(store: Store) {
    let got = Arc::new(Mutex::new(Vec::<Value>::new()));
    let received = got.clone();
    let fails_at_first = post(async move |Json(event): Json<Value>| {
        let mut received = received.lock().unwrap();
        received.push(event);
        if received.len() == 1 { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    });
    let webhook = serve(Router::new().route("/hook", fails_at_first)).await;
    let config =
        format!("{}{ROLLOUT}\nwebhook = '{webhook}/hook'", split(&Agent::text_only().await, 1, 1));
    let (first, second) = tokio::join!(store.proxy(&config), store.proxy(&config));

    let report = drive(&[&first, &second], "native", "promoted").await;
    let rollout = &report["rollout"];
    assert_eq!(whats(&rollout["events"]), ["started", "ramped", "promoted"]);
    assert_eq!(
        json!([rollout["arm"], rollout["percent"], report["winner"]]),
        json!(["native", 100.0, "native"])
    );
    assert_has(rollout["events"][2]["why"].as_str().unwrap(), "native beats text on solved");
    until("the webhook has every step", async || got.lock().unwrap().len() == 4).await;
    assert_eq!(whats(&json!(*got.lock().unwrap())), ["started", "started", "ramped", "promoted"]);

    first.signal("KILL");
    let restarted = store.proxy(&config).await;
    assert_eq!(restarted.arms(20).await, ["native"; 20]);
    assert_has(
        &restarted.command(&["experiment", "report", "x"]).await.1,
        "Arm native is promoted",
    );
    restarted.command(&["experiment", "stop", "x"]).await;
    assert_eq!(second.arms(20).await, ["text"; 20]);

    restarted.command(&["experiment", "resume", "x"]).await;
    let again = restarted.report().await;
    assert_eq!(
        json!([again["rollout"]["state"], again["rollout"]["percent"], total(&again, "/units")]),
        json!(["ramping", 30.0, 0])
    );
}

async fn two_replicas_agree_on_a_rollback_through_a_restart(store: Store) {
    let config = split(&Agent::text_only().await, 1, 1) + ROLLOUT;
    let (first, second) = tokio::join!(store.proxy(&config), store.proxy(&config));
    let report = drive(&[&first, &second], "text", "rolled_back").await;
    let events = whats(&report["rollout"]["events"]);
    assert!(events.ends_with(&["stopped", "rolled_back"]) && events.len() <= 4, "{events:?}");
    assert_has(report["arms"][1]["stopped"].as_str().unwrap(), "worse than the control on solved");

    first.signal("KILL");
    let restarted = store.proxy(&config).await;
    for replica in [&restarted, &second] {
        assert_eq!(replica.report().await["rollout"], report["rollout"]);
        assert_eq!(replica.arms(20).await, ["text"; 20]);
    }
    let (code, _, noted) = restarted.command(&["experiment", "promote", "x", "--arm=native"]).await;
    assert!(code == 1 && noted.contains("resume first"), "{noted}");

    restarted.write("policies/capability-only.wasm", guests::version("capability-only", 2));
    until("a new version starts the steps again", async || {
        restarted.report().await["rollout"]["state"] == "ramping"
    })
    .await;
    assert!(restarted.arms(20).await.contains(&"native".into()));
}

#[tokio::test]
async fn a_promotion_by_hand_holds_until_the_arm_changes_or_a_resume() {
    let proxy = Proxy::start(&split(&Agent::text_only().await, 1, 1)).await;
    assert_has(
        &proxy.command(&["experiment", "promote", "x", "--arm=other"]).await.2,
        "no arm \"other\"",
    );
    assert_has(
        &proxy.command(&["experiment", "promote", "x"]).await.1,
        "everyone goes to arm native",
    );
    assert_eq!(proxy.arms(20).await, ["native"; 20]);
    proxy.command(&["experiment", "resume", "x"]).await;
    assert!(proxy.arms(20).await.contains(&"text".into()));

    proxy.command(&["experiment", "promote", "x"]).await;
    proxy.write("policies/capability-only.wasm", guests::version("capability-only", 2));
    until("the weights apply again", async || proxy.arms(20).await.contains(&"text".into())).await;
}

#[tokio::test]
async fn a_conversation_from_before_the_phase_keeps_its_member_and_is_not_measured() {
    let (old, new) = (Agent::text_only().await, Agent::text_only().await);
    let config = |weight: u32| {
        format!(
            "agents.v1.url = {:?}\nagents.v2.url = {:?}\ngroups.a.agents = ['v1', 'v2']\n[experiments.x]\nagents = ['a']\n\
             arms = [{{ name = 'v1', members = ['v1'], weight = {} }}, {{ name = 'v2', members = ['v2'], weight = {weight} }}]",
            old.url,
            new.url,
            100 - weight
        )
    };
    let proxy = Proxy::start(&config(5)).await;
    let open = async || {
        let mut opened = Vec::new();
        for _ in 0..30 {
            let reply = proxy.send(&[data()]).await;
            assert_eq!(reply.header("modalgate-agent"), reply.arm());
            opened.push(reply);
        }
        opened
    };
    let earlier = open().await;
    proxy.reconfigure(&config(50)).await;
    for first in earlier.iter().chain(&open().await) {
        let next = proxy
            .post(with(message(&[data()]), "contextId", first.task()["contextId"].take()))
            .await;
        assert_eq!(next.header("modalgate-agent"), first.header("modalgate-agent"));
    }
    let report = proxy.report().await;
    assert_eq!(
        json!([total(&report, "/units"), total(&report, "/requests"), report["carried_over"]]),
        json!([30, 60, 30])
    );
}

#[tokio::test]
async fn a_wrong_key_of_a_rollout_is_named() {
    let config = split(&Agent::text_only().await, 1, 1);
    let cases = [
        (format!("{config}\npromote = true"), "needs a `rollout`"),
        (format!("{config}\nrollout.steps = [50, 100]"), "below 100"),
        (format!("{config}\nhold = [{{ metric = 'solved', margin = 0.1 }}]"), "named twice"),
        (format!("{config}\nsegments = ['colour']"), "is no segment"),
        (format!("{config}\nsegments = ['header:Authorization']"), "may hold a credential"),
        (format!("{config}\nwebhook = 'ftp://x'"), "`webhook`"),
        (config.replace("weight = 1 }", "members = ['a'] }"), "needs a group"),
    ];
    for (config, cause) in cases {
        let folder = Folder::with(&[]);
        folder.write("modalgate.toml", config);
        let checked = outcome(modalgate().current_dir(folder.path("")).arg("check"));
        assert!(checked.0 == 1 && format!("{checked:?}").contains(cause), "{cause}: {checked:?}");
    }
}

#[tokio::test]
async fn a_webhook_that_refuses_an_event_gets_its_text_alone_and_holds_back_no_later_one() {
    let got = Arc::new(Mutex::new(Vec::new()));
    let received = got.clone();
    let strict = post(async move |Json(event): Json<Value>| {
        let is_taken =
            event.as_object().unwrap().len() == 1 && !event.to_string().contains("tarted");
        received.lock().unwrap().extend(is_taken.then_some(event));
        if is_taken { StatusCode::OK } else { StatusCode::BAD_REQUEST }
    });
    let webhook = serve(Router::new().route("/", strict)).await;
    let config =
        format!("{}{ROLLOUT}\nwebhook = {webhook:?}", split(&Agent::text_only().await, 1, 1));
    let proxy = Proxy::start(&config).await;
    drive(&[&proxy], "native", "promoted").await;
    until("the last step arrives", async || {
        json!(*got.lock().unwrap()).to_string().contains("promoted")
    })
    .await;
}
