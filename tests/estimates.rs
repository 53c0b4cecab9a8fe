//! What a policy would have achieved, and the rest of replay over time: its period, its state and its export.

use std::time::SystemTime;

use crate::support::experiment::split;
use crate::support::specialist::repeating;
use crate::support::*;

async fn replay(proxy: &Proxy, arguments: &[&str]) -> Value {
    let (_, printed, noted) =
        proxy.command(&[&["policy", "replay", "--json"], arguments].concat()).await;
    printed.parse().unwrap_or_else(|_| panic!("{noted}"))
}

/// An urgent message is solved only natively, and any other only as text, save one in ten of each.
async fn traffic(proxy: &Proxy, messages: usize) {
    let mut feedback = Vec::new();
    for at in 0..messages {
        let (is_urgent, unit) = (at % 2 == 0, at.to_string());
        let headers =
            [("modalgate-priority", if is_urgent { "1" } else { "0" }), ("modalgate-unit", &unit)];
        let reply = proxy.post_with(message(&[file("text/csv", b"a,b")]), &headers).await;
        let solved = (reply.actions() == "native") == is_urgent && at % 20 > 1;
        feedback
            .push(json!({ "request_id": reply.request_id(), "metric": "solved", "value": solved }));
    }
    assert_eq!(proxy.feedback(json!(feedback)).await.json["stored"], messages);
}

fn assert_near(estimate: &Value, truth: f64, margin: f64) {
    let [value, low, high] =
        ["value", "low", "high"].map(|it| estimate[it].as_f64().unwrap_or(f64::NAN));
    assert!(
        (value - truth).abs() < margin
            && low <= value
            && value <= high
            && high - low < 4.0 * margin,
        "{estimate}"
    );
}

#[tokio::test]
async fn an_experiment_of_two_fixed_policies_judges_a_third() {
    let config = split(&Agent::accepting(&["text/*"]).await, 3, 1);
    let proxy = Proxy::start(
        &config.replace("[experiments", "price = { message = 1, file = 2 }\n[experiments"),
    )
    .await;
    traffic(&proxy, 400).await;
    let estimate =
        replay(&proxy, &["priority-threshold", "--estimate", "solved"]).await["estimate"].take();
    assert_near(&estimate, 0.9, 0.07);
    assert!(
        estimate["coverage"] == 1.0 && (estimate["live"].as_f64().unwrap() - 0.45).abs() < 0.07,
        "{estimate}"
    );
    assert_near(
        &replay(&proxy, &["priority-threshold", "--estimate", "modalgate.cost"]).await["estimate"],
        2.0,
        0.06,
    );
    let printed =
        proxy.command(&["policy", "replay", "priority-threshold", "--estimate", "solved"]).await.1;
    assert_has(&printed, "100% of the 400 messages with a value support that");
}

#[tokio::test]
async fn plans_with_a_probability_need_no_experiment() {
    // It learns from another metric, so that it goes on tossing a coin.
    let proxy = Proxy::before(
        &Agent::accepting(&["text/*"]).await,
        "policy = 'adaptive'\nsettings.metric = 'other'",
    )
    .await;
    traffic(&proxy, 600).await;
    assert_eq!(proxy.last_decision().await["probability"], 0.5);
    assert_near(
        &replay(&proxy, &["priority-threshold", "--estimate", "solved"]).await["estimate"],
        0.9,
        0.07,
    );
}

#[tokio::test]
async fn there_is_no_estimate_without_support() {
    let agent = Agent::accepting(&["text/*"]).await;
    let alike = split(&agent, 1, 1).replace("capability-only", "text-bottleneck");
    for (config, metric, why) in [
        (alike.clone(), "solved", "only 50% of the 100 messages with a value support one"),
        (alike, "stars", "no message has a value for it"),
        (
            agent.config("policy = 'priority-threshold'"),
            "modalgate.latency_ms",
            "no message was in an experiment",
        ),
    ] {
        let proxy = Proxy::start(&config).await;
        match config.contains("experiments") {
            true => traffic(&proxy, 100).await,
            false => drop(proxy.send(&[data()]).await),
        }
        let arguments = ["policy", "replay", "priority-threshold", "--estimate", metric];
        assert_has(&proxy.command(&arguments).await.1, why);
        assert_eq!(replay(&proxy, &arguments[2..]).await["estimate"]["value"], Value::Null);
    }
}

#[tokio::test]
async fn an_estimate_is_not_for_a_mixture_of_the_arms_settings() {
    let config = split(&Agent::accepting(&["text/*"]).await, 1, 1)
        .replace("'text-bottleneck'", "'priority-threshold', settings.threshold = 0.9")
        .replace("'capability-only'", "'priority-threshold', settings.threshold = 0.1");
    let proxy = Proxy::start(&config).await;
    traffic(&proxy, 20).await;
    let refusal =
        proxy.command(&["policy", "replay", "priority-threshold", "--estimate", "solved"]).await.2;
    assert_has(&refusal, "an estimate is for one policy");
}

#[tokio::test]
async fn a_new_policy_counts_through_the_period_in_order() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    let mut last = String::new();
    for _ in 0..1100 {
        last = proxy.send(&[text("hi")]).await.request_id().into();
    }
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    let between = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis().to_string();
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    proxy.send(&[text("hi")]).await;

    let limited = ["rate-limit", "--settings", "{ limit = 1050, window = '3650d', per = 'all' }"];
    let summary = replay(&proxy, &[&limited[..], &["--until", &between]].concat()).await;
    assert_eq!([&summary["same"], &summary["changed"], &summary["unknown"]], [1050, 50, 0]);
    assert_eq!(summary["changes"][0]["latest_request_id"], last);
    assert_eq!(
        replay(&proxy, &[&limited[..], &["--since", &between]].concat()).await["messages"],
        1
    );
    assert_has(
        &proxy.command(&["policy", "replay", "rate-limit", "--since", "soon"]).await.2,
        "`since` must be",
    );
}

#[tokio::test]
async fn captured_messages_become_tasks() {
    let (agent, _) = repeating(&["text/plain"]).await;
    let proxy = Proxy::before(&agent, "capture = true").await;
    assert_has(&proxy.command(&["eval", "export", "out"]).await.2, "that takes `capture = true`");
    let asked = with(
        message(&[text("Sum"), file("text/csv", b"a,b"), data()]),
        "metadata",
        json!({ "priority": "high" }),
    );
    proxy.post(asked).await;
    assert_has(&proxy.command(&["eval", "export", "out"]).await.1, "has 1 tasks");
    assert_has(&proxy.command(&["eval", "export", "out"]).await.2, "exists, and may hold answers");

    let run = [
        "eval",
        "run",
        "out/tasks.jsonl",
        "-p",
        "capability-only",
        "--match",
        "contains",
        "--json",
    ];
    assert_has(&proxy.run(&run).await.2, "`expected`");
    let mut task: Value =
        std::fs::read_to_string(proxy.path("out/tasks.jsonl")).unwrap().parse().unwrap();
    assert_eq!(
        json!([task["priority"], task["metadata"], task["parts"][2]]),
        json!([0.75, { "priority": "high" }, data()])
    );
    task["expected"] = "Sum a,b".into();
    proxy.write("out/tasks.jsonl", task.to_string());
    assert_eq!(proxy.run(&run).await.1.parse::<Value>().unwrap()["points"][0]["accuracy"], 1.0);
}
