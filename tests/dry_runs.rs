//! Trying a message: the plan is the live one's, and nothing live changes.

use crate::support::experiment::split;
use crate::support::guests::{self, label, script, with_unruly};
use crate::support::*;

async fn dry_run(proxy: &Proxy, route: &str, body: Value) -> Reply {
    Reply::to(proxy.http.post(format!("{}/api/v1/agents/{route}/dry-run", proxy.admin)).json(&body))
        .await
}

fn of(parts: &[Value]) -> Value {
    json!({ "message": { "parts": parts } })
}

#[tokio::test]
async fn it_shows_what_the_agent_would_get_and_leaves_no_trace() {
    let agent = Agent::accepting(&["text/plain", "image/png"]).await;
    let proxy =
        Proxy::before(&agent, "guards = [{ policy = 'redact', settings.files = 'native' }]").await;
    let parts = [
        text("Charge 4111 1111 1111 1111."),
        file("text/csv", b"a,b\n1,2\n"),
        file("image/png", b"png"),
    ];
    let tried = dry_run(&proxy, "a", of(&parts)).await.json;
    assert!(agent.calls().is_empty(), "{tried}");
    assert_eq!(proxy.api("decisions").await["decisions"], json!([]));
    assert_eq!(proxy.api("overview").await["traffic"]["total"]["calls"], 0);
    assert!(!proxy.metrics().await.contains("decisions_total{"));

    let (reply, live) = (proxy.send(&parts).await, proxy.last_decision().await);
    assert_eq!(tried["parts"][0], text("Charge [card number]."));
    assert_eq!(tried["parts"][1]["text"], reply.received()[1]["text"]);
    assert_eq!(
        tried["parts"][2],
        json!({ "media_type": "image/png", "filename": null, "size": 3 })
    );
    for key in ["policy", "reason", "parts"] {
        assert_eq!(tried["decision"][key], live[key]);
    }
    assert_eq!(
        proxy.metric(r#"policy_decisions_total{policy="redact",result="forward"}"#).await,
        1
    );
}

#[tokio::test]
async fn it_reads_live_state_and_keeps_its_writes_to_itself() {
    let proxy = with_unruly(&Agent::text_only().await, "policy = 'unruly'").await;
    proxy.script(json!([["set", "k", "live", 600], ["count", "n", 5, u32::MAX]])).await;
    let steps = json!([
        ["get", "k"],
        ["set", "k", "tried", 600],
        ["get", "k"],
        ["count", "n", 1, u32::MAX]
    ]);
    let body = json!({ "message": script(steps, &[text("hi")])["params"]["message"] });
    for _ in 0..2 {
        let tried = dry_run(&proxy, "a", body.clone()).await.json;
        let answers = json!(["live", { "Ok": null }, "tried", { "Ok": 6.0 }]);
        assert_eq!(tried["parts"][0]["text"], answers.to_string());
    }
    let live = proxy.script(json!([["get", "k"], ["count", "n", 0, u32::MAX]])).await;
    assert_eq!(live, json!(["live", { "Ok": 5.0 }]));
}

#[tokio::test]
async fn it_takes_a_staged_version_other_settings_or_an_arm() {
    let proxy = Proxy::start(&split(&Agent::accepting(&["text/*"]).await, 1, 1)).await;
    let staged = guests::version("priority-threshold", 1);
    proxy.write("next.wasm", &staged);
    proxy.command(&["policy", "push", "next.wasm", "--stage"]).await;
    let next = label("next", &staged);
    let action = async |mut body: Value| {
        body["message"] = json!({ "parts": [file("text/csv", b"a,b\n")] });
        let reply = dry_run(&proxy, "a", body).await;
        json!([reply.status, reply.json["decision"]["parts"][0]["action"]])
    };
    let high = json!({ "Modalgate-Priority": "0.95" });
    for (body, expected) in [
        (json!({ "policy": next }), json!([200, "native"])),
        (json!({ "policy": next, "settings": { "threshold": 0.9 } }), json!([200, "transcode"])),
        (
            json!({ "policy": next, "settings": { "threshold": 0.9 }, "headers": high }),
            json!([200, "native"]),
        ),
        (json!({ "arm": "text" }), json!([200, "transcode"])),
        (json!({ "arm": "other" }), json!([404, null])),
        (json!({ "policy": "next" }), json!([404, null])),
        (json!({ "policy": next, "settings": { "treshold": 1 } }), json!([422, null])),
        (json!({ "polcy": next }), json!([400, null])),
    ] {
        assert_eq!(action(body.clone()).await, expected, "{body}");
    }
    assert_eq!(dry_run(&proxy, "b", of(&[text("hi")])).await.status, 404);
    assert_eq!(dry_run(&proxy, "a", json!({ "message": { "parts": 7 } })).await.status, 400);
}

#[tokio::test]
async fn it_consults_no_specialist_and_still_shows_the_plan() {
    let (agent, expert) = (Agent::text_only().await, Agent::accepting(&["audio/*"]).await);
    let more = format!(
        "[agents.b]\nurl = '{}'\n[transcoders.audio]\nkind = 'agent'\nagent = 'b'",
        expert.url
    );
    let proxy = Proxy::before(&agent, &more).await;
    let tried = dry_run(&proxy, "a", of(&[file("audio/wav", b"sound")])).await.json;
    assert_eq!(tried["decision"]["parts"][0]["action"], "transcode");
    assert_has(tried["decision"]["error"]["message"].as_str().unwrap(), "a dry run calls no agent");
    assert!(expert.calls().is_empty() && agent.calls().is_empty());
}

#[tokio::test]
async fn it_leaves_out_a_dead_member() {
    let ((_socket, dead), live) = (closed_port(), Agent::text_only().await);
    let proxy = Proxy::start(&format!(
        "agents.dead = {{ url = {dead:?}, input_modes = ['text'] }}\nagents.live.url = {:?}
         groups.a = {{ agents = ['dead', 'live'], failover = true }}",
        live.url
    ))
    .await;
    assert_eq!(proxy.send(&[text("hi")]).await.header("modalgate-agent"), "live");
    let tried = dry_run(&proxy, "a", of(&[text("hi")])).await.json;
    assert_eq!([&tried["agent"], &tried["decision"]["member"]], ["live"; 2]);
}

#[tokio::test]
async fn it_follows_a_promoted_arm() {
    let proxy = Proxy::start(&split(&Agent::accepting(&["text/*"]).await, 1, 1)).await;
    for arm in ["text", "native"] {
        let (code, _, noted) = proxy.command(&["experiment", "promote", "x", "--arm", arm]).await;
        assert_eq!(code, 0, "{noted}");
        let tried = dry_run(&proxy, "a", of(&[text("hi")])).await.json;
        assert_eq!(tried["decision"]["policy"], proxy.deciding().await, "{arm}");
    }
}

#[tokio::test]
async fn it_heeds_the_allow_list_and_the_owner_of_a_conversation() {
    let (first, second) = (Agent::numbering(&["text/*"]).await, Agent::text_only().await);
    let proxy = Proxy::guarded(&format!(
        "agents.first = {{ url = {:?}, allow = ['token:alice'] }}\nagents.second.url = {:?}
         groups.a.agents = ['second', 'first']\ngroups.b.agents = ['first']",
        first.url, second.url
    ))
    .await;
    let tried = async |route, caller: Option<&str>, context: &Value| {
        let message = json!({ "parts": [text("hi")], "contextId": context });
        let tried = dry_run(&proxy, route, json!({ "message": message, "caller": caller })).await;
        json!([tried.json["agent"], tried.json["decision"]["error"]["reason"]])
    };
    assert_eq!(tried("b", Some("token:alice"), &Value::Null).await, json!(["first", null]));
    assert_eq!(tried("b", Some("token:bob"), &Value::Null).await, json!([null, "NOT_ALLOWED"]));

    let opening = proxy.request("b").bearer_auth(ALICE).json(&message(&[text("hi")]));
    let context = &Reply::to(opening).await.task()["contextId"];
    assert_eq!(tried("a", Some("token:alice"), &Value::Null).await, json!(["second", null]));
    assert_eq!(tried("a", Some("token:alice"), context).await, json!(["first", null]));
    assert_eq!(tried("a", None, context).await, json!(["first", null]));
    assert_eq!(tried("a", Some("token:bob"), context).await, json!([null, "TASK_NOT_FOUND"]));
}
