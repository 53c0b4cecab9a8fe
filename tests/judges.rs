//! Feedback without people: judges, the metrics that policies record, and raters.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::support::experiment::{split, total};
use crate::support::puppet::*;
use crate::support::specialist::{self, answering, repeating};
use crate::support::*;

fn judged_by(critic: &Agent, share: f64) -> String {
    format!(
        "judge = {{ agent = 'critic', metric = 'solved', share = {share:?}, prompt = 'Say 0.5.' }}\n[agents.critic]\nurl = {:?}\n",
        critic.url
    )
}

fn in_experiment(agent: &Agent, more: &str) -> String {
    split(agent, 1, 1).replace("[experiments.x]", &format!("{more}\n[experiments.x]"))
}

async fn report_with(proxy: &Proxy, metric: &str, units: u64) -> Value {
    eventually("the values are counted", async || {
        Some(proxy.report().await).filter(|it| total(it, &format!("/metrics/{metric}/n")) == units)
    })
    .await
}

#[tokio::test]
async fn a_judge_rates_after_the_reply_and_at_its_callers_expense() {
    let gate = Arc::new(Semaphore::new(0));
    let held = gate.clone();
    let critic = answering(&["text/plain"], move |_| {
        let gate = held.clone();
        async move { gate.acquire().await.map(|_| specialist::saying("Score: 0.75 of 1")).unwrap() }
    });
    let more = format!(
        "price.message = 1\n{}price.message = 0.25\nallow = []",
        judged_by(&critic.await, 1.0)
    );
    let proxy = Proxy::guarded(&in_experiment(&puppet().await, &more)).await;
    let reply = proxy
        .post_as(ALICE, &answered(hello(), json!({ "message": saying(&[text("Yes")]) })))
        .await;
    assert_eq!(words(&reply.json), "Yes");
    gate.add_permits(1);

    let report = report_with(&proxy, "solved", 1).await;
    let arm =
        report["arms"].as_array().unwrap().iter().find(|it| it["name"] == reply.arm()).unwrap();
    assert_eq!(
        [&arm["metrics"]["solved"]["mean"], &arm["metrics"]["modalgate.cost"]["mean"]],
        [0.75, 1.0]
    );
    let own = proxy.last_decision().await;
    assert_eq!(
        json!([own["agent"], own["judged"], own["metrics"], own["cost"]]),
        json!(["critic", reply.request_id(), { "solved": 0.75 }, 0.25])
    );
    assert_eq!(
        proxy.api("usage").await["usage"],
        json!([{ "key": "token:alice", "messages": 1, "cost": 1.25 }])
    );
}

#[tokio::test]
async fn a_judge_gets_the_question_and_the_whole_answer_with_no_value_that_a_guard_masks() {
    for stage in ["request", "forward"] {
        let (critic, heard) = repeating(&["text/plain"]).await;
        let guard = format!(
            "guards = [{{ policy = 'redact', on = ['{stage}', 'reply'], settings.restore = true }}]"
        );
        let proxy =
            Proxy::before(&puppet().await, &format!("{guard}\n{}", judged_by(&critic, 1.0))).await;
        let events = [
            status("WORKING", Some("Thinking")),
            chunk("x", &[text("We noted [SSN 1] and [e-mail ad")], false, false),
            chunk("x", &[text("dress 1] today.")], true, true),
            status("COMPLETED", None),
        ];
        let asked = streamed(message(&[text("I am ida@example.org, SSN 078051120.")]));
        let reply = proxy.post(streaming(asked, &events)).await;
        assert_has(&words(&reply.events().into()), "078051120");
        let heard = eventually("the judge is asked", async || heard.lock().unwrap().pop()).await;
        let heard = Vec::from_iter(heard.split_whitespace()).join(" ").replace(" 1]", "]");
        assert_eq!(
            heard,
            "Say 0.5. The question: I am [e-mail address], SSN [SSN]. The answer: We noted [SSN] and [e-mail address] today."
        );
    }
}

#[tokio::test]
async fn a_judge_gets_a_closing_message_beside_the_artifacts() {
    let (critic, heard) = repeating(&["text/plain"]).await;
    let proxy = Proxy::before(&puppet().await, &judged_by(&critic, 1.0)).await;
    let mut done = task("COMPLETED");
    done["artifacts"] = json!([{ "artifactId": "x", "parts": [text("Draft")] }]);
    done["history"] = json!([saying(&[text("Thinking")])]);
    for (closing, answer) in [(Value::Null, "Draft"), (saying(&[text("Final")]), "Draft Final")] {
        done["status"]["message"] = closing;
        proxy.post(answered(hello(), json!({ "task": done }))).await;
        let heard = eventually("the judge is asked", async || heard.lock().unwrap().pop()).await;
        assert!(
            Vec::from_iter(heard.split_whitespace())
                .join(" ")
                .ends_with(&format!("answer: {answer}")),
            "{heard}"
        );
    }
}

#[tokio::test]
async fn only_its_share_is_judged() {
    let (critic, _) = repeating(&["text/plain"]).await;
    let proxy =
        Proxy::start(&in_experiment(&Agent::text_only().await, &judged_by(&critic, 0.25))).await;
    proxy.arms(400).await;
    let judged = eventually("all are judged", async || {
        let judged = proxy.metric(r#"judgements_total{agent="a",result="ok"}"#).await;
        (total(&proxy.report().await, "/metrics/solved/n") == judged).then_some(judged)
    });
    assert!((55..=145).contains(&judged.await));
}

#[tokio::test]
async fn a_judge_that_fails_for_one_arm_decides_no_verdict() {
    // The agent repeats the question, and the judge cannot rate every fourth of the native arm's.
    let (agent, _) = repeating(&["text/plain"]).await;
    let critic = answering(&["text/plain"], async |call| {
        let heard = words(&call);
        specialist::saying(match (heard.contains("native"), heard.contains("hard")) {
            (true, true) => "I cannot say.",
            (true, false) => "1",
            (false, is_hard) => ["0", "1"][usize::from(is_hard)],
        })
    });
    let proxy = Proxy::start(&in_experiment(&agent, &judged_by(&critic.await, 1.0))).await;
    for unit in 0..120 {
        let asked = message(&[text(if unit % 4 == 0 { "hard" } else { "easy" }), data()]);
        proxy.post_with(asked, &[("modalgate-unit", &unit.to_string())]).await;
    }
    let report = report_with(&proxy, "modalgate.unjudged.solved", 120).await;
    assert_eq!(report["winner"], Value::Null);
    assert_has(
        report["verdict"].as_str().unwrap(),
        "The judge fails to give solved more often in some arms",
    );
    let estimate = ["policy", "replay", "capability-only", "--agent", "a", "--estimate", "solved"];
    assert_has(&proxy.command(&estimate).await.1, "There is no estimate");
    assert!(proxy.api("decisions?error=NO_NUMBER").await["decisions"][0]["judged"].is_string());
}

#[tokio::test]
async fn answers_that_find_the_queue_full_are_counted_and_their_callers_do_not_wait() {
    let critic = answering(&["text/plain"], async |_| std::future::pending().await).await;
    let proxy = Proxy::before(&puppet().await, &judged_by(&critic, 1.0)).await;
    let long = answered(
        message(&[text(&"a".repeat(9 << 20))]),
        json!({ "message": saying(&[text("Yes")]) }),
    );
    for _ in 0..9 {
        assert_eq!(words(&proxy.post(&long).await.json), "Yes");
    }
    assert_eq!(proxy.metric(r#"judgements_total{agent="a",result="no_room"}"#).await, 2);
}

#[tokio::test]
async fn a_policy_records_a_metric_for_its_experiment_and_its_label() {
    let agent = Agent::text_only().await;
    let more = "guards = [{ policy = 'unruly' }]\n[experiments.x]\nagents = ['a']\narms = [{ name = 'one' }, { name = 'two' }]";
    let proxy = guests::with_unruly(&agent, more).await;
    let steps =
        json!([["record", "length", 1], ["record", "length", 3], ["options", { "label": "l" }]]);
    proxy.script(steps).await;
    assert_eq!(proxy.last_decision().await["metrics"], json!({ "length": 3.0 }));
    assert_eq!(total(&report_with(&proxy, "length", 1).await, "/units"), 1);
    let read =
        async || proxy.script(json!([["outcomes", "l", "length"]])).await == json!([[1, 3.0, 0.0]]);
    until("the label has it", read).await;
    for (name, value, cause) in
        [("modalgate.cost", json!(0), "may not start with"), ("m", json!(null), "a value must be")]
    {
        let reply =
            proxy.post(guests::script(json!([["record", name, value]]), &[text("hi")])).await;
        assert_has(&reply.json.to_string(), cause);
    }
}

#[tokio::test]
async fn only_a_rater_rates_the_messages_of_others() {
    let config = split(&Agent::text_only().await, 1, 1);
    let proxy = Proxy::guarded(&format!("{config}\n[auth]\nraters = ['bob']")).await;
    for (sender, rater, status) in [(ALICE, BOB, 200), (BOB, ALICE, 404)] {
        let sent = proxy.post_as(sender, &hello()).await;
        let feedback = json!({ "request_id": sent.request_id(), "metric": "solved", "value": 1 });
        let request = proxy.http.post(format!("{}/feedback", proxy.url)).bearer_auth(rater);
        assert_eq!(Reply::to(request.json(&feedback)).await.status, status);
    }
    let config = format!("{config}\n[auth]\nraters = ['qa']");
    assert_has(
        &Folder::with(&[("modalgate.toml", &config)]).refusal("check").await,
        r#"`raters` has "qa""#,
    );
}
