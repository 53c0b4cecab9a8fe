//! What translation keeps, maps and refuses.

use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::python::Sdk;
use crate::support::*;

on_both_stores!(a_0_1_callers_task_goes_on_at_another_replica);

async fn a_0_1_callers_task_goes_on_at_another_replica(store: Store) {
    let agent = Sdk::V1.agent(&[]);
    let config = format!("agents.a.url = {:?}", agent.url);
    let ask = legacy::subscribed(legacy::send("mine", &[legacy::text("ask")]));
    let asked = store.proxy(&config).await.post_to("a", &ask).await.events().pop().unwrap();
    assert_eq!(asked["result"]["status"]["state"], "input-required");
    assert_eq!(asked["result"]["final"], true);

    let proxy = store.proxy(&config).await;
    let task =
        proxy.post_to("a", &legacy::send("mine", &[legacy::text("yes")])).await.json["result"]
            .take();
    assert_eq!([&task["id"], &task["status"]["state"]], ["mine", "completed"]);
    assert_eq!(task["history"][0]["parts"], json!([legacy::text("ask")]));
    assert_eq!(proxy.post(call("ListTasks", json!({}))).await.json["result"]["totalSize"], 1);
}

#[tokio::test]
async fn the_audits_legacy_calls_fail_directly_and_pass_through_the_proxy() {
    let agent = Sdk::V1.agent(&[]);
    let proxy = Proxy::start(&format!("agents.a.url = {:?}", agent.url)).await;
    let direct = async |call: &Value| {
        Reply::to(proxy.http.post(&agent.url).header("a2a-version", "1.0").json(call)).await
    };

    let old_path = format!("{}/.well-known/agent.json", agent.url);
    assert_eq!(Reply::to(proxy.http.get(old_path)).await.status, 404);
    let served = proxy.get("/agents/a/.well-known/agent.json").await;
    assert_eq!((served.status, &served.json["name"]), (200, &json!("echo-v1")));

    // The 0.3 client needs a top-level `url`, which a 1.0 card lacks.
    let (code, _, noted) = outcome(Sdk::V03.peer("client").arg(&agent.url));
    assert_eq!(code, 1);
    assert_has(&noted, "Failed to validate agent card");
    assert_eq!(Sdk::V03.send(&format!("{}/agents/a", proxy.url), &[])[0]["text"], "hello");

    let send = legacy::send("t", &[legacy::text("hi")]);
    direct(&send).await.assert_error(-32601, "method not found");
    let task = proxy.post_to("a", &send).await.json["result"].take();
    assert_eq!(task["status"]["state"], "completed");

    // The audit's agent refused `sessionId`. This release of the SDK drops it, which loses the session.
    let mut with_session = message(&[text("hi")]);
    with_session["params"]["sessionId"] = "session-1".into();
    assert_ne!(direct(&with_session).await.task()["contextId"], "session-1");
    let listed = direct(&call("ListTasks", json!({ "contextId": "session-1" }))).await;
    assert_eq!(
        (&task["sessionId"], &listed.json["result"]["totalSize"]),
        (&json!("session-1"), &json!(1))
    );
}

#[tokio::test]
async fn a_card_with_only_a_top_level_url_gains_interfaces() {
    let url = legacy::agent(&["text"]).await;
    let proxy = Proxy::start(&format!("agents.a.url = {url:?}")).await;
    let original = Reply::to(proxy.http.get(format!("{url}/.well-known/agent.json"))).await.json;
    assert_eq!(original.get("supportedInterfaces"), None);
    assert_eq!(proxy.api("agents/a").await["card"], original);
    let served = proxy.get("/agents/a/.well-known/agent-card.json").await.json;
    let interfaces = served["supportedInterfaces"].as_array().unwrap().iter();
    let offered = interfaces.map(|it| [&it["protocolBinding"], &it["protocolVersion"]]);
    assert_eq!(
        Vec::from_iter(offered),
        [["JSONRPC", "1.0"], ["HTTP+JSON", "1.0"], ["JSONRPC", "0.3"], ["GRPC", "1.0"]]
    );
}

#[tokio::test]
async fn a_call_in_the_agents_own_generation_is_untouched_both_ways() {
    let sent = [
        (
            "0.3",
            r#"{"params": {"message":{"parts":[{"text":"\u00e9","kind":"text"}],"new":1.10}}, "id":1, "method":"message/send","jsonrpc":"2.0"}"#,
        ),
        (
            "0.1",
            r#"{"params": {"message":{"parts":[{"text":"\u00e9","type":"text"}]},"id":"t","n":1e3}, "id":1, "method":"tasks/send","jsonrpc":"2.0"}"#,
        ),
    ];
    for (protocol, body) in sent {
        let answer = |body: &str| {
            format!(
                r#"{{"id":1, "result": {{"id":"t","n":1.10,"status":{{"state":"completed"}},"got":{body}}},"jsonrpc":"2.0"}}"#
            )
        };
        let agent = serve_agent(
            &[],
            post(async move |body: String| ([("content-type", "application/json")], answer(&body))),
        )
        .await;
        let proxy = Proxy::before(&agent, &format!("protocol = '{protocol}'")).await;
        let reply = Reply::to(proxy.http.post(format!("{}/agents/a", proxy.url)).body(body)).await;
        assert_eq!(reply.text, answer(body));
    }
}

#[tokio::test]
async fn a_request_that_would_lose_something_is_refused_by_the_fields_name() {
    let agent = Agent::accepting(&["*/*"]).await;
    let config = ["0.3", "0.1"]
        .map(|it| format!("agents.'{it}' = {{ url = '{}', protocol = '{it}' }}\n", agent.url));
    let proxy = Proxy::start(&(config.concat() + &agent.config(""))).await;
    let hello = message(&[text("hi")]);
    let large = json!({ "type": "data", "data": { "order": 9007199254740993u64 } });
    let cases = [
        ("0.3", call("ListTasks", json!({})), -32004, "ListTasks"),
        ("0.1", with(hello.clone(), "referenceTaskIds", json!(["t"])), -32602, "referenceTaskIds"),
        ("0.1", at_once(hello), -32602, "returnImmediately"),
        ("a", legacy::send("t", &[large]), -32602, "order"),
    ];
    for (to, call, code, field) in cases {
        let reply = proxy.post_to(to, &call).await;
        reply.assert_error(code, field);
        assert_has(&reply.text, "UNTRANSLATABLE");
    }
    assert!(agent.calls().is_empty());
}

#[tokio::test]
async fn a_reply_that_cannot_be_translated_is_saved_without_secrets_and_can_be_run_again() {
    let task = json!({ "id": "t", "contextId": "c", "status": { "state": "TASK_STATE_PUZZLED" } });
    let answer = Json(json!({ "jsonrpc": "2.0", "id": "call-1", "result": { "task": task } }));
    let puzzled = serve_agent(&[], post(answer)).await;
    let proxy = Proxy::start(&format!("failures = 'failed'\n{}", puzzled.config(""))).await;
    let mut send = legacy::send("mine", &[legacy::text("hi")]);
    send["params"]["metadata"] = json!({ "apiKey": "s3cret-in-body", "note": "s3cret-in-header" });
    let url = format!("{}/agents/a", proxy.url);
    let reply = Reply::to(proxy.http.post(&url).bearer_auth("s3cret-in-header").json(&send)).await;
    reply.assert_error(-32603, "status.state");

    let file = proxy.path(&format!("failed/a-{}.json", reply.request_id()));
    let saved = eventually("it is saved", async || {
        std::fs::read_to_string(&file).ok().filter(|it| it.parse::<Value>().is_ok())
    })
    .await;
    assert!(saved.contains("TASK_STATE_PUZZLED") && !saved.contains("s3cret"), "{saved}");
    let replay = ["probe", &url, "--replay", file.to_str().unwrap()];
    let (code, printed, _) = proxy.command(&replay).await;
    assert_eq!(code, 1);
    assert_has(&printed, "status.state");
    proxy.reconfigure(&Agent::text_only().await.config("")).await;
    assert_eq!(proxy.command(&replay).await.0, 0);
}

#[tokio::test]
async fn a_generation_that_is_switched_off_is_refused_and_leaves_the_card() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::start(&format!("protocols = ['1.0']\n{}", agent.config(""))).await;
    let reply = proxy.post_to("a", &legacy::send("t", &[legacy::text("hi")])).await;
    assert_has(&reply.text, "switched off");
    proxy
        .post_to("a", &call("tasks/get", json!({ "id": "t" })))
        .await
        .assert_error(-32009, "switched off");
    assert_eq!(proxy.get("/agents/a/tasks/t").await.status, 400);
    assert!(agent.calls().is_empty());
    let card = proxy.get("/agents/a/.well-known/agent.json").await.json;
    assert_eq!((card["supportedInterfaces"].as_array().unwrap().len(), card.get("url")), (1, None));
    proxy.send(&[text("hi")]).await.received();
}

#[tokio::test]
async fn a_0_1_agents_artifacts_keep_their_ids_across_turns() {
    let proxy = Proxy::start(&format!("agents.a.url = {:?}", legacy::agent(&["text"]).await)).await;
    let id = proxy.send(&[text("one")]).await.task()["id"].take();
    let events =
        proxy.post(streamed(with(message(&[text("two")]), "taskId", id.clone()))).await.events();
    let second =
        events.iter().find_map(|it| it.pointer("/result/artifactUpdate/artifact")).unwrap();
    let task = proxy.post(call("GetTask", json!({ "id": id }))).await.json["result"].take();
    assert_eq!(&task["artifacts"][1], second);
    assert_ne!(task["artifacts"][0]["artifactId"], second["artifactId"]);
}

#[tokio::test]
async fn a_0_1_callers_artifacts_keep_their_indexes_across_turns() {
    let endpoint = post(async |Json(call): Json<Value>| {
        let artifacts = ["A", "B"].map(|id| json!({ "artifactId": id, "parts": [text(id)] }));
        let task = json!({ "id": "t", "status": { "state": "TASK_STATE_INPUT_REQUIRED" }, "artifacts": artifacts });
        // ProtoJSON leaves out the parts of an empty last chunk.
        let chunk = json!({ "taskId": "t", "artifact": { "artifactId": "B" }, "append": true });
        let respond =
            |result| json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }).to_string();
        match call["method"].as_str().unwrap() {
            "SendMessage" => {
                ([("content-type", "application/json")], respond(json!({ "task": task })))
            }
            "GetTask" => ([("content-type", "application/json")], respond(task)),
            _ => (
                [("content-type", "text/event-stream")],
                format!("data: {}\n\n", respond(json!({ "artifactUpdate": chunk }))),
            ),
        }
    });
    let proxy = Proxy::before(&serve_agent(&[], endpoint).await, "").await;
    let send = legacy::send("mine", &[legacy::text("hi")]);
    proxy.post_to("a", &send).await;
    let events = proxy.post_to("a", &legacy::subscribed(send)).await.events();
    assert_eq!(events[0]["result"]["artifact"], json!({ "index": 1, "parts": [], "append": true }));
}

#[tokio::test]
async fn a_0_1_callers_task_that_got_a_message_goes_on_in_its_context() {
    let endpoint = post(async |Json(call): Json<Value>| {
        let given = text(call["params"]["message"]["contextId"].as_str().unwrap_or("none"));
        let message =
            json!({ "messageId": "m", "role": "ROLE_AGENT", "contextId": "c", "parts": [given] });
        Json(json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "message": message } }))
    });
    let proxy = Proxy::before(&serve_agent(&[], endpoint).await, "").await;
    let mut send = legacy::send("mine", &[legacy::text("hi")]);
    send["params"]["sessionId"].take();
    for expected in ["none", "c"] {
        let status = proxy.post_to("a", &send).await.json["result"]["status"].take();
        assert_eq!(
            [&status["state"], &status["message"]["parts"][0]["text"]],
            ["completed", expected]
        );
    }
    proxy
        .post_to("a", &call("tasks/get", json!({ "id": "mine" })))
        .await
        .assert_error(-32001, "not found");
}

/// Gives back the parts that it got, in the manner of the paper's agents.
async fn flat_agent(mode: &str) -> String {
    let card = json!({ "name": mode, "url": "http://localhost:1", "version": "1", "defaultInputModes": [mode], "capabilities": { "streaming": true } });
    let endpoint = post(async |Json(call): Json<Value>| {
        let artifact = json!({ "index": 0, "parts": call["params"]["message"]["parts"] });
        let status = json!({ "state": "completed", "message": null });
        if call["method"] == "tasks/sendSubscribe" {
            let events = [
                json!({ "type": "artifact", "artifact": artifact }),
                json!({ "type": "status", "status": status }),
            ];
            let events = events.map(|it| format!("data: {it}\n\n")).concat();
            return ([("content-type", "text/event-stream")], events + "data: [DONE]\n\n");
        }
        let task = json!({ "id": call["params"]["id"], "sessionId": null, "status": status, "artifacts": [artifact] });
        (
            [("content-type", "application/json")],
            json!({ "jsonrpc": "2.0", "id": call["id"], "result": task }).to_string(),
        )
    });
    serve(Router::new().route("/.well-known/agent-card.json", get(Json(card))).route("/", endpoint))
        .await
}

#[tokio::test]
async fn it_stands_in_for_the_papers_router() {
    let mut config =
        String::from("default = 'router'\ngroups.router.agents = ['text', 'voice', 'image']\n");
    for mode in ["text", "voice", "image"] {
        config += &format!(
            "agents.{mode} = {{ url = '{}', protocol = '0.1-flat' }}\n",
            flat_agent(mode).await
        );
    }
    let proxy = Proxy::start(&config).await;
    let picture = file("image/png", &media::screenshot());
    let flat = json!({ "type": "file", "mimeType": "image/png", "data": picture["raw"] });
    let note = json!({ "type": "file", "mimeType": "text/csv", "name": "a.csv", "data": "YSxi" });
    let send = call(
        "tasks/send",
        json!({ "id": "t", "message": { "role": "user", "parts": [flat, note, flat] } }),
    );
    let reply = Reply::to(proxy.http.post(&proxy.url).json(&send)).await;
    assert_eq!(
        [reply.header("modalgate-agent"), reply.actions()],
        ["image", "native,transcode,native"]
    );
    let parts = &reply.json["result"]["artifacts"][0]["parts"];
    assert_eq!([&parts[0], &parts[1]["type"]], [&flat, &json!("text")]);
    assert_has(parts[1]["text"].as_str().unwrap(), "a,b");

    let events =
        proxy.post_to("router", &streamed(message(std::slice::from_ref(&picture)))).await.events();
    let [opening, artifact, status] = &events[..] else { panic!("{events:?}") };
    assert_eq!(artifact["result"]["artifactUpdate"]["artifact"]["parts"], json!([picture]));
    assert_eq!(status["result"]["statusUpdate"]["taskId"], opening["result"]["task"]["id"]);

    let events = proxy
        .post_to("router", &legacy::subscribed(legacy::send("u", &[legacy::text("hi")])))
        .await
        .events();
    let [artifact, status] = &events[..] else { panic!("{events:?}") };
    assert_eq!(
        (&artifact["result"]["id"], &status["result"]["final"]),
        (&json!("u"), &json!(true))
    );
}

#[tokio::test]
async fn members_that_no_version_defines_go_into_the_current_one_as_metadata() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::before(&agent, "").await;
    let parts = json!([{ "kind": "text", "text": "hi", "lang": "en" }, { "kind": "data", "data": {}, "form": 2 }]);
    let message =
        json!({ "kind": "message", "messageId": "m", "role": "user", "parts": parts, "mood": 1 });
    let params = json!({ "message": message, "trace": "x", "configuration": { "speed": "high" } });
    proxy.post_to("a", &call("message/send", params)).await;

    let sent = agent.calls()[0].body.parse::<Value>().unwrap()["params"].take();
    let keys = |it: &Value| {
        Vec::from_iter(std::collections::BTreeSet::from_iter(
            it.as_object().unwrap().keys().cloned(),
        ))
        .join(" ")
    };
    let (message, parts) = (&sent["message"], &sent["message"]["parts"]);
    assert_eq!(
        [&sent, &sent["configuration"], message, &parts[0], &parts[1]].map(keys),
        [
            "configuration message metadata",
            "",
            "messageId metadata parts role",
            "metadata text",
            "data metadata"
        ]
    );
    assert_eq!(sent["metadata"]["modalgate"], json!({ "speed": "high", "trace": "x" }));
    let aside = |it: &Value, key: &str| it["metadata"]["modalgate"][key].clone();
    assert_eq!(
        json!([aside(message, "mood"), aside(&parts[0], "lang"), aside(&parts[1], "form")]),
        json!([1, "en", 2])
    );
}
