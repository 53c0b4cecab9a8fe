//! Every generation of caller against every generation of agent.

use crate::support::media::{self, OCR, SCREENSHOT, SHOWN, SPEECH};
use crate::support::python::{Sdk, SdkAgent};
use crate::support::*;

const AGENTS: [&str; 4] = ["1.0", "1.0-rest", "0.3", "0.1"];

/// A proxy before one agent of each protocol, named after it. They take speech but no image.
async fn fleet() -> (Proxy, [SdkAgent; 2]) {
    let modes = "--input-modes=text/plain,audio/x-wav";
    let [v1, v03] = [Sdk::V1.agent(&[modes, "--strict"]), Sdk::V03.agent(&[modes])];
    let v01 = legacy::agent(&["text/plain", "audio/x-wav"]).await;
    let config = format!(
        "{OCR}[agents]
         '1.0' = {{ url = '{0}', protocol = '1.0' }}
         '1.0-rest' = {{ url = '{0}', protocol = '1.0-rest' }}
         '0.3' = {{ url = '{1}' }}
         '0.1' = {{ url = '{v01}' }}",
        v1.url, v03.url
    );
    (Proxy::start(&config).await, [v1, v03])
}

/// `send` takes an agent's name and whether to stream, and gives the parts that the agent got.
async fn reaches_every_agent(caller: &str, send: impl AsyncFn(&Proxy, &str, bool) -> Vec<Value>) {
    let (proxy, _agents) = fleet().await;
    for agent in AGENTS {
        for stream in [false, true] {
            let parts = send(&proxy, agent, stream).await;
            assert_eq!(parts[0]["text"], "Help", "to {agent}");
            assert_eq!(parts[1]["sha256"], sha256(&media::speech()), "to {agent}");
            assert_has(parts[2]["text"].as_str().unwrap(), SHOWN);
        }
        // Two messages, and a get after each.
        let labels =
            format!(r#"agent="{agent}",caller_protocol="{caller}",agent_protocol="{agent}""#);
        let counted = format!("modalgate_protocol_calls_total{{{labels}}} 4");
        until(&counted, async || proxy.metrics().await.contains(&counted)).await;
    }
}

async fn the_sdk_reaches_every_agent(caller: &str, sdk: Sdk, options: &[&str]) {
    let [speech, screenshot] =
        [SPEECH, SCREENSHOT].map(|it| format!("--file={}", in_repository(it).display()));
    reaches_every_agent(caller, async |proxy, agent, stream| {
        let mut arguments = [options, &["--text=Help", &speech, &screenshot]].concat();
        arguments.extend(stream.then_some("--stream"));
        sdk.send(&format!("{}/agents/{agent}", proxy.url), &arguments)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_1_0_caller_reaches_every_agent() {
    the_sdk_reaches_every_agent("1.0", Sdk::V1, &[]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rest_caller_reaches_every_agent() {
    the_sdk_reaches_every_agent("1.0-rest", Sdk::V1, &["--binding=rest"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_0_3_caller_reaches_every_agent() {
    the_sdk_reaches_every_agent("0.3", Sdk::V03, &[]).await;
}

#[tokio::test]
async fn a_0_1_caller_reaches_every_agent() {
    reaches_every_agent("0.1", async |proxy, agent, stream| {
        let id = format!("mine-{stream}");
        let parts = [
            legacy::text("Help"),
            legacy::file("audio/x-wav", &media::speech()),
            legacy::file("image/png", &media::screenshot()),
        ];
        let send = legacy::send(&id, &parts);
        let artifact = if stream {
            let events = proxy.post_to(agent, &legacy::subscribed(send)).await.events();
            let events = Vec::from_iter(events.iter().map(|event| &event["result"]));
            let (last, earlier) = events.split_last().unwrap();
            assert!(events.iter().all(|it| it["id"] == id), "{events:?}");
            assert!(earlier.iter().all(|it| it["final"] != true), "{events:?}");
            assert_eq!(
                [&last["final"], &last["status"]["state"]],
                [&json!(true), &json!("completed")]
            );
            events.iter().find_map(|it| it.get("artifact")).unwrap().clone()
        } else {
            proxy.post_to(agent, &send).await.json["result"]["artifacts"][0].take()
        };

        let reply = proxy.post_to(agent, &call("tasks/get", json!({ "id": id }))).await;
        let task = &reply.json["result"];
        assert_eq!(
            [&task["id"], &task["sessionId"], &task["status"]["state"]],
            [&id, "session-1", "completed"],
            "{reply:?}"
        );
        assert_eq!(task["artifacts"][0]["parts"], artifact["parts"]);
        assert_eq!(
            [&artifact["index"], &artifact["parts"][0]["type"]],
            [&json!(0), &json!("data")]
        );
        artifact["parts"][0]["data"]["parts"].as_array().unwrap().clone()
    })
    .await;
}

#[tokio::test]
async fn an_agents_error_reaches_every_caller_in_its_own_form() {
    let (proxy, _agents) = fleet().await;
    for agent in AGENTS {
        let unknown = json!({ "id": "unknown" });
        let reply = proxy.post_to(agent, &call("GetTask", unknown.clone())).await;
        reply.assert_error(-32001, "not found");
        proxy.post_to(agent, &call("tasks/get", unknown)).await.assert_error(-32001, "not found");

        let reply = proxy.get(&format!("/agents/{agent}/tasks/unknown")).await;
        assert_eq!(
            (reply.status, &reply.json["error"]["status"]),
            (404, &json!("NOT_FOUND")),
            "{reply:?}"
        );
        assert_eq!(reply.json["error"]["details"][0]["reason"], "TASK_NOT_FOUND");
    }
}

#[tokio::test]
async fn a_caller_waits_or_not_as_it_asked_in_any_generation() {
    let (proxy, _agents) = fleet().await;
    let task = proxy.post_to("0.1", &message(&[text("later")])).await.task();
    assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED");
    assert_eq!(task["artifacts"][0]["artifactId"], "artifact-0");

    let id = proxy.post_to("0.3", &at_once(message(&[text("wait:600")]))).await.task()["id"].take();
    let subscription = proxy
        .request("0.3")
        .json(&call("SubscribeToTask", json!({ "id": id })))
        .send()
        .await
        .unwrap();
    let canceled = proxy.post_to("0.3", &call("CancelTask", json!({ "id": id }))).await;
    assert_eq!(canceled.json["result"]["status"]["state"], "TASK_STATE_CANCELED");
    assert_has(subscription.text().await.unwrap().lines().next().unwrap(), r#""result":{"task":"#);

    let parts = json!([{ "kind": "text", "text": "wait:600" }]);
    let params = json!({
        "message": { "kind": "message", "messageId": "m", "role": "user", "parts": parts },
        "configuration": { "blocking": false },
    });
    for agent in ["1.0", "1.0-rest"] {
        let id =
            proxy.post_to(agent, &call("message/send", params.clone())).await.json["result"]["id"]
                .take();
        let canceled = proxy.post_to(agent, &call("tasks/cancel", json!({ "id": id }))).await.json;
        assert_eq!(
            [&canceled["result"]["kind"], &canceled["result"]["status"]["state"]],
            ["task", "canceled"]
        );
    }
}
