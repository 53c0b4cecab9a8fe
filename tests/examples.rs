//! The example policies build and pass their cases, and work on real traffic.

use std::time::Duration;

use crate::support::*;

const ROUTES: &str = "policy = 'example'";
const GUARDS: &str = "guards = [{ policy = 'example' }]";

async fn serving(example: &'static str, agent: &Agent, more: &str) -> Proxy {
    let component =
        tokio::task::spawn_blocking(|| Project::example(example).proven()).await.unwrap();
    let config = agent.config(&format!("policy_timeout = '10s'\n{more}"));
    Proxy::start_with(&config, &[("policies/example.wasm", &component)]).await
}

#[tokio::test]
async fn audio_privacy_transcribes_for_an_agent_that_makes_no_promise() {
    let proxy = serving("audio-privacy", &Agent::accepting(&["audio/*"]).await, GUARDS).await;
    assert_has(&proxy.transcript(file("audio/wav", &media::speech())).await, media::SPOKEN);
}

#[tokio::test]
async fn mask_personal_data_masks_what_was_spoken() {
    let proxy = serving("mask-personal-data", &Agent::accepting(&["audio/*"]).await, GUARDS).await;
    let speech = media::espeak(
        "en-us",
        "My card number is 4 2 4 2, 4 2 4 2, 4 2 4 2, 4 2 4 2. Thank you very much.",
    );
    let heard = proxy.transcript(file("audio/wav", &speech)).await;
    assert_has(&heard, "[card number]");
    assert!(!heard.contains(|it: char| it.is_ascii_digit()), "{heard}");
}

#[tokio::test]
async fn size_limit_transcodes_the_larger_file() {
    let proxy = serving(
        "size-limit",
        &Agent::accepting(&["*/*"]).await,
        &format!("{ROUTES}\nsettings.max_bytes = 3"),
    )
    .await;
    assert_eq!(
        proxy.send(&[file("text/csv", b"a,b"), file("text/csv", b"a,b,c")]).await.actions(),
        "native,transcode"
    );
}

#[tokio::test]
async fn slow_agent_falls_back_to_text() {
    let slowly = axum::routing::post(async |call: axum::Json<Value>| {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Agent::answer(&call)
    });
    let proxy = serving(
        "slow-agent",
        &serve_agent(&["*/*"], slowly).await,
        &format!("{ROUTES}\nsettings = {{ p95_ms = 10, min_messages = 2 }}"),
    )
    .await;
    for expected in ["native", "native", "transcode"] {
        assert_eq!(proxy.send(&[file("text/csv", b"a,b")]).await.actions(), expected);
    }
}

#[tokio::test]
async fn classifier_asks_its_service_for_the_member() {
    let classify = axum::routing::post(async |call: axum::Json<Value>| {
        let label =
            if call["text"].as_str().unwrap().contains("charged") { "billing" } else { "a" };
        axum::Json(json!({ "label": label, "score": 0.9 }))
    });
    let (url, billing) =
        (serve(axum::Router::new().route("/classify", classify)).await, Agent::text_only().await);
    let more = format!(
        "[agents.billing]\nurl = {:?}\n[services.classifier]\nurl = {url:?}\n[groups.g]\nagents = ['a', 'billing']\npolicy_timeout = '10s'\n{ROUTES}",
        billing.url
    );
    let proxy = serving("classifier", &Agent::text_only().await, &more).await;
    for (words, member) in [("Hello", "a"), ("I was charged twice", "billing")] {
        assert_eq!(
            Reply::to(proxy.request("g").json(&message(&[text(words)])))
                .await
                .header("modalgate-agent"),
            member
        );
    }
    assert_eq!(billing.calls()[0].headers["x-topic"], "billing");
}

#[tokio::test]
async fn answer_cache_spares_the_agent_a_repeated_question() {
    let heard = std::sync::Arc::new(std::sync::atomic::AtomicU32::new(1));
    let agent = specialist::answering(&["text/plain"], move |_| {
        let number = heard.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        async move { specialist::saying(&format!("Answer {number}")) }
    });
    let guards = "guards = [{ policy = 'example', on = ['request', 'reply'], settings.share_anonymous = true }]";
    let proxy = serving("answer-cache", &agent.await, guards).await;
    for (question, answer, cache) in [
        ("Open?", "Answer 1", "miss"),
        ("Closed?", "Answer 2", "miss"),
        ("open?", "Answer 1", "hit"),
    ] {
        let reply = proxy.send(&[text(question)]).await;
        assert_eq!((&*words(&reply.json), reply.header("x-cache")), (answer, cache));
    }
}

#[tokio::test]
async fn cascade_sends_the_file_itself_once_its_text_has_failed() {
    let needs_the_file = axum::routing::post(async |call: axum::Json<Value>| {
        let has_file = call["params"]["message"]["parts"][0]["raw"].is_string();
        let state = if has_file { "TASK_STATE_COMPLETED" } else { "TASK_STATE_FAILED" };
        axum::Json(
            json!({ "id": call["id"], "result": { "task": { "id": "t", "status": { "state": state } } } }),
        )
    });
    let proxy = serving("cascade", &serve_agent(&["text/csv"], needs_the_file).await, ROUTES).await;
    let reply = proxy.send(&[file("text/csv", b"a,b")]).await;
    assert_eq!(
        (reply.actions(), &reply.task()["status"]["state"]),
        ("native", &json!("TASK_STATE_COMPLETED"))
    );
    assert_eq!(proxy.last_decision().await["attempts"][0]["actions"], json!(["transcode"]));
}
