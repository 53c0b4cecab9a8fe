//! TLS on the listeners, and towards agents.

use std::sync::Arc;

use crate::support::certificates::issue;
use crate::support::python::Sdk;
use crate::support::*;

const TLS: &str =
    "[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\n[admin.tls]\ncert = 'cert.pem'\nkey = 'key.pem'";

fn trusting(authority: &Folder) -> reqwest::Client {
    trusting_with(authority, reqwest::Client::builder())
}

fn trusting_with(authority: &Folder, client: reqwest::ClientBuilder) -> reqwest::Client {
    let certificate = reqwest::Certificate::from_pem(authority.read("ca.pem").as_bytes()).unwrap();
    client.no_proxy().tls_certs_only([certificate]).build().unwrap()
}

#[tokio::test]
async fn both_listeners_speak_tls_and_take_a_new_certificate_with_no_restart() {
    let (old, new) = (issue(), issue());
    let saved_on_windows = |name| format!("\u{feff}{}", old.read(name).replace('\n', "\r\n"));
    let [cert, key] = ["cert.pem", "key.pem"].map(saved_on_windows);
    let config = Agent::text_only().await.config(TLS);
    let mut proxy =
        Proxy::start_with(&config, &[("cert.pem", cert.as_bytes()), ("key.pem", key.as_bytes())])
            .await;
    assert!(proxy.http.get(proxy.url.replace("https", "http")).send().await.is_err());

    proxy.http = trusting(&old);
    let long = text(&"a".repeat(1 << 20));
    assert_eq!(proxy.send(std::slice::from_ref(&long)).await.received(), &[long]);
    assert_eq!(proxy.post(streamed(message(&[text("hi")]))).await.events().len(), 1);
    let card = proxy.get("/agents/a/.well-known/agent-card.json").await.json;
    assert_eq!(card["supportedInterfaces"][0]["url"], format!("{}/agents/a", proxy.url));
    assert!(proxy.url.starts_with("https://") && proxy.admin.starts_with("https://"));

    assert_eq!(
        proxy.http.get(&proxy.url).send().await.unwrap().version(),
        reqwest::Version::HTTP_2
    );
    let older = trusting_with(&old, reqwest::Client::builder().http1_only());
    assert_eq!(older.get(&proxy.url).send().await.unwrap().version(), reqwest::Version::HTTP_11);

    // Between the two files of a renewal, the old pair goes on serving.
    proxy.write("cert.pem", new.read("cert.pem"));
    proxy.logged("does not go with").await;
    proxy.http = trusting(&old);
    assert_eq!(proxy.api("agents").await["agents"][0]["name"], "a");
    proxy.write("key.pem", new.read("key.pem"));
    proxy.http = trusting(&new);
    until("the new certificate serves", async || proxy.http.get(&proxy.url).send().await.is_ok())
        .await;
}

#[tokio::test]
async fn a_file_that_is_not_what_its_key_needs_is_named() {
    let folder = issue();
    for (table, cause) in [
        ("[tls]\ncert = 'key.pem'\nkey = 'key.pem'", "key.pem holds no PEM certificate"),
        (
            "[admin.tls]\ncert = 'cert.pem'\nkey = 'cert.pem'",
            "cert.pem holds no unencrypted PEM key",
        ),
        ("[tls]\ncert = 'cert.pem'\nkey = 'ca.key'", "does not go with"),
        ("ca = 'gone.pem'", "agents.a.ca: cannot read"),
    ] {
        folder
            .write("modalgate.toml", format!("[agents.a]\nurl = 'https://agent.invalid'\n{table}"));
        assert_has(&folder.refusal("check").await, cause);
    }
}

#[tokio::test]
async fn an_https_agent_is_reached_only_when_its_authority_is_trusted() {
    let (right, wrong) = (issue(), issue());
    let [cert, key] = ["cert.pem", "key.pem"].map(|it| right.path(it));
    let agent = Sdk::V1.agent(&["--tls", cert.to_str().unwrap(), key.to_str().unwrap()]);
    let config = format!("agents.a.url = {:?}\n", agent.url);
    Proxy::start(&config).await.send(&[text("hi")]).await.assert_error(-32603, "certificate");

    let folder = Arc::new(tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("modalgate.toml"), &config).unwrap();
    let proxy = Proxy::launch(folder, modalgate().env("SSL_CERT_FILE", right.path("ca.pem"))).await;
    assert_eq!(proxy.send(&[text("hi")]).await.received(), &[text("hi")]);

    // An agent's own authority takes the place of the system's.
    proxy.write("ca.pem", wrong.read("ca.pem"));
    proxy.reconfigure(&format!("{config}agents.a.ca = 'ca.pem'")).await;
    proxy.send(&[text("hi")]).await.assert_error(-32603, "certificate");
    proxy.write("ca.pem", right.read("ca.pem"));
    until("the new authority counts", async || {
        proxy.send(&[text("hi")]).await.json["error"].is_null()
    })
    .await;
}

#[tokio::test]
async fn an_agent_that_never_shakes_hands_is_unreachable() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config =
        format!("[agents.a]\nurl = 'https://{}'\ninput_modes = []", silent.local_addr().unwrap());
    let reply = Proxy::start(&config).await.send(&[text("hi")]).await;
    reply.assert_error(-32603, "agent a is unreachable: no connection within 5s");
}
