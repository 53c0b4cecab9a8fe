//! What real clients and agents send, though no release of the protocol quite says so.

use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::python::Sdk;
use crate::support::*;

async fn answering(result: Value) -> Proxy {
    let endpoint = post(async move |call: Json<Value>| {
        let response = json!({ "jsonrpc": "2.0", "id": call["id"], "result": result });
        match call["method"] == "SendStreamingMessage" {
            true => ([("content-type", "text/event-stream")], format!("data: {response}\n\n")),
            false => ([("content-type", "application/json")], response.to_string()),
        }
    });
    Proxy::before(&serve_agent(&["*/*"], endpoint).await, "").await
}

fn older(parts: Value) -> Value {
    call("message/send", json!({ "message": { "role": "user", "messageId": "m", "parts": parts } }))
}

#[tokio::test]
async fn a_timestamp_that_1_0_cannot_read_is_repaired_within_one_protocol() {
    let aside = json!({ "modalgate": { "timestamp": "2026-01-02T03:04:05.678" } });
    for (given, timestamp, metadata) in [
        (json!("2026-01-02T03:04:05.678"), Value::Null, aside),
        (json!("2026-01-02 03:04:05+01:00"), json!("2026-01-02T02:04:05Z"), Value::Null),
        (json!("2026-01-02T03:04:05+01:00"), json!("2026-01-02T03:04:05+01:00"), Value::Null),
    ] {
        let task =
            json!({ "id": "t", "status": { "state": "TASK_STATE_COMPLETED", "timestamp": given } });
        let proxy = answering(json!({ "task": task, "tasks": [task] })).await;
        let rest = proxy
            .http
            .post(format!("{}/agents/a/message:send", proxy.url))
            .json(&message(&[text("hi")])["params"]);
        for task in [
            proxy.send(&[text("hi")]).await.task(),
            proxy.post(streamed(message(&[text("hi")]))).await.task(),
            proxy.post(call("ListTasks", json!({}))).await.json["result"]["tasks"][0].take(),
            Reply::to(rest).await.json["task"].take(),
        ] {
            assert_eq!([&task["status"]["timestamp"], &task["metadata"]], [&timestamp, &metadata]);
        }
    }
}

#[tokio::test]
async fn the_first_chunk_of_a_new_tasks_artifact_appends_to_nothing() {
    let chunk = |id: &str| json!({ "artifactUpdate": { "taskId": "t", "artifact": { "artifactId": id, "parts": [text("a")] }, "append": true } });
    let task = json!({ "task": { "id": "t", "status": { "state": 2 }, "artifacts": [{ "artifactId": "old" }] } });
    let events = [task, chunk("new"), chunk("new"), chunk("old")]
        .map(|it| format!("data: {}\n\n", json!({ "id": 1, "result": it })));
    let agent =
        serve_agent(&[], post(([("content-type", "text/event-stream")], events.concat()))).await;
    let (proxy, opening) = (Proxy::before(&agent, "").await, streamed(message(&[text("hi")])));
    for (call, expected) in
        [(opening.clone(), [false, true, true]), (with(opening, "taskId", "t".into()), [true; 3])]
    {
        let events = proxy.post(call).await.events();
        assert_eq!(
            Vec::from_iter(
                events[1..].iter().map(|it| it["result"]["artifactUpdate"]["append"] == true)
            ),
            expected
        );
    }
}

#[tokio::test]
async fn what_an_older_part_has_no_place_for_goes_into_its_metadata() {
    let parts = json!([{ "text": "# Hi", "mediaType": "text/markdown", "filename": "a.md" }, { "data": [1, 2] }]);
    let proxy =
        answering(json!({ "message": { "messageId": "r", "role": "ROLE_AGENT", "parts": parts } }))
            .await;
    let reply = proxy.post_to("a", &older(json!([{ "kind": "text", "text": "hi" }]))).await;
    let expected = json!([
        { "kind": "text", "text": "# Hi", "metadata": { "modalgate": { "mediaType": "text/markdown", "filename": "a.md" } } },
        { "kind": "data", "data": { "value": [1, 2] }, "metadata": { "data_part_compat": true } },
    ]);
    assert_eq!(reply.json["result"]["parts"], expected);
    assert!(reply.json["result"].get("message").is_none());

    // A message with no `kind` may be fasta2a's or not, and one with `raw` must be.
    let both = proxy.post_to("a", &older(json!([text("hi")]))).await.json["result"].take();
    assert_eq!([&both["parts"], &both["message"]["parts"]], [&expected, &parts]);
    let dialect =
        proxy.post_to("a", &older(json!([file("text/csv", b"a")]))).await.json["result"].take();
    assert_eq!(
        dialect,
        json!({ "message": { "messageId": "r", "role": "agent", "parts": parts } })
    );
}

#[tokio::test]
async fn fasta2as_parts_pass_the_policy_and_the_guards() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::before(&agent, "guards = [{ policy = 'redact' }]").await;
    let reply = proxy.post_to("a", &older(json!([file("text/csv", b"ann@example.com")]))).await;
    assert_eq!(
        (reply.actions(), &reply.json["result"]["task"]["status"]["state"]),
        ("transcode", &json!("completed"))
    );
    assert!(!agent.calls()[0].body.contains("ann@"));
    let mixed = older(json!([{ "kind": "text", "text": "hi" }, file("text/csv", b"a")]));
    proxy.post_to("a", &mixed).await.assert_error(-32602, "`raw` does not belong here");
}

#[tokio::test]
async fn numbers_may_be_strings_and_the_version_may_be_in_the_query() {
    let url = legacy::agent(&[]).await;
    let proxy = Proxy::start(&format!("agents.old.url = {url:?}\ngroups.a.agents = ['old']")).await;
    let mut send = message(&[text("hi")]);
    send["params"]["configuration"] =
        json!({ "acceptedOutputModes": ["text/plain"], "historyLength": "2" });
    let id = proxy.post(send).await.task()["id"].take();
    let list =
        proxy.post(call("ListTasks", json!({ "pageSize": "10", "historyLength": 1.0 }))).await;
    assert_eq!(list.json["result"]["pageSize"], 10);
    let get = call("tasks/get", json!({ "id": id }));
    assert!(proxy.post_to("a?A2A-Version=0.1", &get).await.json["result"]["sessionId"].is_string());
    proxy.post_to("a?A2A-Version=7", &get).await.assert_error(-32009, "\"7\"");
}

#[tokio::test]
async fn every_caller_reaches_an_sdk_agent_that_offers_only_0_3s_rest() {
    let agent = Sdk::V03.agent(&["--rest", "--input-modes=image/png", "--says=Hello"]);
    let proxy = Proxy::start(&format!("agents.a.url = {:?}", agent.url)).await;
    let bytes = b"\x89PNG\r\n\x1a\n\xff";
    let task = proxy.send(&[text("hi"), data(), file("image/png", bytes)]).await.task();
    let heard = &task["artifacts"][0]["parts"][0]["data"]["parts"];
    assert_eq!(
        [&heard[0]["text"], &heard[2]["sha256"], &task["status"]["state"]],
        ["hi", &*sha256(bytes), "TASK_STATE_COMPLETED"]
    );
    assert_eq!(task["history"][0]["parts"][2], file("image/png", bytes));
    let events = proxy.post(streamed(message(&[text("hi")]))).await.events();
    assert_eq!(
        events.last().unwrap()["result"]["statusUpdate"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
    assert_eq!(
        proxy.post_to("a", &legacy::send("t", &[legacy::text("hi")])).await.json["result"]["status"]
            ["state"],
        "completed"
    );
    let url = format!("{}/agents/a", proxy.url);
    assert_eq!(Sdk::V03.send(&url, &["--text=hi"])[0]["text"], "hi");

    let about =
        async |method: &str, id: &Value| proxy.post(call(method, json!({ "id": id }))).await;
    assert_eq!(about("GetTask", &task["id"]).await.json["result"]["artifacts"], task["artifacts"]);
    about("GetTask", &json!("other")).await.assert_error(-32001, "not found");
    about("CancelTask", &task["id"]).await.assert_error(-32002, "cancel");
    let waiting = proxy.post(at_once(message(&[text("wait:60")]))).await.task();
    assert_eq!(
        about("CancelTask", &waiting["id"]).await.json["result"]["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    assert_has(&proxy.run(&["send", &agent.url, "--text=hi"]).await.1, "lo");
}

#[tokio::test]
async fn other_sdks_get_files_in_base64_once_and_no_field_that_a_policy_has_not_seen() {
    let card = json!({ "name": "a", "url": "http://agent.invalid/", "protocolVersion": "0.3.0", "preferredTransport": "HTTP+JSON", "defaultInputModes": ["*/*"] });
    let echo = post(async |Json(sent): Json<Value>| {
        Json(json!({ "message": { "messageId": "r", "content": [{ "data": { "data": sent } }] } }))
    });
    let routes = Router::new().route("/.well-known/agent-card.json", get(Json(card)));
    let url = serve(routes.without_v07_checks().route("/v1/message:send", echo)).await;
    let proxy = Proxy::start(&format!("agents.a.url = {url:?}")).await;
    let mut send =
        older(json!([{ "kind": "file", "file": { "bytes": "YQ==", "fileWithUri": "x" } }]));
    send["params"]["request"] = json!({ "content": [text("unseen")] });
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "content": [{ "file": { "fileWithBytes": "YQ==" } }] });
    let sent = proxy.post_to("a", &send).await.json["result"]["parts"][0]["data"].take();
    assert_eq!(sent, json!({ "message": message, "configuration": { "blocking": true } }));
}
