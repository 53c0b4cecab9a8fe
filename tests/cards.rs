//! Fetching, keeping and serving cards.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::*;

const CARD: &str = "/agents/a/.well-known/agent-card.json";

#[derive(Clone, Default)]
struct Published(Arc<Mutex<(Option<Value>, usize)>>);

impl Published {
    /// An agent that serves whatever card is set, at `path`, and takes calls at `/rpc`.
    async fn serve(card: Option<Value>, path: &str) -> (Self, String) {
        let published = Self(Arc::new(Mutex::new((card, 0))));
        let state = published.clone();
        let card = get(async move || {
            let mut state = state.0.lock().unwrap();
            state.1 += 1;
            state.0.clone().map(Json).ok_or(StatusCode::SERVICE_UNAVAILABLE)
        });
        let endpoint = post(async |Json(call): Json<Value>| Agent::answer(&call));
        (published, serve(Router::new().route(path, card).route("/rpc", endpoint)).await)
    }

    fn set(&self, card: Option<Value>) {
        self.0.lock().unwrap().0 = card;
    }

    fn fetches(&self) -> usize {
        self.0.lock().unwrap().1
    }
}

fn at_rpc(modes: &[&str]) -> Option<Value> {
    let mut card = card(modes);
    card["supportedInterfaces"][0]["url"] = "http://agent.invalid/rpc".into();
    card["url"] = "http://agent.invalid/old".into();
    card["signatures"] = json!([{ "protected": "e30", "signature": "c2ln" }]);
    card["later"] = "kept".into();
    Some(card)
}

#[tokio::test]
async fn a_card_from_either_path_is_fetched_once_and_served_pointing_at_the_proxy() {
    for path in ["/.well-known/agent-card.json", "/.well-known/agent.json"] {
        let (published, url) = Published::serve(at_rpc(&["text", "image/*"]), path).await;
        let proxy = Proxy::start(&format!("agents.a.url = {url:?}")).await;
        let served = proxy.get(CARD).await;
        assert_eq!(served.json["supportedInterfaces"][0]["url"], format!("{}/agents/a", proxy.url));
        assert!(!served.text.contains("agent.invalid") && !served.text.contains("signatures"));
        assert_eq!(served.json["later"], "kept");
        let modes = served.json["defaultInputModes"].as_array().unwrap();
        let lists = |mode: &str| modes.contains(&mode.into());
        assert!(
            lists("image/*")
                && lists("audio/webm")
                && lists("application/pdf")
                && !lists("image/png")
        );

        assert_eq!(proxy.get("/agents/a/.well-known/agent.json").await.text, served.text);
        let again = proxy
            .http
            .get(format!("{}{CARD}", proxy.url))
            .header("if-none-match", served.header("etag"));
        assert_eq!(Reply::to(again).await.status, 304);
        proxy.send(&[text("hi")]).await.received();
        assert_eq!(published.fetches(), 1);
    }
}

#[tokio::test]
async fn a_card_is_refreshed_with_no_request_and_kept_while_it_cannot_be_fetched() {
    let (published, url) =
        Published::serve(at_rpc(&["text/plain"]), "/.well-known/agent-card.json").await;
    let proxy = Proxy::start(&format!("[agents.a]\nurl = {url:?}\ncard_ttl = '50ms'")).await;
    let csv = [file("text/csv", b"a,b")];
    assert_eq!(proxy.send(&csv).await.actions(), "transcode");

    published.set(at_rpc(&["text/csv"]));
    let agent = async || proxy.api("agents").await["agents"][0].take();
    until("the new card is known", async || agent().await["input_modes"] == json!(["text/csv"]))
        .await;
    published.set(None);
    until("the failure is known", async || agent().await["card_error"].is_string()).await;
    assert_eq!(proxy.send(&csv).await.actions(), "native");
    assert_eq!(proxy.get(CARD).await.status, 200);
}

#[tokio::test]
async fn an_agent_that_is_down_at_start_stops_no_other_and_serves_once_it_is_up() {
    let (socket, url) = closed_port();
    let other = Agent::text_only().await;
    let proxy =
        Proxy::start(&format!("agents.a.url = {url:?}\nagents.b.url = {:?}", other.url)).await;
    Reply::to(proxy.request("b").json(&message(&[text("hi")]))).await.received();
    proxy
        .send(&[text("hi")])
        .await
        .assert_error(-32603, "agent a is unreachable: Connection refused");
    assert_eq!(proxy.get(CARD).await.status, 502);

    let routes = Router::new().route("/.well-known/agent-card.json", get(Json(card(&[]))));
    let routes = routes.route("/", post(async |Json(call): Json<Value>| Agent::answer(&call)));
    tokio::spawn(axum::serve(socket.listen(16).unwrap(), routes).into_future());
    proxy.send(&[text("hi")]).await.received();
}

#[tokio::test]
async fn an_agent_with_no_card_needs_its_modes_configured() {
    let (_, url) = Published::serve(None, "/elsewhere").await;
    let config = format!("[agents.a]\nurl = '{url}/rpc'\n");
    Proxy::start(&config).await.send(&[text("hi")]).await.assert_error(-32006, "`input_modes`");
    let proxy = Proxy::start(&format!("{config}input_modes = ['text/csv']")).await;
    assert_eq!(proxy.send(&[file("text/csv", b"a")]).await.received(), &[file("text/csv", b"a")]);
}

#[tokio::test]
async fn the_extended_card_leads_to_the_public_url_too() {
    let answer = Json(json!({ "jsonrpc": "2.0", "id": "call-1", "result": at_rpc(&["text"]) }));
    let agent = serve_agent(&[], post(answer)).await;
    let proxy =
        Proxy::start(&format!("public_url = 'https://example.com/a2a/'\n{}", agent.config("")))
            .await;
    let reply = proxy.post(call("GetExtendedAgentCard", json!({}))).await;
    assert_eq!(
        reply.json["result"]["supportedInterfaces"][0]["url"],
        "https://example.com/a2a/agents/a"
    );
    assert!(!reply.text.contains("agent.invalid"));
}

#[tokio::test]
async fn a_card_at_the_origin_counts_only_for_the_agent_that_it_describes() {
    let (_, url) = Published::serve(at_rpc(&["text"]), "/.well-known/agent-card.json").await;
    let proxy =
        Proxy::start(&format!("agents.a.url = '{url}/billing'\nagents.b.url = '{url}/rpc'")).await;
    proxy.send(&[text("hi")]).await.assert_error(-32006, "it is for another path");
    Reply::to(proxy.request("b").json(&message(&[text("hi")]))).await.received();
}

#[tokio::test]
async fn a_card_at_a_custom_path_is_read_whatever_is_null_or_empty_in_it() {
    let card = json!({
        "name": "sparse",
        "description": null,
        "supportedInterfaces": [{ "url": "http://agent.invalid/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0", "tenant": "" }],
        "capabilities": null,
        "defaultInputModes": null,
        "signatures": [],
        "skills": [{ "id": "s", "name": "s", "tags": null, "inputModes": [], "examples": [null] }],
    });
    let (_, url) = Published::serve(Some(card.clone()), "/meta/card").await;
    let proxy =
        Proxy::start(&format!("[agents.a]\nurl = {url:?}\ncard_url = '{url}/meta/card'")).await;
    assert_eq!(proxy.send(&[text("hi")]).await.received(), &[text("hi")]);
    let served = proxy.get(CARD).await;
    assert!(!served.text.contains("null"), "{served:?}");
    assert_eq!(served.json["skills"][0]["tags"], json!([]));
    assert_eq!(proxy.api("agents/a").await["card"], card);
}

#[tokio::test]
async fn behind_tls_every_url_in_the_card_is_the_one_that_the_caller_used() {
    let mut card = at_rpc(&["text"]).unwrap();
    card["additionalInterfaces"] = json!([{ "url": "agent.invalid:50051", "transport": "GRPC" }]);
    let grpc = json!({ "url": "agent.invalid:50051", "protocolBinding": "GRPC", "protocolVersion": "1.0" });
    card["supportedInterfaces"].as_array_mut().unwrap().insert(0, grpc);
    let (_, url) = Published::serve(Some(card), "/.well-known/agent-card.json").await;
    let proxy = Proxy::start(&format!("agents.a.url = {url:?}")).await;
    let request = proxy.http.get(format!("{}{CARD}", proxy.url));
    let served =
        Reply::to(request.header("host", "example.com").header("x-forwarded-proto", "https")).await;
    let (grpc, interfaces) =
        served.json["supportedInterfaces"].as_array().unwrap().split_last().unwrap();
    assert_eq!([&grpc["protocolBinding"], &grpc["url"]], ["GRPC", "https://example.com:443"]);
    assert!(
        interfaces
            .iter()
            .chain([&served.json])
            .all(|it| it["url"] == "https://example.com/agents/a")
    );
    assert!(!served.text.contains("agent.invalid"));
    assert_ne!(served.header("etag"), proxy.get(CARD).await.header("etag"));
    proxy.send(&[text("hi")]).await.received();
}

#[tokio::test]
async fn an_endpoint_overrules_the_path_of_a_gateway_in_the_card() {
    let mut card = card(&["text"]);
    card["supportedInterfaces"][0]["url"] = "https://gateway.invalid/team/desk".into();
    let (_, url) = Published::serve(Some(card), "/.well-known/agent-card.json").await;
    let config = format!("[agents.a]\nurl = {url:?}\n");
    let proxy = Proxy::start(&config).await;
    proxy.send(&[text("hi")]).await.assert_error(-32006, "set its `endpoint`");
    proxy.reconfigure(&format!("{config}endpoint = '{url}/rpc'")).await;
    proxy.send(&[text("hi")]).await.received();
}

#[tokio::test]
async fn a_call_to_an_agent_with_no_card_tries_for_it_once() {
    let (published, url) = Published::serve(None, "/card").await;
    let config = format!("[agents.a]\nurl = '{url}/rpc'\ncard_url = '{url}/card'");
    let proxy = Proxy::start(&config).await;
    proxy.get(CARD).await;
    let before = published.fetches();
    for _ in 0..10 {
        proxy.send(&[text("hi")]).await.assert_error(-32006, "no usable card");
        assert!(proxy.post(call("GetTask", json!({ "id": "t" }))).await.json["result"].is_object());
    }
    // Retries in the background add one every 5 s; two tries a call would make 40.
    assert!(published.fetches() - before < 35);
}

#[tokio::test]
async fn each_client_gets_the_card_in_a_form_that_it_reads() {
    let mut card = at_rpc(&["text"]).unwrap();
    let scheme = json!({ "httpAuthSecurityScheme": { "scheme": "Bearer" } });
    let requirement = |scopes: Value| json!([{ "schemes": { "token": scopes } }]);
    let (listed, bare) = (requirement(json!({ "list": ["read"] })), requirement(json!(["read"])));
    card["securitySchemes"] = json!({ "token": scheme });
    card["capabilities"] = json!({ "extendedAgentCard": true, "stateTransitionHistory": false });
    for written in [&listed, &bare] {
        card["securityRequirements"] = written.clone();
        card["skills"] = json!([{ "id": "s", "securityRequirements": written }]);
        let (_, url) = Published::serve(Some(card.clone()), "/.well-known/agent-card.json").await;
        let proxy = Proxy::start(&format!("agents.a.url = {url:?}")).await;
        let with = async |name: &str, value: &str| {
            Reply::to(proxy.http.get(format!("{}{CARD}", proxy.url)).header(name, value)).await
        };

        let (current, plain) = (with("a2a-version", "1.0").await, proxy.get(CARD).await);
        for older in [
            "url",
            "preferredTransport",
            "protocolVersion",
            "security",
            "authentication",
            "supportsAuthenticatedExtendedCard",
        ] {
            assert!(
                current.json.get(older).is_none() && plain.json.get(older).is_some(),
                "{older}"
            );
        }
        assert_eq!(current.json["capabilities"], json!({ "extendedAgentCard": true }));
        assert_eq!(
            [&current.json["securitySchemes"]["token"], &current.json["securityRequirements"]],
            [&scheme, &listed]
        );
        assert!(current.json["skills"][0].get("security").is_none());
        assert_ne!(current.header("etag"), plain.header("etag"));
        assert_has(plain.header("vary"), "A2A-Version");
        assert_eq!(proxy.get(&format!("{CARD}?A2A-Version=1.0")).await.text, current.text);

        assert_eq!(
            [&plain.json["security"], &plain.json["securityRequirements"]],
            [&json!([{ "token": ["read"] }]), written]
        );
        let go = with("user-agent", "Go-http-client/1.1").await.json;
        assert_eq!(
            [&go["securityRequirements"], &go["skills"][0]["securityRequirements"]],
            [&bare; 2]
        );
    }
}

#[tokio::test]
async fn a_url_with_no_slash_never_leads_to_another_agents_card() {
    let url = Agent::text_only().await.url;
    let proxy =
        Proxy::start(&format!("default = 'a'\nagents.a.url = {url:?}\nagents.b.url = {url:?}"))
            .await;
    proxy
        .get("/agents/.well-known/agent-card.json")
        .await
        .assert_error(-32600, "with a slash at its end");
}

#[tokio::test]
async fn an_agent_that_is_slow_to_wake_is_waited_for_but_holds_up_no_group() {
    let (wake, woken) = tokio::sync::watch::channel(false);
    let sleepy_card = get(async move || {
        woken.clone().wait_for(|it| *it).await.unwrap();
        Json(card(&[]))
    });
    let routes = Router::new().route("/.well-known/agent-card.json", sleepy_card);
    let sleepy =
        serve(routes.route("/", post(async |call: Json<Value>| Agent::answer(&call)))).await;
    let awake = Agent::text_only().await.url;
    let proxy = Proxy::start(&format!(
        "agents.a.url = {sleepy:?}\nagents.b.url = {awake:?}\ngroups.g.agents = ['a', 'b']"
    ))
    .await;
    let mut direct = std::pin::pin!(proxy.post(message(&[text("hi")])));
    // The first waits as long as a group ever does, and the second not at all.
    let group = async {
        for _ in 0..2 {
            let reply = proxy.post_to("g", &message(&[text("hi")])).await;
            assert_eq!(reply.header("modalgate-agent"), "b");
        }
    };
    tokio::select! {
        biased;
        early = &mut direct => panic!("{early:?}"),
        () = group => wake.send(true).unwrap(),
    }
    direct.await.received();
}

#[tokio::test]
async fn the_log_says_once_what_a_card_has_caused_to_become_text() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    for media_type in ["text/csv", "text/csv", "text/markdown"] {
        proxy.transcript(file(media_type, b"a")).await;
    }
    assert_has(&proxy.logged("text/markdown").await.to_string(), "input_modes");
    assert_eq!(proxy.log().iter().filter(|line| line.contains("turned into text")).count(), 2);
}
