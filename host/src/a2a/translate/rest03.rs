//! The REST binding of 0.3, which is only spoken to agents. Its shapes are those of that release's
//! protobuf, and are made from and turned into those of its JSON-RPC binding.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};

use super::direction::{Direction, Result};
use crate::a2a::error as code;
use crate::a2a::json::{Json, Object, TranslateError};
use crate::a2a::payload::Payload;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::rest::Request;
use crate::a2a::task_state::TaskState;

/// Each result's key here, and its `kind` over JSON-RPC.
const RESULTS: [(&str, &str); 5] = [
    ("task", "task"),
    ("message", "message"),
    ("msg", "message"),
    ("statusUpdate", "status-update"),
    ("artifactUpdate", "artifact-update"),
];

pub fn request(method: Method, mut params: Object, to: Protocol) -> Result<Request> {
    let (verb, pattern, keys): (_, _, &[&str]) = match method {
        Method::Send => return Request::routed("POST", "v1/message:send", send(params, to)?),
        Method::Stream => return Request::routed("POST", "v1/message:stream", send(params, to)?),
        Method::Get => ("GET", "v1/tasks/{id}", &["id", "historyLength"]),
        Method::Cancel => ("POST", "v1/tasks/{id}:cancel", &["id"]),
        Method::Subscribe => ("GET", "v1/tasks/{id}:subscribe", &["id"]),
        Method::List => ("GET", "v1/tasks", &[]),
        Method::SetPush => {
            let config = params.take_object("pushNotificationConfig")?.unwrap_or_default();
            let [task, id] = [params.get("taskId"), config.get("id")]
                .map(|it| it.and_then(Json::read::<String>).unwrap_or_default());
            let name = format!("tasks/{task}/pushNotificationConfigs/{id}");
            params.put("parent", format!("tasks/{task}"));
            params.put("configId", id);
            params.put(
                "config",
                Object::of([("name", name.into()), ("pushNotificationConfig", config.into())]),
            );
            (
                "POST",
                "v1/tasks/{taskId}/pushNotificationConfigs",
                &["taskId", "parent", "configId", "config"],
            )
        }
        Method::ListPush => ("GET", "v1/tasks/{id}/pushNotificationConfigs", &["id"]),
        Method::GetPush | Method::DeletePush => {
            // A configuration with no id of its own has its task's.
            let id = params.take("pushNotificationConfigId").or(params.get("id").cloned());
            params.set("configId", id);
            let verb = if method == Method::GetPush { "GET" } else { "DELETE" };
            (verb, "v1/tasks/{id}/pushNotificationConfigs/{configId}", &["id", "configId"])
        }
        Method::ExtendedCard => ("GET", "v1/card", &[]),
        Method::Extension | Method::Notification => {
            return Err(TranslateError::new(method.name(), "has no path"));
        }
    };
    Request::routed(verb, pattern, only(&mut params, keys))
}

/// Unknown fields are left out: agents refuse them, or read one such as `request` as a message that
/// no policy has seen.
fn only(object: &mut Object, keys: &[&str]) -> Object {
    let mut kept = Object::default();
    keys.iter().for_each(|key| kept.set(key, object.take(key)));
    kept
}

fn send(mut params: Object, to: Protocol) -> Result<Object> {
    params.edit("message", |message| {
        Direction { from: Protocol::V03, to }.refuse(message, &["referenceTaskIds"])?;
        message.edit_each("parts", |part| write_part(part, to))?;
        let (parts, role) = (message.take("parts"), message.take_string("role")?);
        *message = only(message, &["messageId", "contextId", "taskId", "metadata", "extensions"]);
        message
            .put("role", if role.as_deref() == Some("agent") { "ROLE_AGENT" } else { "ROLE_USER" });
        message.set("content", parts);
        Ok(())
    })?;
    let mut given = params.take_object("configuration")?.unwrap_or_default();
    let mut configuration = only(&mut given, &["acceptedOutputModes", "historyLength"]);
    // Here an agent waits only if it is told to.
    configuration.put("blocking", given.take_flag("blocking")?.unwrap_or(true));
    configuration.set("pushNotification", given.take("pushNotificationConfig"));
    params.put("configuration", configuration);
    Ok(only(&mut params, &["message", "configuration", "metadata"]))
}

fn write_part(part: &mut Object, to: Protocol) -> Result<()> {
    let (file, data) = (part.take_object("file")?, part.take("data"));
    *part = only(part, &["text", "metadata"]);
    part.set("data", data.map(|data| Object::of([("data", data)])));
    let Some(mut file) = file else { return Ok(()) };
    let mut written = only(&mut file, &["mimeType", "name"]);
    written.set("fileWithUri", file.take("uri"));
    if let Some(bytes) = file.take("bytes") {
        let quoted = payload(bytes)?.to_json();
        written.put(
            "fileWithBytes",
            match to {
                Protocol::Rest03Python => Json::from(STANDARD.encode(&quoted[1..quoted.len() - 1])),
                _ => quoted.into(),
            },
        );
    }
    part.put("file", written);
    Ok(())
}

fn payload(json: Json) -> Result<Payload> {
    Payload::from_json(&json.into_bytes())
        .ok_or_else(|| TranslateError::new("", "has bytes that are not base64"))
}

/// An agent's reply, or one event's data, as a JSON-RPC response with no id. None if it is no A2A.
pub fn response(from: Protocol, status: u16, json: &Bytes) -> Option<Result<Bytes>> {
    let mut reply = if json.is_empty() { Object::default() } else { Object::parse(json).ok()? };
    let is_error = status >= 300 || reply.get("code").is_some() || reply.get("error").is_some();
    let (key, value) = match is_error {
        true => ("error", Ok(error(status, Json::from(json.clone()).read()?)?.into())),
        false => ("result", result(&mut reply, from)),
    };
    Some(value.map(|value| Object::of([(key, value)]).into_bytes()))
}

fn error(status: u16, body: Value) -> Option<Value> {
    let error = body.get("error").filter(|it| it.is_object()).unwrap_or(&body);
    let message = error["message"].as_str()?;
    let by_status = match status {
        400 => code::INVALID_REQUEST,
        404 => code::TASK_NOT_FOUND,
        409 => code::TASK_NOT_CANCELABLE,
        415 => code::CONTENT_TYPE_NOT_SUPPORTED,
        422 => code::INVALID_PARAMS,
        501 => code::UNSUPPORTED_OPERATION,
        502 => code::INVALID_AGENT_RESPONSE,
        _ => code::INTERNAL_ERROR,
    };
    let code = error["code"].as_i64().filter(|code| *code < 0).unwrap_or(by_status.into());
    Some(json!({ "code": code, "message": message, "data": error["data"] }))
}

/// No two methods' results have the same fields.
fn result(reply: &mut Object, from: Protocol) -> Result<Json> {
    if reply.get("id").is_some() && reply.get("status").is_some() {
        *reply = Object::of([("task", std::mem::take(reply).into())]);
    }
    for (key, kind) in RESULTS {
        let Some(mut result) = reply.take_object(key)? else { continue };
        match kind {
            "message" => read_message(&mut result, from),
            _ => read_task(&mut result, from),
        }
        .map_err(|error| error.within(key))?;
        if kind == "status-update" && result.get("final").is_none() {
            result.put("final", false);
        }
        result.put("kind", kind);
        return Ok(result.into());
    }
    reply.edit_each("configs", read_push)?;
    read_push(reply)?;
    let is_empty = reply.first_key().is_none();
    Ok(reply.take("configs").unwrap_or(if is_empty {
        Value::Null.into()
    } else {
        std::mem::take(reply).into()
    }))
}

fn read_push(config: &mut Object) -> Result<()> {
    if config.get("pushNotificationConfig").is_some() {
        let name = config.take_string("name")?.unwrap_or_default();
        config.set("taskId", name.split('/').nth(1));
    }
    Ok(())
}

/// A task, or an update of one.
fn read_task(task: &mut Object, from: Protocol) -> Result<()> {
    task.edit("status", |status| {
        let state = status.take("state").and_then(|it| TaskState::parse(&it.into_bytes()));
        status.put("state", state.unwrap_or(TaskState::Unspecified).older_name());
        status.edit("message", |message| read_message(message, from))
    })?;
    task.edit_each("history", |message| read_message(message, from))?;
    task.edit_each("artifacts", |artifact| read_parts(artifact, "parts", from))?;
    task.edit("artifact", |artifact| read_parts(artifact, "parts", from)).map(drop)
}

fn read_message(message: &mut Object, from: Protocol) -> Result<()> {
    let role = message.take("role").and_then(|it| it.read::<Value>()).unwrap_or_default();
    message.put("role", if role == "ROLE_USER" || role == 1 { "user" } else { "agent" });
    message.put("kind", "message");
    read_parts(message, "content", from)
}

fn read_parts(holder: &mut Object, key: &str, from: Protocol) -> Result<()> {
    holder.edit_each(key, |part| {
        let is_file = part.edit("file", |file| read_file(file, from))?.is_some();
        let data =
            part.take_object("data")?.map(|mut it| it.take("data").unwrap_or(json!({}).into()));
        part.put(
            "kind",
            if is_file {
                "file"
            } else if data.is_some() {
                "data"
            } else {
                "text"
            },
        );
        part.set("data", data);
        Ok(())
    })?;
    let parts = holder.take(key).or_else(|| holder.take("parts"));
    holder.put("parts", parts.unwrap_or(Json::Array(Vec::new())));
    Ok(())
}

fn read_file(file: &mut Object, from: Protocol) -> Result<()> {
    let (uri, mut bytes) = (file.take("fileWithUri"), file.take("fileWithBytes"));
    if let Some(twice) = bytes.take_if(|_| from == Protocol::Rest03Python) {
        bytes =
            Some(String::from_utf8_lossy(&payload(twice)?.read(0, usize::MAX)).into_owned().into());
    }
    file.set("uri", uri);
    file.set("bytes", bytes);
    Ok(())
}
