//! Members of a group that take connections, and give no answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;

use crate::support::python::Sdk;
use crate::support::*;

fn group(primary: &str, standby: &str, more: &str) -> String {
    format!(
        "[groups.a]\nagents = ['primary', 'standby']\nfailover = true\n[agents.standby]\nurl = {standby:?}\n[agents.primary]\nurl = {primary:?}\n{more}"
    )
}

/// An ingress that answers every call with the status that it is given, or else lets it through.
async fn behind_ingress() -> (Agent, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(0));
    let set = status.clone();
    let ingress = post(async move |call: Json<Value>| {
        match StatusCode::from_u16(set.load(Ordering::Relaxed)) {
            Ok(status) => (status, "<html>No upstream</html>").into_response(),
            Err(_) => Agent::answer(&call),
        }
    });
    (serve_agent(&["text/plain"], ingress).await, status)
}

async fn failures_in(proxy: &Proxy, messages: usize) -> usize {
    let mut failures = 0;
    for _ in 0..messages {
        failures += usize::from(proxy.send(&[text("hi")]).await.json["error"].is_object());
    }
    failures
}

async fn until_primary_serves(proxy: &Proxy) {
    until("the primary is back", async || {
        proxy.send(&[text("hi")]).await.header("modalgate-agent") == "primary"
    })
    .await;
}

#[tokio::test]
async fn a_member_behind_a_failing_ingress_costs_three_messages_and_returns() {
    let ((primary, status), standby) = (behind_ingress().await, Agent::text_only().await);
    let proxy = Proxy::start(&group(&primary.url, &standby.url, "")).await;
    for sick in [503, 502, 200] {
        status.store(sick, Ordering::Relaxed);
        assert_eq!(failures_in(&proxy, 30).await, 3, "{sick}");
        let shown = proxy.api("agents/primary").await;
        assert_eq!(json!([shown["state"], shown["down"]]), json!(["down", true]));
        assert_has(shown["cause"].as_str().unwrap(), &sick.to_string());
        assert_has(
            &proxy.api("overview").await["alerts"].to_string(),
            &format!("primary answered HTTP {sick}"),
        );
        status.store(0, Ordering::Relaxed);
        until_primary_serves(&proxy).await;
    }
}

#[tokio::test]
async fn what_a_caller_has_caused_leaves_no_member_out_and_all_are_offered_when_all_are_out() {
    let ((primary, status), (standby, other)) = (behind_ingress().await, behind_ingress().await);
    let proxy = Proxy::start(&group(&primary.url, &standby.url, "")).await;
    for refusal in [400, 413, 429] {
        status.store(refusal, Ordering::Relaxed);
        assert_eq!(failures_in(&proxy, 5).await, 5);
    }
    [status, other].iter().for_each(|it| it.store(503, Ordering::Relaxed));
    failures_in(&proxy, 6).await;
    assert_eq!(proxy.send(&[text("hi")]).await.header("modalgate-agent"), "primary");
    assert_eq!(proxy.metric(r#"agent_down{agent="standby"}"#).await, 1);
}

#[tokio::test]
async fn a_frozen_primary_costs_only_the_messages_that_time_out_first() {
    let (primary, standby) = (Sdk::V1.agent(&[]), Agent::text_only().await);
    let proxy = Proxy::start(&group(&primary.url, &standby.url, "")).await;
    until_primary_serves(&proxy).await;
    proxy.reconfigure(&group(&primary.url, &standby.url, "timeout = '1s'")).await;
    primary.signal("STOP");
    assert_eq!(failures_in(&proxy, 40).await, 3);
    assert_eq!(standby.calls().len(), 37);
    primary.signal("CONT");
    until_primary_serves(&proxy).await;
}

#[tokio::test]
async fn a_frozen_primary_is_found_out_before_any_message_times_out_and_a_slow_one_stays() {
    let (primary, standby) = (Sdk::V1.agent(&[]), Agent::text_only().await);
    let proxy = Proxy::start(&group(&primary.url, &standby.url, "")).await;
    let slow = async |_| proxy.send(&[text("wait:7")]).await.header("modalgate-agent").to_owned();
    for _ in 0..2 {
        assert_eq!(futures_util::future::join_all((0..3).map(slow)).await, ["primary"; 3]);
    }

    primary.signal("STOP");
    let impatient = || {
        proxy.request("a").timeout(std::time::Duration::from_secs(1)).json(&message(&[text("hi")]))
    };
    until("the standby answers", async || impatient().send().await.is_ok()).await;
    let shown = proxy.api("agents/primary").await;
    assert_eq!(
        json!([shown["state"], shown["cause"]]),
        json!(["down", "the agent timed out after 5s"])
    );
}

#[tokio::test]
async fn a_frozen_agent_outside_any_group_is_not_called_healthy() {
    let agent = Sdk::V1.agent(&[]);
    let proxy = Proxy::start(&format!("agents.a.url = {:?}", agent.url)).await;
    proxy.send(&[text("hi")]).await.received();
    assert_eq!(proxy.api("agents/a").await["state"], "healthy");
    agent.signal("STOP");
    let open = tokio::spawn(proxy.request("a").json(&message(&[text("hi")])).send());
    until("it is shown as down", async || proxy.api("agents/a").await["state"] == "down").await;
    agent.signal("CONT");
    open.await.unwrap().unwrap();
    until("it is well again", async || proxy.api("agents/a").await["state"] != "down").await;
}

#[tokio::test]
async fn a_member_whose_streams_end_before_their_first_event_is_left_out() {
    let empty = post(async || ([("content-type", "text/event-stream")], ": open\n\n"));
    let (primary, standby) = (serve_agent(&["text/plain"], empty).await, Agent::text_only().await);
    let proxy = Proxy::start(&group(&primary.url, &standby.url, "")).await;
    let mut call = message(&[text("hi")]);
    call["method"] = "SendStreamingMessage".into();
    for _ in 0..12 {
        proxy.post(call.clone()).await;
    }
    assert_eq!(standby.calls().len(), 9);
}
