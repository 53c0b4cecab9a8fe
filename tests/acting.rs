//! A plan's `answer` and `headers`, and the headers that a policy gives the caller.

use crate::support::guests::{UNRULY, order, script, with_unruly};
use crate::support::*;

const ANSWERS: &str =
    r#"{ do = 'options', with = '{"answer": [{"text": "Call +44 20 7946 0958."}]}' }"#;

fn options(options: Value) -> Value {
    order("options", Some(&options.to_string()), &[text("hi")])
}

#[tokio::test]
async fn an_answer_comes_in_each_callers_generation_and_passes_the_reply_guards() {
    let agent = Agent::text_only().await;
    let proxy = with_unruly(&agent, &format!("policy = 'unruly'\nsettings = {ANSWERS}\nguards = [{{ policy = 'redact', on = ['reply'] }}]")).await;
    let v1 = with(message(&[text("hi")]), "contextId", "c".into());
    let v03 = json!({ "message": { "kind": "message", "messageId": "m", "role": "user", "contextId": "c", "parts": [{ "kind": "text", "text": "hi" }] } });
    let v01 = legacy::send("new", &[legacy::text("hi")]);
    for (call, pointer, expected) in [
        (v1.clone(), "/message/role", "ROLE_AGENT"),
        (streamed(v1.clone()), "/message/contextId", "c"),
        (call("message/send", v03.clone()), "/parts/0/kind", "text"),
        (call("message/stream", v03), "/kind", "message"),
        (v01.clone(), "/id", "new"),
        (legacy::subscribed(v01), "/status/state", "completed"),
    ] {
        let reply = proxy.post_to("a", &call).await;
        let response =
            if reply.json.is_null() { reply.events().pop().unwrap() } else { reply.json.clone() };
        assert_eq!(
            (response["result"].pointer(pointer), &*words(&response)),
            (Some(&json!(expected)), "Call [phone number]."),
            "{}",
            reply.text
        );
    }
    let rest = Reply::to(proxy.request("a/message:send").json(&v1["params"])).await;
    assert_eq!(words(&rest.json["message"]), "Call [phone number].");
    assert_eq!(proxy.api("decisions").await["decisions"][0]["answered"], true);
    assert!(agent.calls().is_empty());
}

#[tokio::test]
async fn a_guard_or_a_consultations_policy_may_answer_too() {
    for stage in ["request", "forward"] {
        let agent = Agent::text_only().await;
        let guards = format!(
            "guards = [{{ policy = 'unruly', on = ['{stage}'], settings = {ANSWERS} }}, {{ policy = 'unruly', settings.do = 'trap' }}]"
        );
        let reply = with_unruly(&agent, &guards).await.send(&[text("hi")]).await;
        assert_eq!((&*words(&reply.json), agent.calls().len()), ("Call +44 20 7946 0958.", 0));
        assert_has(reply.header("modalgate-policy"), "unruly@");
    }
    let (lead, expert) = (Agent::text_only().await, Agent::accepting(&["image/*"]).await);
    let guards = format!("guards = [{{ policy = 'unruly', settings = {ANSWERS} }}]");
    let proxy = with_unruly(
        &lead,
        &format!("transcoders.image = 'ask'\n{}", specialist::specialist(&expert.url, &guards)),
    )
    .await;
    assert_has(&proxy.transcript(file("image/png", &media::screenshot())).await, "Call +44");
    assert!(expert.calls().is_empty());
}

#[tokio::test]
async fn a_message_that_continues_a_task_cannot_be_answered() {
    let proxy = with_unruly(&Agent::text_only().await, "policy = 'unruly'").await;
    let continuing = |call| with(call, "taskId", "t".into());
    assert_eq!(proxy.script(json!([["continues"]])).await, json!([false]));
    assert_eq!(
        proxy.post(continuing(script(json!([["continues"]]), &[text("hi")]))).await.received()[0]["text"],
        "[true]"
    );
    proxy
        .post(continuing(options(json!({ "answer": [text("no")] }))))
        .await
        .assert_error(-32603, "continues a task");

    // Between two peers of 0.1, only the agent knows which names are new.
    let config =
        format!("[agents.a]\nurl = {:?}\npolicy = 'unruly'", legacy::agent(&["text/plain"]).await);
    let proxy = Proxy::start_with(&config, &[("policies/unruly.wasm", &UNRULY)]).await;
    let asking = with(
        legacy::send("t", &[legacy::text("hi")]),
        "metadata",
        json!({ "do": "script", "with": r#"[["continues"]]"# }),
    );
    for expected in ["[false]", "[false][true]"] {
        assert_eq!(words(&proxy.post_to("a", &asking).await.json), expected);
    }
}

#[tokio::test]
async fn a_plans_headers_replace_the_callers() {
    let agent = Agent::text_only().await;
    let guard = r#"{ policy = 'unruly', settings = { do = 'options', with = '{"headers": {"X-Guard": "yes"}}' } }"#;
    let proxy = with_unruly(&agent, &format!("policy = 'unruly'\nguards = [{guard}]")).await;
    let own = [("x-tier", "forged"), ("x_tier", "forged"), ("connection", "x-tier")];
    proxy.post_with(options(json!({ "headers": { "X-Tier": "gold" } })), &own).await.received();
    let got = &agent.calls()[0].headers;
    assert_eq!(Vec::from_iter(got.get_all("x-tier")), ["gold"]);
    assert!(got["x-guard"] == "yes" && !got.contains_key("x_tier"));
}

#[tokio::test]
async fn a_header_that_is_not_a_policys_to_set_fails_the_plan() {
    let agent = Agent::text_only().await;
    let proxy = with_unruly(&agent, "policy = 'unruly'").await;
    let names = "Authorization Cookie Set-Cookie X-Api-Key Host Content-Length content_type Transfer-Encoding Connection A2A-Version Modalgate-Caller X-Forwarded-For a:b";
    for (name, value) in
        names.split(' ').map(|name| (name, "v")).chain([("X-Note", "a\r\nX-Forged: b")])
    {
        for call in [
            options(json!({ "headers": { name: value } })),
            script(json!([["reply-header", name, value]]), &[text("hi")]),
        ] {
            proxy.post(call).await.assert_error(-32603, name);
        }
    }
    for (wrong, cause) in [
        (json!({ "answer": [] }), "no parts"),
        (json!({ "label": "l".repeat(101) }), "100 characters"),
        (json!({ "headers": { "a": "v".repeat(9000) } }), "8 KiB"),
    ] {
        proxy.post(options(wrong)).await.assert_error(-32603, cause);
    }
    assert!(agent.calls().is_empty());
    let sent = script(json!([["reply-header", "X-Note", "é"]]), &[text("hi")]);
    for call in [sent.clone(), streamed(sent)] {
        assert_eq!(proxy.post(call).await.headers["x-note"], "é");
    }
}
