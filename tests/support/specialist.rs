//! Agents whose answers can be read as text, to consult or to evaluate.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::routing::post;

use super::{Agent, Value, json, serve_agent};

/// Answers each call with the `result` or `error` that `answer` makes of it, though it asked for a stream.
pub async fn answering<F: Future<Output = Value> + Send>(
    modes: &[&str],
    answer: impl Fn(Value) -> F + Clone + Send + Sync + 'static,
) -> Agent {
    let endpoint = post(async move |Json(call): Json<Value>| {
        let id = call["id"].clone();
        let mut response = answer(call).await;
        (response["jsonrpc"], response["id"]) = ("2.0".into(), id);
        Json(response)
    });
    serve_agent(modes, endpoint).await
}

/// Answers with the texts that it got, and `native` for each other part. Also gives those answers.
pub async fn repeating(modes: &[&str]) -> (Agent, Arc<Mutex<Vec<String>>>) {
    let heard = Arc::<Mutex<Vec<String>>>::default();
    let noted = heard.clone();
    let agent = answering(modes, move |call| {
        let parts = call["params"]["message"]["parts"].as_array().unwrap().iter();
        let words =
            Vec::from_iter(parts.map(|it| it["text"].as_str().unwrap_or("native"))).join(" ");
        noted.lock().unwrap().push(words.clone());
        async move { saying(&words) }
    });
    (agent.await, heard)
}

pub fn saying(words: &str) -> Value {
    json!({ "result": { "message": { "messageId": "r", "role": "ROLE_AGENT", "parts": [{ "text": words }] } } })
}

/// The tables that make the agent at `url` a specialist, with the transcoder `ask`.
pub fn specialist(url: &str, more: &str) -> String {
    format!(
        "[transcoders.ask]\nkind = 'agent'\nagent = 'expert'\n[agents.expert]\nurl = {url:?}\n{more}\n"
    )
}
