//! The official SDK's client and agent, with the proxy between them.

use std::process::Command;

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
async fn an_https_agent_is_reached_only_when_its_authority_is_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let openssl = |arguments: &str| {
        let request = "req -x509 -newkey rsa:2048 -nodes -days 1".split(' ');
        run(Command::new("openssl").current_dir(&folder).args(request).args(arguments.split(' ')))
    };
    openssl("-subj /CN=authority -keyout ca.key -out ca.pem");
    openssl(
        "-subj /CN=agent -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    );
    let [cert, key, authority] = ["cert.pem", "key.pem", "ca.pem"].map(|it| folder.path().join(it));
    let agent = Sdk::V1.agent(&["--tls", cert.to_str().unwrap(), key.to_str().unwrap()]);
    let config = format!("agents.a.url = {:?}", agent.url);

    Proxy::start(&config).await.send(&[text("hi")]).await.assert_error(-32603, "certificate");
    std::fs::write(folder.path().join("modalgate.toml"), config).unwrap();
    let trusting = Proxy::launch(folder.into(), modalgate().env("SSL_CERT_FILE", authority)).await;
    assert_eq!(trusting.send(&[text("hi")]).await.received(), &[text("hi")]);
}
