//! HTTP as real servers and clients speak it: redirects, other streams, idle connections, HTTP/2 and forward proxies.

use std::sync::{Arc, Mutex, Weak};

use axum::extract::ConnectInfo;
use axum::extract::connect_info::Connected;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::serve::IncomingStream;
use axum::{Json, Router};
use futures_util::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

fn echo() -> axum::routing::MethodRouter {
    post(async |call: Json<Value>| Agent::answer(&call))
}

#[tokio::test]
async fn a_redirect_is_followed_within_the_origin_if_it_keeps_the_verb() {
    let routes = Router::new()
        .route("/a2a", post(async |_body: String| Redirect::temporary("/moved")))
        .route("/moved", post(async |_body: String| Redirect::permanent("a2a/")))
        .route("/a2a/", echo())
        .route("/card", get((StatusCode::FOUND, [("location", "/card/")])))
        .route("/card/", get(Json(card(&[]))))
        .route("/see-other", post(Redirect::to("/a2a/")))
        .route("/loop", post(Redirect::temporary("/loop")));
    let url = serve(routes).await;
    let start = async |path: &str| {
        Proxy::start(&format!("[agents.a]\nurl = '{url}{path}'\ncard_url = '{url}/card'")).await
    };
    let large = [text(&"a".repeat(1 << 20))];
    assert_eq!(start("/a2a").await.send(&large).await.received(), &large);
    for (path, status) in [("/see-other", "HTTP 303"), ("/loop", "HTTP 307")] {
        start(path).await.send(&[text("hi")]).await.assert_error(-32006, status);
    }
}

fn update(words: &str) -> Value {
    let status = json!({ "state": "TASK_STATE_COMPLETED", "message": { "role": "ROLE_AGENT", "parts": [text(words)] } });
    json!({ "jsonrpc": "2.0", "id": "call-1", "result": { "statusUpdate": { "taskId": "t", "contextId": "c", "status": status } } })
}

fn older_stream() -> Value {
    let message = json!({ "kind": "message", "role": "user", "messageId": "m", "parts": [{ "kind": "text", "text": "hi" }] });
    call("message/stream", json!({ "message": message }))
}

#[tokio::test]
async fn a_stream_of_lines_stays_one_unless_it_is_translated_and_passes_its_guards() {
    let lines = format!("\u{feff}{}\r\n\n{}", update("Call +44 20 7946 0958."), update("Bye."));
    let agent = serve_agent(&[], post(([("content-type", "application/x-ndjson")], lines))).await;
    for (more, is_masked) in
        [("", false), ("guards = [{ policy = 'redact', on = ['reply'] }]", true)]
    {
        let proxy = Proxy::before(&agent, more).await;
        let reply = proxy.post(streamed(message(&[text("hi")]))).await;
        assert_eq!(reply.header("content-type"), "application/x-ndjson");
        let read = Vec::from_iter(reply.text.lines().map(|line| line.parse::<Value>().unwrap()));
        assert_eq!((read.len(), !reply.text.contains("7946")), (2, is_masked), "{}", reply.text);
        assert_eq!(
            proxy.post_to("a", &older_stream()).await.events()[0]["result"]["kind"],
            "status-update"
        );
    }
}

#[tokio::test]
async fn a_byte_order_mark_hides_no_reply_event_or_card() {
    let marked = |body: String| format!("\u{feff}{body}");
    let endpoint = post(async move |call: Json<Value>| match call["method"] == "SendMessage" {
        true => marked(update("hello").to_string()).into_response(),
        false => (
            [("content-type", "text/event-stream")],
            marked(format!("data: {}\n\n", update("hello"))),
        )
            .into_response(),
    });
    let routes =
        Router::new().route("/.well-known/agent-card.json", get(marked(card(&[]).to_string())));
    let proxy =
        Proxy::start(&format!("agents.a.url = {:?}", serve(routes.route("/", endpoint)).await))
            .await;
    assert_eq!(proxy.send(&[text("hi")]).await.json, update("hello"));
    assert_eq!(proxy.post(streamed(message(&[text("hi")]))).await.events(), [update("hello")]);
    assert_eq!(words(&proxy.post_to("a", &older_stream()).await.events()[0]), "hello");
}

/// A server holds it for as long as the connection is open.
#[derive(Clone)]
struct Connection(Arc<()>);

impl Connected<IncomingStream<'_, TcpListener>> for Connection {
    fn connect_info(_: IncomingStream<'_, TcpListener>) -> Self {
        Self(Arc::default())
    }
}

#[tokio::test]
async fn idle_connections_are_closed_by_the_proxy_so_that_no_server_has_to() {
    let used = Arc::<Mutex<Vec<Weak<()>>>>::default();
    let noted = used.clone();
    let endpoint = post(async move |peer: ConnectInfo<Connection>, uri: Uri, body: String| {
        noted.lock().unwrap().push(Arc::downgrade(&peer.0.0));
        if uri.path() == "/" {
            Agent::answer(&body.parse().unwrap())
        } else {
            r#"{"text":"hi"}"#.into_response()
        }
    });
    let routes =
        Router::new().route("/", endpoint.clone()).route("/audio/transcriptions", endpoint);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, routes.into_make_service_with_connect_info::<Connection>())
            .into_future(),
    );
    let proxy = Proxy::start(&format!(
        "agents.a = {{ url = {url:?}, input_modes = ['text'], transcoders.audio = 'remote' }}\n\
         transcoders.remote = {{ kind = 'openai', url = {url:?}, model = 'm' }}"
    ))
    .await;
    proxy.transcript(file("audio/mpeg", b"one")).await;
    assert_eq!(used.lock().unwrap().len(), 2);
    until("both are closed", async || used.lock().unwrap().iter().all(|it| it.strong_count() == 0))
        .await;
    proxy.transcript(file("audio/mpeg", b"two")).await;
    assert_eq!(used.lock().unwrap().len(), 4);
}

fn http2() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().http2_prior_knowledge()
}

#[tokio::test]
async fn http2_carries_calls_streams_and_cards_in_clear_text() {
    let agent = Agent::text_only().await;
    let mut proxy = Proxy::before(&agent, "").await;
    proxy
        .post_with(message(&[text("hi")]), &[("user-agent", "mine/1"), ("via", "1.1 edge")])
        .await
        .received();
    proxy.http = http2().build().unwrap();
    let request = proxy.request("a").header("cookie", "a=1").header("cookie", "b=2");
    Reply::to(request.json(&message(&[text("hi")]))).await.received();
    let [first, second] = &agent.calls()[..] else { panic!() };
    assert_eq!(Vec::from_iter(first.headers.get_all("via")), ["1.1 edge", "1.1 modalgate"]);
    assert_eq!(
        [&first.headers["user-agent"], &second.headers["via"], &second.headers["cookie"]],
        ["mine/1", "2 modalgate", "a=1; b=2"]
    );
    assert!(second.headers["user-agent"].as_bytes().starts_with(b"modalgate/"));

    let large = [text(&"a".repeat(3 << 20))];
    for reply in join_all([(); 4].map(|()| proxy.send(&large))).await {
        assert_eq!(reply.received(), &large);
    }
    assert_eq!(proxy.post(streamed(message(&[text("hi")]))).await.events().len(), 1);
    assert_eq!(
        proxy.get("/agents/a/.well-known/agent-card.json").await.json["url"],
        format!("{}/agents/a", proxy.url)
    );
    proxy.signal("TERM");
    until("it has stopped", async || proxy.process.try_wait().unwrap().is_some()).await;
    assert!(!proxy.log().concat().contains("still open"));
}

#[tokio::test]
async fn http2_streams_count_as_connections() {
    let agent = serve_agent(&[], post(std::future::pending::<()>)).await;
    let mut proxy = Proxy::before(&agent, "[limits]\nconnections = 4").await;
    proxy.http = http2().build().unwrap();
    let calls = [(); 6].map(|()| Box::pin(proxy.post(message(&[text("hi")]))));
    futures_util::future::select_all(calls).await.0.assert_overloaded("limits.connections");
}

#[tokio::test]
async fn an_http2_stream_that_is_not_read_is_reset() {
    let agent = Agent::text_only().await;
    let mut proxy = Proxy::before(&agent, "[limits]\nwrite_timeout = '300ms'").await;
    let ordinary = std::mem::replace(
        &mut proxy.http,
        http2().http2_initial_stream_window_size(1024).build().unwrap(),
    );
    let unread =
        proxy.request("a").json(&message(&[text(&"a".repeat(4 << 20))])).send().await.unwrap();
    let _connection = std::mem::replace(&mut proxy.http, ordinary);
    until("its reply is let go", async || proxy.metric("buffered_bytes").await == 0).await;
    assert!(unread.bytes().await.is_err());
}

#[tokio::test]
async fn a_forward_proxy_takes_every_call_but_those_to_loopback() {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let noted = seen.clone();
    let forward =
        serve(Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: String| {
            noted.lock().unwrap().push(format!("{uri} {:?}", headers["proxy-authorization"]));
            body.parse().map_or(Json(card(&[])).into_response(), |call| Agent::answer(&call))
        }))
        .await;
    let remote = serve(Router::new().fallback(async || r#"{"text":"heard"}"#)).await;
    let config = Agent::text_only().await.config(&format!(
        "transcoders.audio = 'remote'\n[agents.far]\nurl = 'http://agent.invalid'\n\
         [transcoders.remote]\nkind = 'openai'\nurl = {remote:?}\nmodel = 'm'"
    ));
    let forward = forward.replace("//", "//user:pass@");
    let proxy = Proxy::start_in(&[("HTTP_PROXY", &forward), ("NO_PROXY", "")], &config).await;
    assert_eq!(proxy.transcript(file("audio/mpeg", b"a")).await, "heard");
    Reply::to(proxy.request("far").json(&message(&[text("hi")]))).await.received();
    let paths = [".well-known/agent-card.json", ""]
        .map(|path| format!(r#"http://agent.invalid/{path} "Basic dXNlcjpwYXNz""#));
    assert_eq!(*seen.lock().unwrap(), paths);

    let config = Agent::text_only().await.config("");
    Proxy::start_in(&[("HTTP_PROXY", &forward), ("NO_PROXY", "*")], &config)
        .await
        .send(&[text("hi")])
        .await
        .received();
    assert_eq!(seen.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn tls_goes_through_a_forward_proxys_tunnel() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let forward = format!("http://{}", listener.local_addr().unwrap());
    let _proxy = Proxy::start_in(
        &[("HTTPS_PROXY", &forward), ("NO_PROXY", "")],
        "agents.a.url = 'https://agent.invalid'",
    )
    .await;
    let mut tunnel: BufReader<TcpStream> = BufReader::new(listener.accept().await.unwrap().0);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(tunnel.read_line(&mut head).await.unwrap() > 0);
    }
    assert!(head.starts_with("CONNECT agent.invalid:443 "), "{head}");
    tunnel.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    assert_eq!(tunnel.fill_buf().await.unwrap()[0], 22, "a TLS handshake begins");
}
