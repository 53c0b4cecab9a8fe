//! What policies may ask: configured services, and the embedder.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, Uri};
use axum::response::Redirect;
use axum::routing::{any, get, post};
use axum::{Json, Router};

use crate::support::guests::{UNRULY, with_unruly};
use crate::support::*;

const UNRULY_ROUTES: &str = "policy = 'unruly'\npolicy_timeout = '5s'";

type Seen = Arc<Mutex<Vec<(String, HeaderMap)>>>;

/// It notes every call to a path that it does not know, and answers with that and its `Authorization`.
async fn service() -> (String, Seen) {
    let seen = Seen::default();
    let noted = seen.clone();
    let echo = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let call = format!("{method} {uri} {body}");
        let token = headers.get("authorization").map(|it| it.to_str().unwrap()).unwrap_or_default();
        let reply = format!("{call} {token} {}", token.replace('/', r"\/"));
        noted.lock().unwrap().push((call, headers));
        reply
    };
    let routes = Router::new()
        .route("/v1/moved", get(async || Redirect::temporary("/private")))
        .route("/v1/large", get(async || "x".repeat(2 << 20)))
        .route("/v1/silent", get(std::future::pending::<()>));
    (serve(routes.fallback(any(echo))).await, seen)
}

async fn before_service(url: &str, agents: &str, keys: &str) -> Proxy {
    let more = format!(
        "{UNRULY_ROUTES}\n{agents}\n[services.s]\nurl = '{url}/v1/'\ntoken.file = 'token'\n{keys}"
    );
    let files = [("policies/unruly.wasm", &UNRULY[..]), ("token", b"s3cret/token")];
    Proxy::start_with(&Agent::text_only().await.config(&more), &files).await
}

#[tokio::test]
async fn a_service_is_called_once_with_a_token_that_the_policy_never_sees() {
    let (url, seen) = service().await;
    let proxy = before_service(&url, "", "").await;
    let answers = proxy
        .script(json!([["service", "s", "ask?n=1", "{\"a\":1}"], ["service", "s", "/ask"]]))
        .await;
    assert_eq!(
        answers[0]["Ok"],
        json!([200, r#"POST /v1/ask?n=1 {"a":1} Bearer [secret] Bearer [secret]"#])
    );
    let seen = seen.lock().unwrap().clone();
    assert_eq!((seen.len(), &*seen[1].0), (2, "GET /v1/ask "));
    assert_eq!(seen[0].1["authorization"], "Bearer s3cret/token");
    assert!(
        seen[0].1.contains_key("modalgate-request-id")
            && !seen[0].1.contains_key("modalgate-shadow")
    );
    assert_eq!(proxy.metric(r#"service_duration_seconds_count{service="s",result="ok"}"#).await, 2);
}

#[tokio::test]
async fn nothing_but_a_path_under_the_url_is_reached_and_every_failure_is_told() {
    let ((url, seen), (_socket, closed)) = (service().await, closed_port());
    let others = format!(
        "[services.down]\nurl = {closed:?}\n[services.private]\nurl = {url:?}\npolicies = ['another']\n[services.quick]\nurl = {url:?}\ntimeout = '50ms'"
    );
    let proxy = before_service(&url, "", &others).await;
    for (step, cause) in [
        (json!(["service", "s", "../private"]), "under its URL"),
        (json!(["service", "s", "%2e%2e/private"]), "under its URL"),
        (json!(["service", "s", format!("{url}/private")]), "under its URL"),
        (json!(["service", "s", "ask", "not JSON"]), "a body of JSON"),
        (json!(["service", "s", "large"]), "larger than the limit"),
        (json!(["service", "quick", "v1/silent"]), "no reply within 50ms"),
        (json!(["service", "down", ""]), "unreachable"),
        (json!(["service", "private", ""]), "does not list unruly"),
        (json!(["service", "other", ""]), "no service named"),
    ] {
        assert_has(proxy.script(json!([step])).await[0]["Err"].as_str().unwrap(), cause);
    }
    assert_eq!(proxy.script(json!([["service", "s", "moved"]])).await[0]["Ok"][0], 307);
    assert!(seen.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_shadows_calls_are_marked_and_replies_are_cached_when_that_is_asked_for() {
    let (url, seen) = service().await;
    let shadow = r#"shadow = 'unruly'
        shadow_settings = { do = 'script', with = '[["service", "s", "shadow"]]' }"#;
    let proxy = before_service(&url, shadow, "cache = '1h'").await;
    for (sent, path) in ["one", "one", "two"].into_iter().enumerate() {
        assert_has(
            proxy.script(json!([["service", "s", path]])).await[0]["Ok"][1].as_str().unwrap(),
            path,
        );
        until("the shadow has decided", async || {
            proxy.api("decisions").await["decisions"].as_array().unwrap().len() > sent
        })
        .await;
    }
    let seen = seen.lock().unwrap().clone();
    let calls =
        seen.iter().map(|(call, headers)| (call.trim(), headers.contains_key("modalgate-shadow")));
    let shadow = ("GET /v1/shadow", true);
    assert_eq!(
        Vec::from_iter(calls),
        [("GET /v1/one", false), shadow, shadow, ("GET /v1/two", false), shadow]
    );
}

#[tokio::test]
async fn a_replay_has_a_services_reply_only_under_capture_and_never_calls_it() {
    for (capture, expected) in [(true, [1, 0, 0]), (false, [0, 0, 1])] {
        let (url, seen) = service().await;
        let keys = format!(
            r#"capture = {capture}
            settings = {{ do = 'script', with = '[["service", "s", "ask"]]' }}"#
        );
        let proxy = before_service(&url, &keys, "").await;
        proxy.send(&[text("hi")]).await.received();
        assert_eq!(proxy.replay_counts(&["policies/unruly.wasm"]).await, expected);
        assert_eq!(seen.lock().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn an_openai_embedder_gets_each_candidate_once_and_in_batches() {
    let (requests, texts) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counters = (requests.clone(), texts.clone());
    // A text is a number of degrees, and the items come in reverse.
    let embed = post(async move |Json(call): Json<Value>| {
        let input = call["input"].as_array().unwrap();
        counters.0.fetch_add(1, Ordering::Relaxed);
        counters.1.fetch_add(input.len(), Ordering::Relaxed);
        let angles =
            input.iter().map(|it| it.as_str().unwrap().parse::<f64>().ok().map(f64::to_radians));
        let data = angles.enumerate().rev().filter_map(|(index, it)| {
            Some(json!({ "index": index, "embedding": [3.0 * it?.cos(), 3.0 * it?.sin()] }))
        });
        Json(json!({ "data": Value::from_iter(data) }))
    });
    let url = serve(Router::new().route("/v1/embeddings", embed)).await;
    let embedder =
        format!("{UNRULY_ROUTES}\n[embedder]\nkind = 'openai'\nurl = '{url}/v1'\nmodel = 'm'");
    let proxy = with_unruly(&Agent::text_only().await, &embedder).await;
    let candidates = Vec::from_iter((0..40).map(|it| (it * 6).to_string()));
    for _ in 0..2 {
        let scores = proxy.script(json!([["similarity", "60", candidates]])).await[0]["Ok"].take();
        assert_eq!(
            [0, 10, 25].map(|at| (scores[at].as_f64().unwrap() * 100.0).round()),
            [50.0, 100.0, 0.0]
        );
    }
    assert_eq!([requests, texts].map(|it| it.load(Ordering::Relaxed)), [4, 42]);
    assert_has(
        proxy.script(json!([["similarity", "words", ["0"]]])).await[0]["Err"].as_str().unwrap(),
        "one embedding for each",
    );
}

/// The figures are those of the model in PyTorch, mean-pooled.
#[tokio::test]
async fn the_embedded_model_agrees_with_its_reference() {
    let proxy = with_unruly(&Agent::text_only().await, UNRULY_ROUTES).await;
    let long = "My parcel never came. ".repeat(500);
    let candidates = json!(["I want my money back", "Book a flight to Paris", "", long]);
    let scores = proxy.script(json!([["similarity", "You charged me twice", candidates]])).await[0]
        ["Ok"]
        .take();
    for (at, expected) in [0.3482, 0.0695, 0.2483, 0.1528].into_iter().enumerate() {
        assert!((scores[at].as_f64().unwrap() - expected).abs() < 1e-3, "{scores}");
    }
}

#[tokio::test]
async fn the_embedded_model_lets_semantic_route_by_meaning() {
    let mut config = "[groups.a]\nagents = ['travel', 'billing', 'general']\npolicy = 'semantic'\nsettings = { min_score = 0.25, default = 'general' }\n".to_owned();
    for (name, skill, example) in [
        ("travel", "Trips", "Book a flight to Paris"),
        ("billing", "Refunds", "I want my money back"),
        ("general", "Small talk", "Good morning"),
    ] {
        let mut card = card(&["text/plain"]);
        card["skills"] = json!([{ "id": name, "name": skill, "examples": [example] }]);
        let routes = Router::new().route("/.well-known/agent-card.json", get(Json(card)));
        let url =
            serve(routes.route("/", post(async |Json(call): Json<Value>| Agent::answer(&call))))
                .await;
        config += &format!("[agents.{name}]\nurl = {url:?}\n");
    }
    let proxy = Proxy::start(&config).await;
    let chat = "I hope that you and your family are keeping well. We have had so much rain here that the garden \
        is more of a pond, and the dog refuses to go outside. My sister came over on Sunday with her two boys, \
        and we baked far too many biscuits. Anyway, enough about all of that, I should get to the point. ";
    for (words, member) in [
        ("You charged me twice", "billing"),
        ("Is there a plane for Rome tonight?", "travel"),
        ("Mitochondria synthesise ATP", "general"),
        (&format!("{chat} Is there a plane for Rome tonight?"), "travel"),
        (&format!("{} Is there a plane for Rome tonight? {chat}", chat.repeat(10)), "travel"),
    ] {
        assert_eq!(proxy.send(&[text(words)]).await.header("modalgate-agent"), member);
    }
}

#[tokio::test]
async fn an_embedder_that_is_busy_is_asked_again_and_one_with_a_short_model_gets_less() {
    let lengths = Arc::<Mutex<Vec<usize>>>::default();
    let seen = lengths.clone();
    let embed = post(async move |Json(call): Json<Value>| {
        let mut seen = seen.lock().unwrap();
        seen.push(call["input"][0].as_str().unwrap().len());
        let status = match seen[..] {
            [_] => 429,
            [.., last] if last > 600 => 400,
            _ => 200,
        };
        let reply = Json(json!({ "data": [{ "embedding": [1.0] }] }));
        (axum::http::StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], reply)
    });
    let url = serve(Router::new().route("/embeddings", embed)).await;
    let embedder =
        format!("{UNRULY_ROUTES}\n[embedder]\nkind = 'openai'\nurl = {url:?}\nmodel = 'm'");
    let proxy = with_unruly(&Agent::text_only().await, &embedder).await;
    let scores = proxy.script(json!([["similarity", "x".repeat(9000), ["short"]]])).await;
    assert_eq!(scores[0]["Ok"], json!([1.0]));
    assert_eq!(*lengths.lock().unwrap(), [5, 5, 8192, 1536, 500]);
}

#[tokio::test]
async fn the_embedded_model_is_pooled_as_its_own_files_say() {
    let listed = outcome(modalgate().args(["models", "pull", "embedder"]));
    let hub = listed
        .1
        .split_whitespace()
        .find(|it| it.contains("MiniLM") && it.starts_with('/'))
        .unwrap();
    let folder = Folder::with(&[]);
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        std::os::unix::fs::symlink(format!("{hub}/{file}"), folder.path(file)).unwrap();
    }
    let answer = async |mode: &str| {
        folder.write(
            "1_Pooling/config.json",
            json!({ format!("pooling_mode_{mode}"): true }).to_string(),
        );
        let more = format!("{UNRULY_ROUTES}\n[embedder]\nmodel = {:?}", folder.path(""));
        let proxy = with_unruly(&Agent::text_only().await, &more).await;
        proxy
            .script(json!([["similarity", "You charged me twice", ["I want my money back"]]]))
            .await[0]
            .take()
    };
    // The figures are those of the model in PyTorch.
    for (mode, expected) in [("mean_tokens", 0.3482), ("cls_token", 0.7697)] {
        let answer = answer(mode).await;
        assert!((answer["Ok"][0].as_f64().unwrap() - expected).abs() < 1e-3, "{answer}");
    }
    assert_has(answer("max_tokens").await["Err"].as_str().unwrap(), "pools by max_tokens");
}
