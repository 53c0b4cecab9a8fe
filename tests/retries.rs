//! A plan's `retry`: when a message is decided again, and what is left of the attempts before.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;

use crate::support::guests::{UNRULY, script};
use crate::support::*;

type Heard = Arc<Mutex<Vec<Value>>>;

/// The group `a`, whose one member answers in these ways in turn. A comma parts a stream's states.
async fn start(answers: &'static [&'static str], more: &str) -> (Proxy, Heard) {
    let heard = Heard::default();
    let noted = heard.clone();
    let endpoint = post(async move |Json(call): Json<Value>| {
        let turn =
            noted.lock().map(|mut it| (it.len(), it.push(call["params"].clone())).0).unwrap();
        let task = |state: &str| {
            let status = json!({ "state": format!("TASK_STATE_{state}"), "message": { "parts": [text("too blurred")] } });
            json!({ "id": call["id"], "result": { "task": { "id": format!("t{turn}"), "status": status } } })
        };
        match answers[turn] {
            "error" => Json(json!({ "id": 1, "error": { "code": -32603, "message": "on fire" } }))
                .into_response(),
            "empty" => ([("content-type", "text/event-stream")], ": bye\n\n").into_response(),
            "page" => StatusCode::BAD_GATEWAY.into_response(),
            states if call["method"] == "SendStreamingMessage" => {
                let events =
                    states.split(',').map(|state| format!(": hello\n\ndata: {}\n\n", task(state)));
                ([("content-type", "text/event-stream")], events.collect::<String>())
                    .into_response()
            }
            state => Json(task(state)).into_response(),
        }
    });
    let url = serve_agent(&[], endpoint).await.url;
    let config = format!(
        "agents.m.url = {url:?}\n[groups.a]\nagents = ['m']\npolicy = 'unruly'\npolicy_timeout = '10s'\n{more}"
    );
    (Proxy::start_with(&config, &[("policies/unruly.wasm", &UNRULY)]).await, heard)
}

/// The agent gets the earlier attempts as its text.
fn retrying() -> Value {
    script(json!([["attempts"], ["options", { "retry": true }]]), &[text("hi")])
}

fn told(heard: &Heard) -> Value {
    words(&heard.lock().unwrap().last().unwrap()["message"]["parts"]).parse::<Value>().unwrap()[0]
        .take()
}

#[tokio::test]
async fn the_policy_hears_of_each_failure_and_the_third_reply_stands() {
    let (proxy, heard) = start(&["error", "REJECTED", "FAILED", "COMPLETED"], "").await;
    assert_eq!(proxy.post(retrying()).await.task()["id"], "t2");
    assert_eq!(
        told(&heard),
        json!([["m", "AGENT_ERROR", "on fire"], ["m", "rejected", "too blurred"]])
    );

    let decision = proxy.last_decision().await;
    assert_eq!(
        [&decision["attempts"][1]["reason"], &decision["state"], &decision["task_id"]],
        ["rejected", "failed", "t2"]
    );
    assert!(!decision.to_string().contains("blurred") && !decision.to_string().contains("on fire"));
    proxy.post(call("GetTask", json!({ "id": "t1" }))).await.assert_error(-32001, "not found");
    assert_eq!(heard.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn nothing_is_sent_again_without_the_option_or_within_a_task() {
    let (proxy, heard) = start(&["FAILED", "page", "INPUT_REQUIRED", "FAILED"], "").await;
    assert_eq!(proxy.send(&[text("hi")]).await.task()["id"], "t0");
    assert_eq!(proxy.post(retrying()).await.task()["id"], "t2");
    assert_eq!(told(&heard)[0][1], "INVALID_AGENT_RESPONSE");
    assert_eq!(proxy.post(with(retrying(), "taskId", "t2".into())).await.task()["id"], "t3");
    assert_eq!(heard.lock().unwrap().len(), 4);
}

#[tokio::test]
async fn a_stream_is_tried_again_only_if_its_first_event_is_the_failure() {
    let (proxy, heard) = start(&["empty", "FAILED", "WORKING,FAILED"], "").await;
    let events = proxy.post(streamed(retrying())).await.events();
    assert_eq!(Vec::from_iter(events.iter().map(|it| &it["result"]["task"]["id"])), ["t2", "t2"]);
    assert_eq!(heard.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn guards_run_on_every_attempt_and_cannot_retry_themselves() {
    let guards = "guards = [{ policy = 'unruly', on = ['request', 'forward'], settings = { do = 'sign', with = 'g' } }]";
    let (proxy, heard) = start(&["FAILED", "COMPLETED"], guards).await;
    proxy.post(retrying()).await.task();
    assert!(
        heard
            .lock()
            .unwrap()
            .iter()
            .all(|it| words(&it["message"]["parts"]).ends_with("g:forward"))
    );
    let decision = proxy.last_decision().await;
    let ran = |guards: &Value| {
        let guards = guards.as_array().unwrap().iter();
        Value::from_iter(guards.map(|it| json!([it["stage"], it["decisions"]])))
    };
    assert_eq!(ran(&decision["attempts"][0]["guards"]), json!([["forward", 1]]));
    assert_eq!(ran(&decision["guards"]), json!([["request", 1], ["forward", 1]]));

    let (proxy, _) = start(&[], "guards = [{ policy = 'unruly' }]").await;
    proxy.post(retrying()).await.assert_error(-32603, "a guard cannot use the option `retry`");
}

#[tokio::test]
async fn a_failed_attempts_label_counts_its_failure() {
    let (proxy, heard) = start(&["FAILED", "COMPLETED", "COMPLETED"], "").await;
    let steps = json!([["outcomes", "x", "modalgate.error_rate"], ["options", { "retry": true, "label": "x" }]]);
    for _ in 0..2 {
        proxy.post(script(steps.clone(), &[text("hi")])).await.task();
    }
    assert_eq!([&told(&heard)[0], &told(&heard)[1]], [&json!(2), &json!(0.5)]);
}
