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

#[tokio::test]
async fn with_redact_a_card_number_reaches_neither_end_by_any_way() {
    let folder = Folder::with(&[]);
    folder.write(
        "call.wav",
        media::espeak(
            "en-us",
            "My card number is 4 2 4 2, 4 2 4 2, 4 2 4 2, 4 2 4 2. Thank you very much.",
        ),
    );
    let log = format!("--log={}", folder.path("heard.jsonl").display());
    let spoken = format!("--file={}", folder.path("call.wav").display());
    let guards =
        "guards = [{ policy = 'redact', on = ['forward', 'reply'], settings.files = 'text' }]";

    for sdk in [Sdk::V1, Sdk::V03] {
        let agent = sdk.agent(&[
            &log,
            "--input-modes=text/plain,audio/*",
            "--says=On file: 5555 5555 5555 4444.",
        ]);
        let config = format!(
            "[agents.a]\nurl = {url:?}\n{guards}
            [agents.lead]\nurl = {url:?}\ninput_modes = []\ntranscoders.audio = 'ask'\n{guards}
            [transcoders.ask]\nkind = 'agent'\nagent = 'a'
            [groups.g]\nagents = ['a']
            [groups.fallen]\nagents = ['a']\npolicy = 'unruly'\nsettings.do = 'trap'\nfallback = 'capability-only'
            [groups.arm]\nagents = ['a']
            [experiments.x]\nagents = ['arm']
            arms = [{{ name = 'native', weight = 0 }}, {{ name = 'text', policy = 'text-bottleneck' }}]",
            url = agent.url
        );
        let proxy = Proxy::start_with(&config, &[("policies/unruly.wasm", &guests::UNRULY)]).await;
        for (client, route, options) in [
            (Sdk::V1, "a", "--binding=jsonrpc"),
            (Sdk::V1, "a", "--stream --binding=rest"),
            (Sdk::V03, "a", "--stream"),
            (Sdk::V1, "g", "--stream"),
            (Sdk::V1, "fallen", "--binding=rest"),
            (Sdk::V03, "arm", "--stream"),
            (Sdk::V1, "lead", "--stream"),
        ] {
            let mut command = client.peer("client");
            command.arg(format!("{}/agents/{route}", proxy.url)).args(options.split(' '));
            let got = run(command.args(["--all", "--text=Use 4111 1111 1111 1111. ", &spoken]));
            let got: Value = serde_json::from_slice(&got).unwrap();
            for said in [
                words(&got["events"]),
                words(&got["task"]["history"]),
                words(&got["task"]["artifacts"]),
            ] {
                assert!(
                    said.contains("[card number]") && !said.contains(['1', '2', '4', '5']),
                    "{route} {options}: {said}"
                );
            }
        }
    }
    let heard = folder.lines("heard.jsonl");
    assert_eq!(heard.len(), 16);
    for report in heard {
        let parts = report["parts"].as_array().unwrap();
        assert!(parts.iter().all(|part| part["kind"] == "text"), "{report}");
        assert!(
            words(&report).matches("[card number]").count() >= 2
                && !words(&report).contains(['1', '2', '4']),
            "{report}"
        );
    }
}
