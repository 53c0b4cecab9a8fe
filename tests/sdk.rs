//! The official SDK's client and agent, with the proxy between them.

use crate::support::media::{self, SCREENSHOT, SHOWN, SPEECH, SPOKEN};
use crate::support::python::Sdk;
use crate::support::*;

#[tokio::test]
async fn a_text_agent_gets_the_words_and_a_capable_one_the_bytes() {
    let reader = Sdk::V1.agent(&["--strict"]);
    let capable = Sdk::V1.agent(&["--strict", "--input-modes=text/plain,audio/x-wav,image/png"]);
    let config =
        format!("agents.reader.url = {:?}\nagents.capable.url = {:?}", reader.url, capable.url);
    let proxy = Proxy::start(&config).await;
    let [speech, screenshot] =
        [SPEECH, SCREENSHOT].map(|it| format!("--file={}", in_repository(it).display()));

    for mode in ["--binding=jsonrpc", "--stream"] {
        let arguments = [mode, "--text=Help", &speech, &screenshot];
        let parts = Sdk::V1.send(&format!("{}/agents/reader", proxy.url), &arguments);
        assert_eq!(parts[0]["text"], "Help");
        assert_has(parts[1]["text"].as_str().unwrap(), SPOKEN);
        assert_has(parts[2]["text"].as_str().unwrap(), SHOWN);
        let source = json!({
            "sourceMediaType": "audio/wav",
            "filename": "speech.wav",
            "sha256": sha256(&media::speech()),
            "transcoder": "audio",
        });
        assert_eq!(parts[1]["metadata"]["modalgate"], source);

        let parts = Sdk::V1.send(&format!("{}/agents/capable/", proxy.url), &arguments);
        assert_eq!(parts[1]["sha256"], sha256(&media::speech()));
        assert_eq!(parts[2]["sha256"], sha256(&media::screenshot()));
    }
}

#[tokio::test]
async fn a_task_is_listed_subscribed_to_and_cancelled_through_the_proxy() {
    let agent = Sdk::V1.agent(&[]);
    let proxy = Proxy::start(&format!("agents.a.url = {:?}", agent.url)).await;
    let slow = at_once(message(&[text("wait:600")]));
    let id = proxy.post(slow).await.json["result"]["task"]["id"].take();

    assert_eq!(proxy.post(call("ListTasks", json!({}))).await.json["result"]["tasks"][0]["id"], id);
    let subscribe = call("SubscribeToTask", json!({ "id": id }));
    let subscription = proxy.request("a").json(&subscribe).send().await.unwrap();
    let cancelled = proxy.post(call("CancelTask", json!({ "id": id }))).await;
    assert_eq!(cancelled.json["result"]["status"]["state"], "TASK_STATE_CANCELED");
    assert_has(&subscription.text().await.unwrap(), "TASK_STATE_CANCELED");
    proxy.post(call("GetTask", json!({ "id": "other" }))).await.assert_error(-32001, "not found");
}
