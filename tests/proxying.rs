//! What crosses the proxy, and what happens when the agent fails.

use std::sync::Arc;

use axum::routing::post;
use axum::{Json, http::StatusCode};
use tokio::sync::Notify;

use crate::support::*;

#[tokio::test]
async fn an_unchanged_message_reaches_the_agent_byte_for_byte() {
    let agent = Agent::accepting(&["audio/*"]).await;
    let body = r#" { "params": {"x":1e3, "message": {"parts": [ {"raw":"AA\/_-w","media_type":"Audio/X-WAV; rate=8"},
        {"text":"\u00e9"} ]}}, "id": 9007199254740993, "method":"SendMessage", "jsonrpc":"2.0" }"#;
    let reply = Proxy::before(&agent, "").await.post(body).await;
    assert_eq!(agent.calls()[0].body, body);
    assert_eq!(reply.actions(), "native,native");
    assert_eq!(
        reply.header("modalgate-policy"),
        guests::label("capability-only", &guests::bundled("capability-only"))
    );
    assert_eq!(
        agent.calls()[0].headers["modalgate-request-id"],
        reply.header("modalgate-request-id")
    );
}

#[tokio::test]
async fn a_transcoded_part_is_spliced_in_and_all_else_survives() {
    let agent = Agent::text_only().await;
    let around = |part: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{{"n":123456789012345678901234567890,"message":{{"parts":[{{"text" : "a"}},{part}],"new":1.10}}}}}}"#
        )
    };
    let part = r#"{"metadata":{"n":1.10,"modalgate":"forged"},"data":{"big":9007199254740993},"later":[1]}"#;
    Proxy::before(&agent, "policy = 'text-bottleneck'").await.post(around(part)).await;
    let expected = format!(
        r#"{{"text":"{{\"big\":9007199254740993}}","metadata":{{"n":1.10,"modalgate":{{"sourceMediaType":"application/json","sha256":"{}","transcoder":"data"}}}},"later":[1]}}"#,
        sha256(br#"{"big":9007199254740993}"#)
    );
    assert_eq!(agent.calls()[0].body, around(&expected));
}

#[tokio::test]
async fn every_other_method_passes_with_no_policy() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::before(&agent, "").await;
    let methods = "GetTask ListTasks CancelTask SubscribeToTask CreateTaskPushNotificationConfig \
        GetTaskPushNotificationConfig ListTaskPushNotificationConfigs DeleteTaskPushNotificationConfig";
    for method in methods.split_whitespace() {
        let key = if method.contains("Push") { "taskId" } else { "id" };
        let sent = call(method, json!({ "id": "c", key: "t" }));
        let reply = proxy.post(&sent).await;
        assert!(
            reply.json["result"].is_object() && !reply.headers.contains_key("modalgate-policy")
        );
        assert_eq!(agent.calls().pop().unwrap().body, sent.to_string());
    }
}

#[tokio::test]
async fn end_to_end_headers_and_the_query_pass_and_the_proxys_own_cannot_be_forged() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::start(&format!("default = 'a'\n{}", agent.config(""))).await;
    let mut request =
        proxy.http.post(format!("{}/?key=k", proxy.url)).body(message(&[text("hi")]).to_string());
    let sent = [
        ("authorization", "Bearer caller"),
        ("a2a-extensions", "urn:x"),
        ("content-type", "application/json; charset=utf-7"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("modalgate-caller", "root"),
    ];
    for (name, value) in sent {
        request = request.header(name, value);
    }
    Reply::to(request).await.received();
    let got = agent.calls().remove(0);
    let header = |name: &str| got.headers.get(name).map(|value| value.to_str().unwrap());
    let expected =
        [Some("Bearer caller"), Some("urn:x"), Some("application/json"), None, None, None];
    assert_eq!(sent.map(|(name, _)| header(name)), expected);
    assert_eq!(
        (header("a2a-version"), header("x-forwarded-for")),
        (Some("1.0"), Some("127.0.0.1"))
    );
    assert_eq!(got.uri, "/?key=k");
}

#[tokio::test]
async fn a_configured_token_replaces_the_callers_and_follows_its_file() {
    let agent = Agent::text_only().await;
    let config = agent.config("token = { file = 'token' }\nheaders = { x-team = 'blue' }");
    let proxy = Proxy::start_with(&config, &[("token", b"first\r\n")]).await;
    let sent = async || {
        proxy.post_with(message(&[text("hi")]), &[("authorization", "Bearer caller")]).await;
        agent.calls().pop().unwrap().headers
    };
    let headers = sent().await;
    assert_eq!([&headers["authorization"], &headers["x-team"]], ["Bearer first", "blue"]);
    proxy.write("token", "second");
    until("the new token is used", async || sent().await["authorization"] == "Bearer second").await;
}

#[tokio::test]
async fn an_agent_that_answers_wrongly_gives_an_error_that_says_how() {
    let cases = [
        (200, "text/html", "<html>Sign in</html>", 200, "HTML"),
        (502, "text/html", "<html>Bad gateway</html>", 200, "HTTP 502"),
        (413, "text/html", "<html>Too large</html>", 413, "HTTP 413"),
        (307, "text/plain", "", 200, "HTTP 307"),
        (200, "application/json", r#"{"result": {"task": "#, 200, "not with an A2A response"),
        (200, "application/json", r#"{"detail": "no"}"#, 200, "not with an A2A response"),
    ];
    for (status, content_type, body, expected_status, cause) in cases {
        let answer =
            (StatusCode::from_u16(status).unwrap(), [("content-type", content_type)], body);
        let reply = Proxy::before(&serve_agent(&[], post(answer)).await, "")
            .await
            .send(&[text("hi")])
            .await;
        reply.assert_error(-32006, cause);
        assert_eq!((reply.status, &reply.json["id"]), (expected_status, &json!("call-1")));
    }
}

#[tokio::test]
async fn the_agents_verdict_on_credentials_is_relayed() {
    let answer = (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")], "who are you?");
    let reply =
        Proxy::before(&serve_agent(&[], post(answer)).await, "").await.send(&[text("hi")]).await;
    assert_eq!(
        (reply.status, reply.header("www-authenticate"), &*reply.text),
        (401, "Bearer", "who are you?")
    );
}

#[tokio::test]
async fn a_slow_agent_times_out_and_an_oversized_reply_is_refused() {
    let silent = serve_agent(&[], post(std::future::pending::<()>)).await;
    let proxy = Proxy::before(&silent, "timeout = '200ms'\ninput_modes = []").await;
    proxy.send(&[text("hi")]).await.assert_error(-32603, "agent a timed out after 200ms");

    let proxy = Proxy::before(&Agent::text_only().await, "[limits]\nreply = '1KiB'").await;
    proxy.send(&[text(&"x".repeat(2000))]).await.assert_error(-32006, "limits.reply");
}

#[tokio::test]
async fn sigterm_fails_readiness_and_lets_a_call_in_progress_finish() {
    let [arrived, release] = [(); 2].map(|()| Arc::new(Notify::new()));
    let gates = (arrived.clone(), release.clone());
    let endpoint = post(async move |Json(call): Json<Value>| {
        gates.0.notify_one();
        gates.1.notified().await;
        Agent::answer(&call)
    });
    let mut proxy = Proxy::before(&serve_agent(&[], endpoint).await, "").await;
    let stop = async {
        arrived.notified().await;
        proxy.signal("TERM");
        let ready =
            async || Reply::to(proxy.http.get(format!("{}/readyz", proxy.admin))).await.status;
        until("readiness fails", async || ready().await == 503).await;
        release.notify_one();
    };
    let (reply, ()) = tokio::join!(proxy.post(message(&[text("hi")])), stop);
    assert_eq!(reply.received(), &[text("hi")]);
    assert!(eventually("it exits", async || proxy.process.try_wait().unwrap()).await.success());
}

#[tokio::test]
async fn a_stop_loses_no_message_on_busy_connections() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::before(&agent, "[shutdown]\ndelay = '1s'").await;
    let caller = async || {
        let mut answered = 0;
        loop {
            match proxy.request("a").json(&message(&[text("hi")])).send().await {
                Ok(reply) => assert_has(&reply.text().await.unwrap(), "COMPLETED"),
                Err(error) if error.is_connect() => return answered,
                Err(error) => panic!("{error:?}"),
            }
            answered += 1;
        }
    };
    let stop = async {
        until("the connections are busy", async || agent.calls().len() > 200).await;
        proxy.signal("TERM");
    };
    let callers = futures_util::future::join_all((0..48).map(|_| caller()));
    let answered: usize = tokio::join!(callers, stop).0.into_iter().sum();
    assert_eq!(answered, agent.calls().len());
}

#[tokio::test]
async fn an_overloaded_agents_retry_after_is_passed_on() {
    let answer = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "30")], "slow down");
    let reply =
        Proxy::before(&serve_agent(&[], post(answer)).await, "").await.send(&[text("hi")]).await;
    assert_eq!((reply.status, reply.header("retry-after")), (429, "30"));
}
