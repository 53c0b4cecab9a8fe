//! Guards with `enforce = false`.

use crate::reply_guards::until_it_has;
use crate::support::guests::UNRULY;
use crate::support::puppet::*;
use crate::support::*;

const MONITORED: &str = "guards = [{ policy = 'redact', on = ['forward', 'reply'], enforce = false, settings.files = 'refuse' }]";

#[tokio::test]
async fn it_is_logged_and_counted_apart_but_changes_and_refuses_nothing() {
    let agent = Agent::accepting(&["*/*"]).await;
    let config = agent.config(
        &MONITORED
            .replace("}]", "}, { policy = 'unruly', settings.do = 'trap', enforce = false }]"),
    );
    let proxy = Proxy::start_with(&config, &[("policies/unruly.wasm", &UNRULY)]).await;
    for (part, result) in
        [(text("Use 4111 1111 1111 1111."), "change"), (file("text/csv", b"a,b"), "reject")]
    {
        let reply = proxy.send(std::slice::from_ref(&part)).await;
        assert_eq!(reply.received(), &[part]);
        assert_has(reply.header("modalgate-policy"), "capability-only");
        let guards = &proxy.last_decision().await["guards"];
        assert_eq!(
            [&guards[0]["result"], &guards[0]["enforced"], &guards[1]["result"]],
            [&json!(result), &json!(false), &json!("failure")]
        );
        let series = format!(
            r#"monitored_guard_decisions_total{{policy="redact",stage="forward",result="{result}"}}"#
        );
        assert_eq!(proxy.metric(&series).await, 1);
    }
    assert!(!proxy.metrics().await.contains("modalgate_guard_decisions_total{"));
}

#[tokio::test]
async fn it_holds_no_stream_back_and_still_finds_a_split_value() {
    let proxy = Proxy::before(&puppet().await, MONITORED).await;
    let mut events = vec![
        json!({ "task": task("SUBMITTED") }),
        chunk("x", &[text("It is 4111 1111 ")], false, false),
    ];
    until_it_has(&proxy, &events, "It is 4111 1111 ").await;

    events.extend([chunk("x", &[text("1111 1111.")], true, true), status("COMPLETED", None)]);
    let mut call = streaming(streamed(hello()), &events);
    call["params"]["pace"] = 60.into();
    assert_eq!(proxy.post(&call).await.text, call["params"]["reply"]);
    let series =
        r#"monitored_guard_decisions_total{policy="redact",stage="reply",result="change"}"#;
    assert_eq!(proxy.metric(series).await, 1);
}

#[tokio::test]
async fn it_closes_no_member_and_withholds_no_odd_reply() {
    let agent = puppet().await;
    let proxy =
        Proxy::before(&agent, &format!("{MONITORED}\n[groups.g]\nagents = ['a']\n{MONITORED}"))
            .await;
    let mut call = hello();
    call["params"]["reply"] = r#"{"jsonrpc":"2.0","id":"call-1","result":{"message":{"parts":[{"text":"a","text":"b"}]}}}"#.into();
    assert_eq!(proxy.post(&call).await.text, call["params"]["reply"]);
}
