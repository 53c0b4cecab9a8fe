//! Messages to send, and what replies say, in the shapes of 1.0.

use anyhow::{Result, bail};
use base64::Engine;
use serde_json::{Value, json};

use crate::a2a::media;

pub fn message(parts: Vec<Value>) -> Value {
    json!({ "messageId": uuid::Uuid::new_v4().to_string(), "role": "ROLE_USER", "parts": parts })
}

/// A file's part, typed by its first bytes, else by its name.
pub fn file_part(name: &str, content: &[u8]) -> Value {
    let media_type =
        media::classify(None, Some(name), &content[..content.len().min(media::HEAD_BYTES)]);
    let raw = base64::engine::general_purpose::STANDARD.encode(content);
    json!({ "raw": raw, "mediaType": media_type.ok(), "filename": name })
}

/// Turns a JSON-RPC error into ours.
pub fn check(response: &Value) -> Result<()> {
    match &response["error"] {
        Value::Null => Ok(()),
        error => match error["message"].as_str() {
            Some(message) => bail!("{message} (code {})", error["code"]),
            None => bail!("{error}"),
        },
    }
}

/// What the agent says in a result, a string for each part.
pub fn texts(result: &Value) -> Vec<String> {
    let artifacts = result["task"]["artifacts"].as_array().into_iter().flatten();
    let others = [
        &result["artifactUpdate"]["artifact"],
        &result["message"],
        &result["task"]["status"]["message"],
        &result["statusUpdate"]["status"]["message"],
    ];
    let parts = artifacts.chain(others).filter_map(|holder| holder["parts"].as_array()).flatten();
    let text =
        |part: &Value| match (part["text"].as_str().or(part["url"].as_str()), part.get("data")) {
            (Some(text), _) => text.to_owned(),
            (None, Some(data)) => format!("{data:#}"),
            (None, None) => {
                let [name, media_type] =
                    ["filename", "mediaType"].map(|key| part[key].as_str().unwrap_or("?"));
                format!("[the file {name} ({media_type}); --json prints its content]")
            }
        };
    parts.map(text).collect()
}
