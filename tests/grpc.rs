//! gRPC on both sides of the proxy, and HTTP/2 towards agents.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::python::Sdk;
use crate::support::*;

const BINDINGS: [(&str, &str, &str); 3] =
    [("jsonrpc", "JSONRPC", "1.0"), ("rest", "HTTP+JSON", "1.0-rest"), ("grpc", "GRPC", "grpc")];

#[tokio::test]
async fn every_pair_of_bindings_is_routed_guarded_and_charged_with_the_sdk_on_both_ends() {
    let folder = Folder::with(&[("stock.csv", "nails,4111 1111 1111 1111")]);
    let file = format!("--file={}", folder.path("stock.csv").display());
    for (_, binding, spoken) in BINDINGS {
        let agent =
            Sdk::V1.agent(&["--only", binding, "--says=Use 5555 5555 5555 4444.", "--tokens=3"]);
        let more = "guards = [{ policy = 'redact', on = ['forward', 'reply'] }]\nprice.reported.'usage.tokens' = 2";
        let proxy = Proxy::start(&format!("[agents.a]\nurl = {:?}\n{more}", agent.url)).await;
        let (url, mut sent) = (format!("{}/agents/a", proxy.url), 0);
        for (binding, _, caller) in BINDINGS {
            let binding = format!("--binding={binding}");
            for mode in ["--all", "--stream"] {
                let got = Sdk::V1.client(&url, &[&binding, mode, "--all", &file]).await;
                let heard = &got["task"]["artifacts"][0]["parts"][0]["data"]["parts"][0]["text"];
                assert_has(heard.as_str().unwrap(), "nails,[card number]");
                assert!(!words(&got["events"]).contains('5'), "{caller} to {spoken}: {got}");
                assert_eq!(words(&got["task"]["artifacts"][1]), "Use [card number].");
                sent += 1;
            }
            let errors = Sdk::V1.client(&url, &[&binding, "--stream", "--fail"]).await;
            assert_eq!(
                errors,
                json!(["TaskNotFoundError", "TaskNotFoundError"]),
                "{caller} to {spoken}"
            );
            let series = format!(
                r#"protocol_calls_total{{agent="a",caller_protocol="{caller}",agent_protocol="{spoken}"}}"#
            );
            assert_eq!(proxy.metric(&series).await, 6);
        }
        let usage = json!([{ "key": "a", "messages": sent, "cost": f64::from(sent) * 6.0 }]);
        until("the usage is counted", async || proxy.api("usage?by=agent").await["usage"] == usage)
            .await;
    }
}

#[tokio::test]
async fn grpc_is_translated_to_and_from_older_versions_and_the_commands_speak_it() {
    let (old, new) = (Sdk::V03.agent(&[]), Sdk::V1.agent(&["--only=GRPC"]));
    let proxy =
        Proxy::start(&format!("agents.old.url = {:?}\nagents.new.url = {:?}", old.url, new.url))
            .await;
    for (sdk, agent, arguments) in
        [(Sdk::V1, "old", &["--binding=grpc", "--stream"][..]), (Sdk::V03, "new", &["--stream"])]
    {
        let got = sdk.client(&format!("{}/agents/{agent}", proxy.url), arguments).await;
        assert_eq!(got["parts"][0]["text"], "hello");
    }
    let (code, printed, noted) = proxy.run(&["send", &new.url, "--text=over grpc"]).await;
    assert!(code == 0 && printed.contains("over grpc"), "{printed}{noted}");
}

/// Sends a text with this `tenant`, and gives the status and the message with which the call ends.
async fn call_with(proxy: &Proxy, tenant: &str, token: &str, flag: u8) -> (String, String) {
    let field = |number: u8, value: &[u8]| [&[number << 3 | 2, value.len() as u8], value].concat();
    let message = [field(1, b"m"), vec![4 << 3, 1], field(5, &field(1, b"hi"))].concat();
    let request = [field(1, tenant.as_bytes()), field(2, &message)].concat();
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    let call = client.post(format!("{}/lf.a2a.v1.A2AService/SendMessage", proxy.url));
    let call = call
        .header("content-type", "application/grpc")
        .header("grpc-timeout", "100S")
        .bearer_auth(token);
    let response = call
        .body([&[flag, 0, 0, 0, request.len() as u8], &request[..]].concat())
        .send()
        .await
        .unwrap();
    let body = http_body_util::BodyExt::collect(reqwest::Body::from(response)).await.unwrap();
    let trailer = |name: &str| {
        body.trailers().unwrap().get(name).map_or("", |it| it.to_str().unwrap()).to_owned()
    };
    (trailer("grpc-status"), trailer("grpc-message"))
}

#[tokio::test]
async fn the_tenant_names_the_route_and_the_proxys_refusals_are_grpcs() {
    let agent = Agent::text_only().await;
    let others = format!(
        "[agents.bobs]\nurl = {0:?}\nallow = ['bob']\n[agents.member]\nurl = {0:?}\n[groups.g]\nagents = ['member']\nallow = ['bob']",
        agent.url
    );
    let proxy = Proxy::guarded(&format!("default = 'a'\n{}", agent.config(&others))).await;
    for (tenant, token, flag, status, cause) in [
        ("a", "wrong", 0, "16", "token"),
        ("bobs", ALICE, 0, "7", "may not call"),
        ("member", BOB, 0, "5", "only through its group"),
        ("none", ALICE, 0, "5", "no agent named"),
        ("a", ALICE, 1, "3", "compressed"),
        ("a", ALICE, 0, "0", ""),
        ("", ALICE, 0, "0", ""),
        ("g", BOB, 0, "0", ""),
    ] {
        let (found, message) = call_with(&proxy, tenant, token, flag).await;
        assert_eq!(found, status, "{tenant}: {message}");
        assert_has(&message, cause);
    }
    assert_eq!(agent.calls().len(), 3);
    for call in agent.calls() {
        assert!(
            !call.body.contains("tenant") && !call.headers.contains_key("grpc-timeout"),
            "{}",
            call.body
        );
    }

    let card = proxy.get("/agents/g/.well-known/agent-card.json").await.json;
    let interface = json!({ "url": proxy.url, "protocolBinding": "GRPC", "protocolVersion": "1.0", "tenant": "g" });
    assert_eq!(card["supportedInterfaces"].as_array().unwrap().last(), Some(&interface));
    let proxy = Proxy::start(&format!("protocols = ['1.0']\n{}", agent.config(""))).await;
    assert_has(&call_with(&proxy, "a", "", 0).await.1, "switched off");
}

#[tokio::test]
async fn an_agent_that_offers_http2_gets_it_and_loses_no_message_when_it_retires_a_connection() {
    let certificates = certificates::issue();
    let chain = vec![CertificateDer::from_pem_file(certificates.path("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(certificates.path("key.pem")).unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let mut tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    tls.alpn_protocols = vec![b"h2".into()];
    let (acceptor, listener) = (
        tokio_rustls::TlsAcceptor::from(Arc::new(tls)),
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let (url, messages) =
        (format!("https://{}", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(0)));
    let counted = messages.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (acceptor, counted, enough) =
                (acceptor.clone(), counted.clone(), Arc::new(tokio::sync::Notify::new()));
            let tell = enough.clone();
            let agent = axum::Router::new().route(
                "/",
                axum::routing::post(async move |call: axum::Json<Value>| {
                    if counted.fetch_add(1, Ordering::Relaxed) % 10 == 9 {
                        tell.notify_one();
                    }
                    Agent::answer(&call)
                }),
            );
            tokio::spawn(async move {
                let Ok(stream) = acceptor.accept(stream).await else { return };
                let http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                let service = hyper_util::service::TowerToHyperService::new(agent);
                let mut connection =
                    std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
                tokio::select! {
                    _ = &mut connection => return,
                    () = enough.notified() => connection.as_mut().graceful_shutdown(),
                }
                connection.await.ok();
            });
        }
    });

    let config = format!(
        "[agents.a]\nurl = {url:?}\ninput_modes = ['text']\nca = {:?}",
        certificates.path("ca.pem")
    );
    let proxy = Proxy::start(&config).await;
    let caller = async |_| {
        for _ in 0..25 {
            assert_eq!(proxy.send(&[text("hi")]).await.received(), &[text("hi")]);
        }
    };
    join_all((0..8).map(caller)).await;
    assert_eq!(messages.load(Ordering::Relaxed), 200);
}
