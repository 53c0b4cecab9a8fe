//! Real components to load.

use std::sync::LazyLock;

use super::{Agent, Proxy, Value, in_repository, json, message, sha256, with};

/// Built from `tests/guests/unruly` by `scripts/build-policies`.
pub static UNRULY: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::fs::read(in_repository("tests/guests/unruly.wasm")).unwrap());

pub fn bundled(name: &str) -> Vec<u8> {
    std::fs::read(in_repository(&format!("policies/dist/{name}.wasm"))).unwrap()
}

/// The same policy with another digest: a custom section named `v` holds the number.
pub fn version(name: &str, number: u32) -> Vec<u8> {
    [&bundled(name)[..], &[0, 6, 1, b'v'], &number.to_le_bytes()].concat()
}

/// As the `Modalgate-Policy` header gives it.
pub fn label(name: &str, component: &[u8]) -> String {
    format!("{name}@{}", &sha256(component)[..12])
}

/// A proxy with the unruly guest in its folder.
pub async fn with_unruly(agent: &Agent, more: &str) -> Proxy {
    Proxy::start_with(&agent.config(more), &[("policies/unruly.wasm", &UNRULY)]).await
}

/// A message that tells the unruly guest what to do.
pub fn order(what: &str, argument: Option<&str>, parts: &[Value]) -> Value {
    with(message(parts), "metadata", json!({ "do": what, "with": argument }))
}
