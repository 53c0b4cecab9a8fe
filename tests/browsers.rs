//! Web pages that call from another origin: the agent's own CORS answers, and `[cors]`.

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::browser::Browser;
use crate::support::*;

/// An agent that lets the page at `origin` call it.
async fn agent_open_to(origin: String) -> String {
    let cors = from_fn(move |request: Request, next: Next| {
        let is_listed = request.headers().get("origin").is_some_and(|it| *it == origin);
        let allowed = [
            ("access-control-allow-origin", origin.clone()),
            ("access-control-allow-headers", "*".into()),
        ];
        async move {
            let response = if request.method() == "OPTIONS" {
                Response::default()
            } else {
                next.run(request).await
            };
            (is_listed.then_some(allowed), response).into_response()
        }
    });
    let routes = Router::new().route("/.well-known/agent-card.json", get(Json(card(&[]))));
    serve(routes.route("/", post(async |call: Json<Value>| Agent::answer(&call))).layer(cors)).await
}

async fn page() -> String {
    serve(Router::new().route("/", get(Html("<title>A page</title>")))).await
}

/// What the page could read of the reply, or `blocked`.
async fn fetch(browser: &Browser, url: String, body: Option<Value>) -> String {
    let headers = json!({ "content-type": "application/json", "a2a-version": "1.0", "authorization": "Bearer secret" });
    let options = match body {
        Some(body) => json!({ "method": "POST", "headers": headers, "body": body.to_string() }),
        None => json!({}),
    };
    let read =
        "async (it) => `${it.status} ${it.headers.get('modalgate-actions')} ${await it.text()}`";
    browser
        .evaluate(&format!("fetch({url:?}, {options}).then({read}, () => 'blocked')"))
        .await
        .as_str()
        .unwrap()
        .into()
}

#[tokio::test]
async fn a_page_streams_through_the_proxy_if_the_agent_or_the_table_lets_it() {
    let (origin, stranger) = (page().await, page().await);
    let (open, closed) =
        (agent_open_to(origin.clone()).await, agent_open_to(stranger.clone()).await);
    let agents = format!(
        "agents.open.url = {open:?}\nagents.closed.url = {closed:?}\ngroups.g.agents = ['open']\n"
    );
    let proxy = Proxy::start_with(&agents, &[("token", b"secret")]).await;
    let browser = Browser::open(&origin).await;
    let card = async |name: &str| {
        fetch(&browser, format!("{}/agents/{name}/.well-known/agent-card.json", proxy.url), None)
            .await
    };
    let post = async |path: &str, body: Value| {
        fetch(&browser, format!("{}{path}", proxy.url), Some(body)).await
    };
    let stream = || streamed(message(&[text("hi")]));

    assert_has(&card("open").await, "supportedInterfaces");
    assert_has(&post("/agents/open", stream()).await, "data: ");
    assert_has(&post("/agents/open", message(&[])).await, "the message has no parts");
    assert_eq!(
        [
            card("closed").await,
            post("/agents/closed", stream()).await,
            post("/agents/g", stream()).await
        ],
        ["blocked"; 3]
    );

    proxy.reconfigure(&format!("{agents}agents.open.token.file = 'token'")).await;
    assert_eq!(post("/agents/open", stream()).await, "blocked");

    let tables = |origin: &str| {
        format!("{agents}cors.origins = ['{origin}/']\nauth.tokens.alice.file = 'token'")
    };
    proxy.reconfigure(&tables(&stranger)).await;
    assert_eq!([card("g").await, post("/agents/g", stream()).await], ["blocked"; 2]);
    proxy.reconfigure(&tables(&origin)).await;
    assert_has(&card("g").await, "bearer");
    for route in ["/agents/g", "/agents/closed"] {
        assert_has(&post(route, stream()).await, "200 native data: ");
    }
    assert_has(
        &post("/feedback", json!({ "unit": "u", "metric": "good", "value": 1 })).await,
        "404 null {",
    );
}

#[tokio::test]
async fn a_table_that_cannot_mean_what_it_says_is_refused() {
    for (table, cause) in [
        ("origins = ['app.example.com']", "is not an origin"),
        ("origins = ['https://example.com/app']", "is not an origin"),
        ("origins = ['https://*.example.com']", "is not an origin"),
        ("origins = []", "is empty"),
        ("origins = ['*']\ncredentials = true", "list the origins"),
    ] {
        let config = format!("agents.a.url = 'http://127.0.0.1:1'\n[cors]\n{table}");
        assert_has(&Folder::with(&[("modalgate.toml", &config)]).refusal("check").await, cause);
    }
}
