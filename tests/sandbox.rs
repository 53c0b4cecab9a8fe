//! What a policy can see and do, and what happens when it misbehaves.

use futures_util::future::join_all;

use crate::support::guests::{order, with_unruly};
use crate::support::*;

/// Where a test is not about the deadline, a busy machine must not reach it first.
const UNHURRIED: &str = "policy = 'unruly'\npolicy_timeout = '60s'\n";

/// Sends one misbehaving message and one good one, and gives the failure's log line.
async fn misbehave(what: &str, config: &str, cause: &str) -> Value {
    let agent = Agent::text_only().await;
    let proxy = with_unruly(&agent, config).await;
    let reply = proxy.post(order(what, None, &[text("hi")])).await;
    reply.assert_error(-32603, cause);
    assert!(agent.calls().is_empty());
    proxy.send(&[text("hi")]).await.received();

    let logged = proxy.logged(r#""message":"policy failed""#).await;
    assert_has(logged["cause"].as_str().unwrap(), cause);
    assert_eq!(logged["span"]["id"], reply.header("modalgate-request-id"));
    assert!(proxy.log().iter().all(|line| line.parse::<Value>().is_ok()));
    assert!(proxy.log().concat().len() < 20_000);
    logged
}

#[tokio::test]
async fn a_policy_that_loops_is_stopped_with_its_stderr_and_backtrace_logged() {
    let logged =
        misbehave("loop", "policy = 'unruly'\npolicy_timeout = '1s'", "deadline of 1s").await;
    assert_eq!(logged["stderr"], "about to spin\n");
    assert_has(logged["backtrace"].as_str().unwrap(), "spin_for_ever");
}

#[tokio::test]
async fn a_policy_that_sleeps_is_abandoned() {
    misbehave("sleep", "policy = 'unruly'", "deadline of 100ms").await;
}

#[tokio::test]
async fn a_policy_that_exhausts_memory_is_stopped_at_the_limit() {
    let logged =
        misbehave("memory", &format!("{UNHURRIED}[policies]\nmemory = '32MiB'"), "32.0 MiB").await;
    assert_has(logged["backtrace"].as_str().unwrap(), "hoard");
}

#[tokio::test]
async fn a_policy_that_exhausts_the_stack_is_stopped() {
    assert_has(
        misbehave("stack", UNHURRIED, "out of stack").await["backtrace"].as_str().unwrap(),
        "descend",
    );
}

#[tokio::test]
async fn a_policy_that_floods_the_log_is_stopped() {
    misbehave("flood-log", UNHURRIED, "flooded the log").await;
    misbehave("flood-stderr", UNHURRIED, "flooded the log").await;
}

#[tokio::test]
async fn a_policy_that_traps_leaves_its_last_words() {
    let logged = misbehave("trap", UNHURRIED, "it trapped on an exception").await;
    assert_has(logged["stderr"].as_str().unwrap(), "last words\n");
    assert_has(logged["backtrace"].as_str().unwrap(), "give_up");
}

#[tokio::test]
async fn an_invalid_plan_fails_the_message() {
    let agent = Agent::text_only().await;
    let proxy = with_unruly(&agent, UNHURRIED).await;
    let cases = [
        ("bad-agent", None, "agent 7 of 1"),
        ("no-actions", None, "0 actions for 1 parts"),
        ("options", Some(r#"{"again":1}"#), "unknown option \"again\""),
        ("options", Some("[]"), "not a JSON object"),
        ("transcode", None, "no transcoder takes text"),
        ("transcode", Some("nothing"), "no transcoder named \"nothing\""),
        ("transcode", Some("audio"), "audio does not take text/plain"),
        ("rewrite", Some(r#"[{"text":"a"}],"role":"x""#), "not a list of parts"),
        ("rewrite", Some(r#"[{"raw":"!"}]"#), "base64"),
        ("rewrite", Some("[]"), "no parts"),
        ("omit", None, "no parts"),
    ];
    for (what, argument, cause) in cases {
        proxy.post(order(what, argument, &[text("hi")])).await.assert_error(-32603, cause);
    }
    assert!(agent.calls().is_empty());
}

#[tokio::test]
async fn the_fallback_decides_when_the_policy_fails_but_not_when_it_refuses() {
    let proxy =
        with_unruly(&Agent::text_only().await, "policy = 'unruly'\nfallback = 'text-bottleneck'")
            .await;
    for what in ["loop", "sleep", "memory", "stack", "flood-log", "trap", "bad-agent"] {
        let reply = proxy.post(order(what, None, &[data()])).await;
        assert!(reply.header("modalgate-policy").starts_with("text-bottleneck@"), "{what}");
        assert_eq!(reply.received()[0]["text"], r#"{"order":7}"#);
    }
    for (kind, status, code) in
        [("content", 200, -32005), ("forbidden", 403, -32600), ("overloaded", 429, -32603)]
    {
        let reply = proxy.post(order("reject", Some(kind), &[data()])).await;
        reply.assert_error(code, "not today");
        assert_eq!(
            (reply.status, reply.headers.contains_key("retry-after")),
            (status, status == 429)
        );
    }
}

#[tokio::test]
async fn traffic_under_another_policy_flows_while_one_is_stuck() {
    let agent = Agent::text_only().await;
    let more =
        format!("policy = 'unruly'\npolicy_timeout = '1h'\n[agents.b]\nurl = {:?}", agent.url);
    let proxy = with_unruly(&agent, &more).await;
    // More than the pool has instances.
    let stuck = ["loop", "sleep"].into_iter().cycle().take(600);
    let stuck = join_all(stuck.map(|what| Box::pin(proxy.post(order(what, None, &[text("hi")])))));
    let others = async {
        for _ in 0..200 {
            Reply::to(proxy.request("b").json(&message(&[text("hi")]))).await.received();
        }
    };
    tokio::select! {
        _ = stuck => panic!("the stuck messages ended"),
        () = others => assert_eq!(agent.calls().len(), 200),
    }
}

#[tokio::test]
async fn a_policy_can_replace_rewrite_and_omit_parts() {
    let proxy = with_unruly(&Agent::text_only().await, UNHURRIED).await;
    let parts = [json!({ "text": "secret", "metadata": { "k": 1 } }), text("rest")];
    let cases = [
        (
            "replace",
            Some("\"masked\"\n"),
            json!([{ "text": "\"masked\"\n", "metadata": { "k": 1 } }, text("rest")]),
        ),
        (
            "rewrite",
            Some(r#"[{"text":"a"}, {"data":1}]"#),
            json!([text("a"), { "data": 1 }, text("rest")]),
        ),
        ("omit", None, json!([text("rest")])),
    ];
    for (what, argument, expected) in cases {
        let reply = proxy.post(order(what, argument, &parts)).await;
        assert_eq!(
            (json!(reply.received()), reply.actions()),
            (expected, &*format!("{what},native"))
        );
    }
    proxy.post(order("log", Some("from the guest"), &parts)).await;
    assert_eq!(proxy.logged("from the guest").await["level"], "WARN");
}

#[tokio::test]
async fn each_decision_sees_the_message_and_nothing_of_the_machine_or_of_earlier_ones() {
    let agent = Agent::accepting(&["audio/mp3"]).await;
    let proxy = with_unruly(
        &agent,
        &format!("{UNHURRIED}settings = {{ since = 2026-01-02, tags = ['x'] }}"),
    )
    .await;
    let parts = [
        text("é\n"),
        file("Audio/MPEG", b"abcde"),
        json!({ "url": "https://example.com/a.JPG?x=1" }),
    ];
    let mut call = with(order("report", None, &parts), "contextId", "c".into());
    call["params"]["configuration"] = json!({ "acceptedOutputModes": ["text/plain"] });
    let headers = [
        ("x-team", "blue"),
        ("authorization", "a"),
        ("cookie", "b"),
        ("x-api-key", "c"),
        ("modalgate-priority", "low"),
    ];
    let part = |modality, media_type, size, url, transcodable, text, bytes| json!({ "modality": modality, "media_type": media_type, "filename": null, "size": size, "url": url, "transcodable": transcodable, "text": text, "bytes": bytes });
    let expected = json!({
        "calls": 1, "environment": 0, "directories": 0, "tcp": false, "udp": false,
        "parts": [
            part("Modality::Text", "text/plain", Some(3), None, false, Some("é\n"), vec![]),
            part("Modality::Audio", "audio/mpeg", Some(5), None, true, None, b"bcd".to_vec()),
            part("Modality::Image", "image/jpeg", None, Some("https://example.com/a.JPG?x=1"), true, None, vec![]),
        ],
        "accepts": [true, true, false], "priority": 0.25, "context": "c", "output_modes": ["text/plain"],
        "headers": ["blue", null, null, null, null],
        "card": card(&["audio/mp3"]).to_string(),
        "out_of_range": [null, [], null],
        "settings": r#"{"since":"2026-01-02","tags":["x"]}"#,
    });
    for _ in 0..3 {
        let reply = proxy.post_with(&call, &headers).await;
        assert_eq!(
            reply.received()[0]["text"].as_str().unwrap().parse::<Value>().unwrap(),
            expected
        );
    }
}
