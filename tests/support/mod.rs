//! What the tests share: a running proxy, agents to put behind it, and things to send.

mod agent;
pub mod browser;
mod callers;
pub mod certificates;
pub mod experiment;
pub mod flawed;
mod folder;
pub mod guests;
pub mod issuer;
pub mod legacy;
pub mod media;
mod project;
mod proxy;
pub mod puppet;
pub mod python;
pub mod registry;
pub mod release;
pub mod specialist;
mod store;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use base64::Engine;
pub use serde_json::{Value, json};

pub use agent::{Agent, Server, card, closed_port, free_port, serve, serve_agent};
pub use callers::{ALICE, BOB};
pub use folder::Folder;
pub use project::Project;
pub use proxy::{Proxy, Reply, binary, modalgate};
pub use store::Store;
pub(crate) use store::on_both_stores;

/// Far beyond anything that a working proxy needs, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a program that must succeed, and gives its standard output.
pub fn run(command: &mut Command) -> Vec<u8> {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/test"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// A program's exit code, standard output and standard error.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [printed, noted] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    (output.status.code().unwrap(), printed, noted)
}

/// `outcome`, off the test's own thread, where its agents are served.
pub async fn outcome_async(mut command: Command) -> (i32, String, String) {
    tokio::task::spawn_blocking(move || outcome(&mut command)).await.unwrap()
}

/// Runs one of the repository's scripts that prints a path.
pub fn script(name: &str, arguments: &[&str]) -> PathBuf {
    let printed = run(Command::new(in_repository("scripts").join(name)).args(arguments));
    String::from_utf8(printed).unwrap().trim().into()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}

pub fn text(text: &str) -> Value {
    json!({ "text": text })
}

pub fn data() -> Value {
    json!({ "data": { "order": 7 } })
}

pub fn file(media_type: &str, content: &[u8]) -> Value {
    json!({ "raw": base64::engine::general_purpose::STANDARD.encode(content), "mediaType": media_type })
}

pub fn call(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": "call-1", "method": method, "params": params })
}

pub fn message(parts: &[Value]) -> Value {
    call(
        "SendMessage",
        json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": parts } }),
    )
}

/// A call whose message has one more field.
pub fn with(mut call: Value, key: &str, value: Value) -> Value {
    call["params"]["message"][key] = value;
    call
}

pub fn streamed(mut call: Value) -> Value {
    call["method"] = "SendStreamingMessage".into();
    call
}

/// Asks the agent not to wait for its task.
pub fn at_once(mut call: Value) -> Value {
    call["params"]["configuration"] = json!({ "returnImmediately": true });
    call
}

/// All the text parts under `value`, in order.
pub fn words(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(words).collect(),
        Value::Object(fields) => match fields.get("text") {
            Some(Value::String(text)) => text.clone(),
            _ => fields.values().map(words).collect(),
        },
        _ => String::new(),
    }
}

#[track_caller]
pub fn assert_has(text: &str, expected: &str) {
    assert!(
        text.to_lowercase().contains(&expected.to_lowercase()),
        "{expected:?} is not in {text:?}"
    );
}
