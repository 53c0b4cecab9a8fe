//! The admin API's overview, and where a message's time went.

use std::time::Duration;

use crate::support::guests::{order, with_unruly};
use crate::support::specialist::{answering, saying};
use crate::support::*;

async fn alerts(proxy: &Proxy) -> Value {
    let overview = proxy.api("overview").await;
    overview["alerts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["severity"], it["kind"], it["name"]]))
        .collect()
}

#[tokio::test]
async fn it_counts_calls_errors_and_fallbacks_and_warns_of_them() {
    let more = "policy = 'unruly'\nfallback = 'capability-only'";
    let proxy = with_unruly(&Agent::text_only().await, more).await;
    proxy.send(&[text("hi")]).await;
    proxy.post(call("GetTask", json!({ "id": "1" }))).await;
    assert_eq!(alerts(&proxy).await, json!([]));
    for what in ["trap", "reject", "reject", "reject"] {
        proxy.post(order(what, None, &[text("hi")])).await;
    }
    let traffic = proxy.api("overview").await["traffic"].take();
    let total =
        ["calls", "messages", "errors", "fallbacks"].map(|key| traffic["total"][key].as_u64());
    assert_eq!(total, [6, 5, 3, 1].map(Some));
    let steps = traffic["steps"].as_array().unwrap().iter();
    assert_eq!(steps.map(|step| step["calls"].as_u64().unwrap()).sum::<u64>(), 6);
    assert_eq!(
        alerts(&proxy).await,
        json!([["warning", "traffic", null], ["warning", "fallback", null]])
    );
}

#[tokio::test]
async fn a_stopped_agent_and_a_store_that_takes_no_writes_show_without_traffic() {
    let (store, agent) = (Store::postgres(), python::Sdk::V1.agent(&[]));
    let proxy = store.proxy(&format!("[agents.a]\nurl = '{}'", agent.url)).await;
    proxy.api("agents/a").await;
    until("all is well", async || alerts(&proxy).await == json!([])).await;
    drop(agent);
    until("the agent is missed", async || alerts(&proxy).await == json!([["error", "agent", "a"]]))
        .await;

    let mut connection = store.connect().await;
    for sql in ["ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"] {
        sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    }
    until("the store is missed", async || {
        proxy.api("overview").await["alerts"].to_string().contains("read-only")
    })
    .await;
}

#[tokio::test]
async fn a_decision_says_where_its_time_went() {
    let agent = answering(&["text/plain"], async |_| {
        tokio::time::sleep(Duration::from_millis(30)).await;
        saying("done")
    });
    let proxy =
        Proxy::before(&agent.await, "guards = [{ policy = 'redact', on = ['request', 'reply'] }]")
            .await;
    proxy.send(&[text("hi")]).await;
    let decision = proxy.last_decision().await;
    let shares = ["/agent_ms", "/policy_ms", "/guards/0/ms", "/guards/1/ms"];
    let shares = shares.map(|key| decision.pointer(key).and_then(Value::as_f64).unwrap());
    assert!(shares[0] >= 30.0 && shares.iter().all(|it| *it > 0.0), "{decision}");
    assert!(shares.iter().sum::<f64>() <= decision["latency_ms"].as_f64().unwrap(), "{decision}");
}
