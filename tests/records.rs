//! The store and the metrics: what is kept, for how long, and what happens while it is down.

use crate::support::experiment::{split, total};
use crate::support::*;

on_both_stores!(
    decisions_describe_parts_and_hold_no_content,
    retention_spares_a_running_experiment,
    a_running_experiments_decisions_can_expire_while_its_figures_stay
);

async fn decisions_describe_parts_and_hold_no_content(store: Store) {
    let config = Agent::text_only().await.config("");
    let proxy = store.proxy(&config).await;
    let mut note = file("text/csv", b"hush");
    note["filename"] = "a\0'b.txt".into();
    let link = json!({ "url": "https://files.invalid/hush.zip" });
    let call = message(&[text("hush"), note, link]);
    let reply = proxy.post_with(call, &[("authorization", "Bearer hush")]).await;
    // A clean stop writes what is still waiting for its batch.
    proxy.signal("TERM");
    let mut proxy = proxy;
    assert!(proxy.process.wait().unwrap().success());

    let decisions = store.proxy(&config).await.api("decisions").await["decisions"].take();
    assert!(!decisions.to_string().contains("hush"), "{decisions}");
    assert_eq!(decisions[0]["request_id"], reply.request_id());
    assert_eq!(decisions[0]["policy"], reply.header("modalgate-policy"));
    let described = json!({
        "modality": "file", "media_type": "text/csv", "filename": "a\0'b.txt", "size": 4,
        "action": "transcode", "transcoder": "file",
    });
    assert_eq!(decisions[0]["parts"][1], described);
}

async fn retention_spares_a_running_experiment(store: Store) {
    let agent = Agent::text_only().await;
    let other = format!("store.retention = '1s'\nagents.b.url = {:?}\n", agent.url);
    let proxy = store.proxy(&(other.clone() + &split(&agent, 1, 1))).await;
    proxy.as_unit("u").await;
    proxy.feedback(json!({ "unit": "u", "metric": "solved", "value": 1 })).await;
    Reply::to(proxy.request("b").json(&message(&[data()]))).await.received();
    let kept = async |agent: &str| {
        proxy.api(&format!("decisions?agent={agent}")).await["decisions"] != json!([])
    };

    until("the later decision expires", async || !kept("b").await).await;
    assert!(kept("a").await);
    assert_eq!(total(&proxy.report().await, "/metrics/solved/n"), 1);

    proxy.reconfigure(&store.config(&other)).await;
    until("the ended experiment expires", async || {
        proxy.api("experiments").await["experiments"] == json!([])
    })
    .await;
    assert!(!kept("a").await);
    let left = "SELECT (SELECT COUNT(*) FROM totals) + (SELECT COUNT(*) FROM feedback) + (SELECT COUNT(*) FROM blocks WHERE experiment = 'x')";
    assert_eq!(
        sqlx::query_scalar::<_, i64>(left).fetch_one(&mut store.connect().await).await.unwrap(),
        0
    );
}

async fn a_running_experiments_decisions_can_expire_while_its_figures_stay(store: Store) {
    let config = format!("store.retention = '1s'\n{}", split(&Agent::text_only().await, 1, 1));
    let proxy = store.proxy(&config).await;
    proxy.as_unit("u").await;
    proxy.last_decision().await;
    proxy.reconfigure(&store.config(&format!("{config}\nkeep_decisions = false"))).await;
    until("the decision expires", async || proxy.api("decisions").await["decisions"] == json!([]))
        .await;
    proxy.feedback(json!({ "unit": "u", "metric": "solved", "value": 1 })).await;
    assert_eq!(total(&proxy.report().await, "/metrics/solved/n"), 1);
}

#[tokio::test]
async fn routing_goes_on_while_the_store_is_down_and_the_report_counts_the_gap() {
    let store = Store::postgres();
    let proxy = store.proxy(&split(&Agent::text_only().await, 1, 1)).await;
    let arms = proxy.arms(10).await;
    let feedback = json!({ "unit": "0", "metric": "solved", "value": 1 });

    store.stop();
    assert_eq!(proxy.arms(10).await, arms);
    let refused = proxy.feedback(&feedback).await;
    assert_eq!((refused.status, refused.header("retry-after")), (503, "1"));
    let metrics = proxy.metrics().await;
    assert_has(&metrics, "modalgate_store_error 1");
    assert_has(&metrics, "modalgate_unrecorded_requests_total 10");

    store.start();
    until("feedback is taken again", async || proxy.feedback(&feedback).await.status == 200).await;
    let report = proxy.report().await;
    assert_eq!((total(&report, "/requests"), &report["unrecorded"]), (10, &json!(10)));
    assert_has(&report["warnings"].to_string(), "10 requests were routed but not recorded");
}

#[tokio::test]
async fn a_store_that_is_down_at_the_start_is_used_once_it_is_there() {
    let config = split(&Agent::text_only().await, 0, 1);
    let proxy = Proxy::start_with(
        &format!("store.url = 'sqlite://data/state.db'\n{config}"),
        &[("data", b"")],
    )
    .await;
    assert_eq!(proxy.as_unit("u").await.arm(), "text");
    std::fs::remove_file(proxy.path("data")).unwrap();
    until("the experiment runs", async || proxy.as_unit("u").await.arm() == "native").await;
    assert_ne!(proxy.report().await["unrecorded"], 0);
}

#[tokio::test]
async fn callers_cannot_add_series_to_the_metrics() {
    let proxy = Proxy::start(&split(&Agent::text_only().await, 1, 0)).await;
    proxy.as_unit("chosen").await;
    proxy.post(call("chosen", json!({}))).await;
    proxy.send(&[file("application/chosen", b"x")]).await;
    Reply::to(proxy.request("chosen").json(&message(&[data()]))).await;
    proxy.feedback(json!({ "unit": "chosen", "metric": "chosen", "value": 1 })).await;

    let metrics = proxy.metrics().await;
    assert!(!metrics.contains("chosen"), "{metrics}");
    for series in [
        r#"modalgate_calls_total{agent="a",method="SendMessage",outcome="ok"} 1"#,
        r#"modalgate_parts_total{agent="a",modality="data",action="transcode"} 1"#,
        r#"modalgate_experiment_messages_total{experiment="x",arm="text"} 2"#,
        r#"modalgate_feedback_total{status="200"} 1"#,
    ] {
        assert_has(&metrics, series);
    }
}
