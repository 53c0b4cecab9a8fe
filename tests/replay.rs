//! `policy replay`, and what is recorded for it.

use crate::support::guests::with_unruly;
use crate::support::*;

on_both_stores!(replay_counts_changes_by_agent_and_modality);

impl Proxy {
    async fn replay(&self, arguments: &[&str]) -> Value {
        let (_, printed, noted) = self
            .command(&[&["policy", "replay", "--json", "--timeout=5s"], arguments].concat())
            .await;
        printed.parse().unwrap_or_else(|_| panic!("{noted}"))
    }

    /// How many messages are the same, changed and unknown.
    pub async fn replay_counts(&self, arguments: &[&str]) -> [u64; 3] {
        counts(&self.replay(arguments).await)
    }
}

fn counts(summary: &Value) -> [u64; 3] {
    ["same", "changed", "unknown"].map(|key| summary[key].as_u64().unwrap())
}

async fn replay_counts_changes_by_agent_and_modality(store: Store) {
    let agent = Agent::accepting(&["audio/*", "image/*"]).await;
    let proxy =
        store.proxy(&agent.config("policy = 'priority-threshold'\nsettings.threshold = 0.2")).await;
    let (audio, image) = (file("audio/wav", b"sound"), file("image/png", b"picture"));
    for (priority, parts) in [
        ("low", vec![audio.clone(), image]),
        ("low", vec![audio.clone()]),
        ("high", vec![audio]),
        ("low", vec![text("hi")]),
    ] {
        proxy.post_with(message(&parts), &[("modalgate-priority", priority)]).await;
    }
    assert_eq!(counts(&proxy.replay(&["priority-threshold"]).await), [4, 0, 0]);
    assert_eq!(counts(&proxy.replay(&["text-bottleneck", "--limit=2"]).await), [1, 1, 0]);
    assert_eq!(counts(&proxy.replay(&["text-bottleneck", "--agent=b"]).await), [0, 0, 0]);

    let summary = proxy.replay(&["priority-threshold", "--settings={ threshold = 0.5 }"]).await;
    let changes = summary["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["agent"], it["modality"], it["what"], it["messages"]]));
    assert_eq!(
        changes.collect::<Value>(),
        json!([["a", "audio", "native → transcode", 2], ["a", "image", "native → transcode", 1]])
    );
    assert_has(
        &proxy
            .command(&["policy", "replay", "priority-threshold", r#"--settings={"x":1}"#])
            .await
            .2,
        "refuses the settings",
    );
}

#[tokio::test]
async fn content_is_replayed_under_capture_and_never_guessed_without() {
    for (capture, expected) in [(false, [0, 0, 3]), (true, [2, 1, 0])] {
        let proxy =
            with_unruly(&Agent::accepting(&["*/*"]).await, &format!("capture = {capture}")).await;
        for first in [
            text("a secret recipe"),
            text("hi"),
            json!({ "url": "https://example.com/a.png?private" }),
        ] {
            let mut call =
                with(message(&[first, text("b")]), "metadata", json!({ "note": "confidential" }));
            call["params"]["configuration"] =
                json!({ "taskPushNotificationConfig": { "token": "hunter2" } });
            proxy.post_with(call, &[("authorization", "Bearer hunter2")]).await;
        }
        let summary =
            proxy.replay(&["policies/unruly.wasm", r#"--settings={"do":"omit-secrets"}"#]).await;
        assert_eq!(counts(&summary), expected, "{summary}");
        assert_eq!(summary["unknowns"].to_string().contains("not captured"), !capture);

        let recorded = proxy.api("recordings").await.to_string();
        assert_eq!(
            ["recipe", "private", "confidential"].map(|it| recorded.contains(it)),
            [capture; 3]
        );
        assert!(
            !recorded.contains("hunter2")
                && !proxy.api("decisions").await.to_string().contains("recipe")
        );
    }
}

#[tokio::test]
async fn what_the_host_answered_is_replayed_and_a_transcript_only_under_capture() {
    for (capture, expected) in [(false, [0, 0, 1]), (true, [1, 0, 0])] {
        let config = format!("policy = 'unruly'\nsettings.do = 'transcript'\ncapture = {capture}");
        let proxy = with_unruly(&Agent::text_only().await, &config).await;
        proxy.send(&[file("text/csv", b"salary,9")]).await;
        assert_eq!(counts(&proxy.replay(&["policies/unruly.wasm"]).await), expected);
        assert_eq!(proxy.api("recordings").await.to_string().contains("salary"), capture);
    }
    let proxy =
        with_unruly(&Agent::text_only().await, "policy = 'unruly'\nsettings.do = 'surroundings'")
            .await;
    proxy.send(&[data()]).await;
    assert_eq!(counts(&proxy.replay(&["policies/unruly.wasm"]).await), [1, 0, 0]);
}

#[tokio::test]
async fn as_a_gate_it_passes_only_what_is_known_to_change_nothing() {
    let proxy = Proxy::before(&Agent::accepting(&["text/plain", "audio/*"]).await, "").await;
    let gate = async |policy: &str| {
        let (code, _, noted) =
            proxy.command(&["policy", "replay", policy, "--fail-on-change", "--timeout=5s"]).await;
        format!("{code} {noted}")
    };
    assert_has(&gate("capability-only").await, "1 error: there is no recorded message");
    proxy.send(&[text("hi"), file("audio/wav", b"sound")]).await;
    assert_eq!(gate("capability-only").await, "0 ");
    assert_has(&gate("text-bottleneck").await, "1 error: 1 of 1 decisions would change");
    assert_has(&gate("redact").await, "1 error: 1 of 1 decisions may change");
    let config = "policy = 'priority-threshold'\nsettings.threshold = 0.1\n";
    proxy.reconfigure(&Agent::text_only().await.config(config)).await;
    proxy.send(&[text("hi")]).await;
    assert_has(&gate("capability-only").await, "1 error: it refuses recorded settings");
}

#[tokio::test]
async fn a_policy_that_only_draws_random_numbers_replays_as_the_same() {
    let proxy = with_unruly(&Agent::text_only().await, "policy = 'unruly'\ncapture = true").await;
    assert_ne!(proxy.script(json!([["random"]])).await, proxy.script(json!([["random"]])).await);
    assert_eq!(proxy.replay_counts(&["policies/unruly.wasm"]).await, [2, 0, 0]);
}
