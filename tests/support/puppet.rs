//! An agent that says whatever the call's `reply` tells it to, and things for it to say.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use futures_util::{StreamExt, stream};

use super::agent::Call;
use super::{Agent, Value, json, message, serve_agent, text};

/// With `hang` in the call, a stream stays open after its events. With `pace`, they are that many
/// milliseconds apart. With `status`, the reply has that one.
pub async fn puppet() -> Agent {
    let calls = Arc::<Mutex<Vec<Call>>>::default();
    let seen = calls.clone();
    let endpoint = post(async move |uri, headers, body: String| {
        let call: Value = body.parse().unwrap();
        seen.lock().unwrap().push(Call { uri, headers, body });
        let Some(reply) = call["params"]["reply"].as_str().map(String::from) else {
            return StatusCode::UNAUTHORIZED.into_response();
        };
        if let Some(status) = call["params"]["status"].as_u64() {
            return (StatusCode::from_u16(status as u16).unwrap(), reply).into_response();
        }
        if !reply.starts_with("data:") {
            return ([("content-type", "application/json")], reply).into_response();
        }
        let rest = stream::pending().take(usize::from(call["params"]["hang"] == true));
        let pace = call["params"]["pace"].as_u64().map(Duration::from_millis);
        let pieces = match pace {
            Some(_) => reply.split_inclusive("\n\n").map(String::from).collect(),
            None => vec![reply],
        };
        let pieces = stream::iter(pieces).then(move |piece| async move {
            if let Some(pace) = pace {
                tokio::time::sleep(pace).await;
            }
            Ok::<_, Infallible>(piece)
        });
        let body = Body::from_stream(pieces.chain(rest));
        ([("content-type", "text/event-stream")], body).into_response()
    });
    Agent { calls, ..serve_agent(&["text/plain"], endpoint).await }
}

pub fn answered(mut call: Value, result: Value) -> Value {
    call["params"]["reply"] = response(result).into();
    call
}

pub fn streaming(mut call: Value, results: &[Value]) -> Value {
    let events = results.iter().map(|result| format!("data: {}\n\n", response(result.clone())));
    call["params"]["reply"] = String::from_iter(events).into();
    call
}

pub fn response(result: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": "call-1", "result": result }).to_string()
}

pub fn hello() -> Value {
    message(&[text("hi")])
}

pub fn saying(parts: &[Value]) -> Value {
    json!({ "messageId": "r", "role": "ROLE_AGENT", "parts": parts })
}

pub fn task(state: &str) -> Value {
    json!({ "id": "t", "contextId": "c", "status": { "state": format!("TASK_STATE_{state}") } })
}

pub fn status(state: &str, words: Option<&str>) -> Value {
    let status = json!({ "state": format!("TASK_STATE_{state}"), "message": words.map(|it| saying(&[text(it)])) });
    json!({ "statusUpdate": { "taskId": "t", "contextId": "c", "status": status } })
}

pub fn chunk(id: &str, parts: &[Value], append: bool, last: bool) -> Value {
    let artifact = json!({ "artifactId": id, "parts": parts });
    json!({ "artifactUpdate": { "taskId": "t", "contextId": "c", "artifact": artifact, "append": append, "lastChunk": last } })
}
