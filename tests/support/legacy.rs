//! A2A 0.1, for which there is no SDK: calls in its shape, and an agent that takes no other.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Value, call, json, serve, sha256};

pub fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn file(media_type: &str, content: &[u8]) -> Value {
    json!({ "type": "file", "file": { "mimeType": media_type, "bytes": STANDARD.encode(content) } })
}

pub fn send(task: &str, parts: &[Value]) -> Value {
    let message = json!({ "role": "user", "parts": parts });
    call("tasks/send", json!({ "id": task, "sessionId": "session-1", "message": message }))
}

pub fn subscribed(mut call: Value) -> Value {
    call["method"] = "tasks/sendSubscribe".into();
    call
}

/// Like the SDK peers, it completes each task with an artifact that describes the parts. The text
/// "later" leaves the task working until it is next read.
pub async fn agent(modes: &[&str]) -> String {
    let card = json!({
        "name": "echo-v01",
        "url": "http://agent.invalid/",
        "version": "1",
        "capabilities": { "streaming": true },
        "defaultInputModes": modes,
        "skills": [],
    });
    let tasks = Arc::<Mutex<HashMap<String, Value>>>::default();
    let endpoint =
        post(async move |Json(call): Json<Value>| answer(&mut tasks.lock().unwrap(), &call));
    serve(Router::new().route("/.well-known/agent.json", get(Json(card))).route("/", endpoint))
        .await
}

fn answer(tasks: &mut HashMap<String, Value>, call: &Value) -> Response {
    let respond =
        |key: &str, value: Value| json!({ "jsonrpc": "2.0", "id": call["id"], key: value });
    let error = |code: i32, message: &str| {
        Json(respond("error", json!({ "code": code, "message": message }))).into_response()
    };
    let (method, params) = (call["method"].as_str().unwrap(), &call["params"]);
    if !["tasks/send", "tasks/sendSubscribe", "tasks/get", "tasks/cancel"].contains(&method) {
        return error(-32601, "Method not found");
    }
    let Some(id) = params["id"].as_str() else { return error(-32602, "No task id") };
    match (method, tasks.get(id)) {
        ("tasks/get", Some(task)) => return Json(respond("result", task.clone())).into_response(),
        ("tasks/cancel", Some(_)) => return error(-32002, "Task cannot be canceled"),
        ("tasks/get" | "tasks/cancel", None) => return error(-32001, "Task not found"),
        _ => {}
    }
    let message = &params["message"];
    let parts: Option<Vec<_>> = message["parts"].as_array().unwrap().iter().map(describe).collect();
    let known = |key: &String| ["role", "parts", "metadata"].contains(&key.as_str());
    if parts.is_none()
        || message["role"] != "user"
        || !message.as_object().unwrap().keys().all(known)
    {
        return error(-32602, "Not a 0.1 message");
    }

    let [working, completed] = ["working", "completed"].map(|state| json!({ "state": state }));
    let artifact = json!({ "index": 0, "parts": [{ "type": "data", "data": { "parts": parts } }] });
    let mut task = json!({ "id": id, "sessionId": params["sessionId"], "status": completed, "artifacts": [artifact] });
    if let Some(earlier) = tasks.get(id) {
        task["artifacts"] =
            earlier["artifacts"].as_array().unwrap().iter().chain([&artifact]).cloned().collect();
    }
    tasks.insert(id.into(), task.clone());
    if method == "tasks/sendSubscribe" {
        let events = [
            json!({ "id": id, "status": working, "final": false }),
            json!({ "id": id, "artifact": artifact }),
            json!({ "id": id, "status": completed, "final": true }),
        ];
        let body = events.map(|event| format!("data: {}\n\n", respond("result", event))).concat();
        return ([("content-type", "text/event-stream")], body).into_response();
    }
    if message["parts"][0]["text"] == "later" {
        task = json!({ "id": id, "sessionId": params["sessionId"], "status": working });
    }
    Json(respond("result", task)).into_response()
}

fn describe(part: &Value) -> Option<Value> {
    Some(match part["type"].as_str()? {
        "text" => json!({ "kind": "text", "text": part["text"].as_str()? }),
        "data" => json!({ "kind": "data", "data": part["data"].as_object()? }),
        "file" => {
            let content = STANDARD.decode(part["file"]["bytes"].as_str()?).ok()?;
            json!({ "kind": "file", "mediaType": part["file"]["mimeType"], "sha256": sha256(&content) })
        }
        _ => return None,
    })
}
