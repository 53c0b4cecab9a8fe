//! An arm that does harm is not named the winner, and an operator's order is not half understood.

use std::time::Duration;

use crate::support::experiment::split;
use crate::support::guests::with_unruly;
use crate::support::specialist::{answering, repeating};
use crate::support::*;

/// An agent whose tasks come to this state after a pause.
async fn ending_in(state: &'static str, pause: u64) -> Agent {
    answering(&["text/plain"], move |_| async move {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let (id, status) =
            (uuid::Uuid::new_v4().to_string(), json!({ "state": format!("TASK_STATE_{state}") }));
        json!({ "result": { "task": { "id": id, "contextId": id, "status": status } } })
    })
    .await
}

/// A rollout from a slow agent to a quick one whose tasks come to this `state`, and 200 units in it.
async fn rolling_out(state: &'static str) -> (Proxy, String, Vec<Reply>) {
    let (old, new) = (ending_in("COMPLETED", 400).await, ending_in(state, 0).await);
    let config = format!(
        "agents.old.url = '{}'\nagents.new.url = '{}'\ngroups.a.agents = ['old', 'new']\n[experiments.x]\nagents = ['a']
         arms = [{{ name = 'old', members = ['old'] }}, {{ name = 'new', members = ['new'] }}]
         planned_units = 200\nrollout = {{ steps = [50], units = 30, time = '0s' }}\n",
        old.url, new.url
    );
    let (proxy, mut replies) = (Proxy::start(&config).await, Vec::new());
    for round in 0..10 {
        replies.extend(
            futures_util::future::join_all((0..20).map(|it| proxy.as_unit(round * 20 + it))).await,
        );
    }
    (proxy, config + "promote = true\n", replies)
}

#[tokio::test]
async fn an_arm_that_completes_fewer_tasks_cannot_win() {
    for state in ["REJECTED", "AUTH_REQUIRED", "CANCELED"] {
        let (proxy, ..) = rolling_out(state).await;
        until("it is rolled back", async || {
            proxy.report().await["rollout"]["state"] == "rolled_back"
        })
        .await;
        let report = proxy.report().await;
        assert_eq!(report["winner"], Value::Null, "{}", report["verdict"]);
        assert_has(
            report["arms"][1]["stopped"].as_str().unwrap(),
            "100.0% of its tasks are rejected",
        );
    }
    let (proxy, promoting, _) = rolling_out("WORKING").await;
    proxy.reconfigure(&promoting).await;
    let report = proxy.report().await;
    assert_eq!(report["winner"], Value::Null);
    for said in [&report["verdict"], &report["rollout"]["waiting"]] {
        assert_has(said.as_str().unwrap(), "it completes 0.0% of its tasks, and old 100.0%");
    }
}

#[tokio::test]
async fn promotion_waits_until_feedback_that_differs_has_a_direction() {
    let (proxy, promoting, replies) = rolling_out("COMPLETED").await;
    let rate = |it: &Reply| json!({ "request_id": it.request_id(), "metric": "complaints", "value": it.arm() == "old" });
    assert_eq!(proxy.feedback(Value::from_iter(replies.iter().map(rate))).await.status, 200);
    proxy.report().await;
    proxy.reconfigure(&promoting).await;
    assert_has(
        proxy.report().await["rollout"]["waiting"].as_str().unwrap(),
        "list complaints in `hold`",
    );

    let hold = "hold = [{ metric = 'complaints', margin = 0, lower_is_better = true }]";
    proxy.reconfigure(&(promoting + hold)).await;
    until("it is promoted", async || proxy.report().await["rollout"]["arm"] == "new").await;
}

#[tokio::test]
async fn the_default_report_is_of_the_phase_that_compared_last() {
    let agent = Agent::text_only().await;
    let (proxy, mut phases) = (Proxy::start(&split(&agent, 9, 9)).await, Vec::new());
    for (text, native) in [(1, 1), (1, 2), (1, 1), (0, 1)] {
        proxy.reconfigure(&split(&agent, text, native)).await;
        proxy.arms(2).await;
        phases.push(proxy.report().await["phase"].take());
    }
    assert_ne!(phases[0], phases[1]);
    assert_eq!([&phases[2], &phases[3]], [&phases[0]; 2]);
}

#[tokio::test]
async fn every_admin_route_refuses_what_it_does_not_understand() {
    let proxy = Proxy::start(&split(&Agent::text_only().await, 1, 1)).await;
    let (description, mut tried) = (proxy.api("openapi.json").await, 0);
    for (path, verbs) in description["paths"].as_object().unwrap() {
        for (verb, operation) in verbs
            .as_object()
            .unwrap()
            .iter()
            .filter(|it| it.1.is_object() && it.1["security"] != json!([]))
        {
            let url = format!("{}{}", proxy.admin, path.replace("{name}", "x"));
            let request = |url| proxy.http.request(verb.to_uppercase().parse().unwrap(), url);
            let mut refusals = vec![Reply::to(request(format!("{url}?arms=text"))).await];
            if operation["requestBody"].is_null() {
                refusals.push(Reply::to(request(url).json(&json!({ "arm": "text" }))).await);
            }
            for refusal in refusals {
                assert_eq!(
                    (refusal.status, refusal.json["error"].is_string()),
                    (400, true),
                    "{verb} {path}"
                );
                tried += 1;
            }
        }
    }
    let stop =
        Reply::to(proxy.http.post(format!("{}/api/v1/experiments/x/stop?arm=native", proxy.admin)))
            .await;
    assert_has(stop.json["error"].as_str().unwrap(), "no parameter \"arm\"");
    let report = proxy.report().await;
    assert_eq!(
        (tried > 40, &report["stopped"], &report["rollout"]),
        (true, &Value::Null, &Value::Null)
    );
}

#[tokio::test]
async fn replay_takes_no_other_answer_for_the_same() {
    let answer = |words: &str| {
        format!(r#"{{ do = "options", with = '{{"answer": [{{"text": "{words}"}}]}}' }}"#)
    };
    let agent = Agent::text_only().await;
    let proxy =
        with_unruly(&agent, &format!("policy = 'unruly'\nsettings = {}", answer("We are open.")))
            .await;
    proxy.send(&[text("Open?")]).await;
    for (words, counts) in [("We are open.", [1, 0, 0]), ("We are closed.", [0, 1, 0])] {
        assert_eq!(
            proxy.replay_counts(&["policies/unruly.wasm", "--settings", &answer(words)]).await,
            counts
        );
    }

    // This answer comes from the message, so no digest of it is kept.
    let proxy = with_unruly(&agent, "policy = 'unruly'").await;
    proxy
        .post(guests::order(
            "options",
            Some(r#"{"answer": [{"text": "4 digits"}]}"#),
            &[text("hi")],
        ))
        .await;
    let other = ["policies/unruly.wasm", "--settings", &answer("Another")];
    assert_eq!(proxy.replay_counts(&other).await, [0, 0, 1]);
    assert_eq!(
        proxy.command(&[&["policy", "replay", "--fail-on-change"], &other[..]].concat()).await.0,
        1
    );
}

#[tokio::test]
async fn replay_compares_the_options_that_change_what_an_agent_gets() {
    let options = |json: &str| format!("{{ do = 'options', with = '{json}' }}");
    let live = r#"{"headers": {"x-tier": "gold"}}"#;
    let config = format!("policy = 'unruly'\nsettings = {}", options(live));
    let agent = Agent::text_only().await;
    let proxy = with_unruly(&agent, &config).await;
    proxy.send(&[text("hi")]).await;
    for (json, counts) in [
        (live, [1, 0, 0]),
        (r#"{"headers": {"x-tier": "gold"}, "label": "new"}"#, [1, 0, 0]),
        (r#"{"headers": {"x-tier": "free"}}"#, [0, 1, 0]),
        (r#"{"headers": {"x-tier": "gold"}, "retry": true}"#, [0, 1, 0]),
        ("{}", [0, 1, 0]),
    ] {
        let candidate = ["policies/unruly.wasm", "--settings", &options(json)];
        assert_eq!(proxy.replay_counts(&candidate).await, counts, "{json}");
    }
}

#[tokio::test]
async fn an_evaluation_does_not_resume_for_another_url_card_or_guard() {
    let ((old, _), (new, _)) = (repeating(&["text/plain"]).await, repeating(&["text/plain"]).await);
    let task = json!({ "id": 1, "parts": [text("hi")], "expected": "hi" }).to_string();
    let folder = Folder::with(&[("modalgate.toml", &old.config("")), ("tasks.jsonl", &task)]);
    let run = "eval run tasks.jsonl --policy capability-only";
    folder.printed(run).await;
    for config in [
        new.config(""),
        old.config("input_modes = ['image/*']"),
        old.config("guards = [{ policy = 'redact' }]"),
    ] {
        folder.write("modalgate.toml", config);
        assert_has(&folder.refusal(run).await, "another agent, URL, card, guard");
    }
    folder.write("modalgate.toml", old.config(""));
    folder.printed(run).await;
}
