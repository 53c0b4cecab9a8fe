//! Tokens from an OAuth server, for agents, transcoders and models.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::join_all;

use crate::support::*;

#[derive(Default)]
struct State {
    /// Each request's `Authorization` and body.
    asked: Vec<(String, String)>,
    /// The tokens with a lower number are refused.
    valid_from: usize,
    lifetime: Value,
    is_refusing: bool,
}

fn authorization(headers: &HeaderMap) -> String {
    headers.get("authorization").map_or("", |it| it.to_str().unwrap()).to_owned()
}

/// An OAuth server, and an agent and a transcoder that take its tokens.
async fn vendor(lifetime: Value) -> (String, Arc<Mutex<State>>) {
    let state = Arc::new(Mutex::new(State { lifetime, ..State::default() }));
    let (issuer, checker) = (state.clone(), state.clone());
    let issue = async move |headers: HeaderMap, body: String| {
        let mut state = issuer.lock().unwrap();
        state.asked.push((authorization(&headers), body));
        match state.is_refusing {
            true => (
                StatusCode::UNAUTHORIZED,
                Json(
                    json!({ "error": "invalid_client", "error_description": "p@ss word is wrong" }),
                ),
            ),
            false => (
                StatusCode::OK,
                Json(
                    json!({ "access_token": format!("grant-{}", state.asked.len()), "expires_in": state.lifetime }),
                ),
            ),
        }
    };
    let check = move |request: axum::extract::Request, next: axum::middleware::Next| {
        let number = authorization(request.headers())
            .strip_prefix("Bearer grant-")
            .map(|it| it.parse().unwrap());
        let is_valid = number >= Some(checker.lock().unwrap().valid_from);
        async move {
            if is_valid {
                next.run(request).await
            } else {
                StatusCode::UNAUTHORIZED.into_response()
            }
        }
    };
    let routes = Router::new()
        .route("/.well-known/agent-card.json", get(Json(card(&["text/plain"]))))
        .route("/", post(async |call: Json<Value>| Agent::answer(&call)))
        .route("/audio/transcriptions", post(Json(json!({ "text": "Heard." }))))
        .route("/embeddings", post(Json(json!({ "data": [{ "embedding": [1.0] }] }))))
        .layer(axum::middleware::from_fn(check));
    (serve(routes.route("/token", post(issue))).await, state)
}

fn token(url: &str, more: &str) -> String {
    format!(
        "token.oauth = {{ token_url = '{url}/token', client_id = 'gate', client_secret.file = 'secret', scope = 'claims read'{more} }}"
    )
}

async fn start(config: &str) -> Proxy {
    Proxy::start_with(config, &[("secret", b"p@ss word")]).await
}

#[tokio::test]
async fn concurrent_calls_share_a_token_and_a_refused_one_is_replaced_unnoticed() {
    let (url, state) = vendor("3600".into()).await;
    let proxy =
        start(&format!("[agents.a]\nurl = {url:?}\n{}", token(&url, ", params.audience = 'api'")))
            .await;
    for round in 1..=3 {
        for reply in join_all((0..20).map(async |_| proxy.send(&[text("hi")]).await)).await {
            reply.received();
        }
        let mut state = state.lock().unwrap();
        assert_eq!(state.asked.len(), round);
        state.valid_from = round + 1;
    }
    let (authorization, body) = state.lock().unwrap().asked[0].clone();
    let basic =
        base64::Engine::encode(&base64::engine::general_purpose::STANDARD, "gate:p%40ss+word");
    assert_eq!(
        [authorization, body],
        [
            format!("Basic {basic}"),
            "grant_type=client_credentials&audience=api&scope=claims+read".into()
        ]
    );

    // An agent that takes no token at all does not cause a fetch for each message.
    state.lock().unwrap().valid_from = 99;
    for reply in join_all((0..20).map(async |_| proxy.send(&[text("hi")]).await)).await {
        assert_eq!(reply.status, 401);
    }
    assert!(state.lock().unwrap().asked.len() <= 5);
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires_for_a_transcoder_too() {
    let (url, state) = vendor(1.into()).await;
    let transcoder = format!(
        "[transcoders.audio]\nkind = 'openai'\nurl = {url:?}\nmodel = 'm'\n{}",
        token(&url, ", secret_in_body = true")
    );
    let proxy = start(&Agent::text_only().await.config(&transcoder)).await;
    until("there have been three tokens", async || {
        let clip = file("audio/mpeg", uuid::Uuid::new_v4().to_string().as_bytes());
        assert_eq!(proxy.transcript(clip).await, "Heard.");
        state.lock().unwrap().asked.len() >= 3
    })
    .await;
    let (authorization, body) = state.lock().unwrap().asked[0].clone();
    assert!(
        authorization.is_empty() && body.ends_with("&client_id=gate&client_secret=p%40ss+word"),
        "{body}"
    );
}

#[tokio::test]
async fn a_server_that_refuses_the_client_is_asked_ever_less_often_and_no_secret_shows() {
    let (url, state) = vendor(Value::Null).await;
    state.lock().unwrap().is_refusing = true;
    let started = std::time::Instant::now();
    let proxy =
        start(&format!("[agents.a]\nurl = {url:?}\ninput_modes = ['text']\n{}", token(&url, "")))
            .await;
    for _ in 0..30 {
        let reply = proxy.send(&[text("hi")]).await;
        reply.assert_error(
            -32603,
            "its OAuth server answered HTTP 401 Unauthorized (invalid_client)",
        );
        assert_has(&reply.text, "TOKEN_UNAVAILABLE");
    }
    assert!(
        state.lock().unwrap().asked.len() as u32 <= 1 + (started.elapsed().as_secs() + 1).ilog2()
    );

    state.lock().unwrap().is_refusing = false;
    until("it is let in", async || proxy.send(&[text("hi")]).await.json["error"].is_null()).await;
    let shown = proxy.log().concat()
        + &proxy.api("agents").await.to_string()
        + &proxy.api("decisions").await.to_string();
    assert!(!shown.contains("ss word") && !shown.contains("grant-"), "{shown}");
}

#[tokio::test]
async fn a_mistake_in_the_table_is_named() {
    let config = "[agents.a]\nurl = 'http://127.0.0.1:1'\ntoken.oauth = { token_uri = 'http://127.0.0.1:1' }";
    assert_has(
        &Folder::with(&[("modalgate.toml", config)]).refusal("check").await,
        "unknown field `token_uri`",
    );
}
