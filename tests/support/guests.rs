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

/// A message for which the unruly guest takes these steps, and puts their answers in place of its first part.
pub fn script(steps: Value, parts: &[Value]) -> Value {
    order("script", Some(&steps.to_string()), parts)
}

impl Proxy {
    /// The answers to the steps, where the unruly guest routes agent `a`.
    pub async fn script(&self, steps: Value) -> Value {
        let reply = self.post(script(steps, &[super::text("hi")])).await;
        reply.received()[0]["text"].as_str().unwrap().parse().unwrap()
    }
}
