//! Refuses what an operation would otherwise ignore, since `stop?arm=b` must not stop every arm.
//!
//! The OpenAPI description says what each one takes.

use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{MatchedPath, Request};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use bytesize::ByteSize;
use serde_json::Value;

use super::api::{Problem, read_body};
use crate::a2a::error::excerpt;

pub const OPENAPI: &str = include_str!("openapi.json");

static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| OPENAPI.parse().expect("it is JSON"));

const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn check(
    path: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let verb = if request.method() == Method::HEAD { "GET" } else { request.method().as_str() };
    let item = &DESCRIPTION["paths"][path.as_str()];
    let operation = &item[verb.to_lowercase()];
    if operation.is_null() {
        return Ok(next.run(request).await);
    }
    let known = query_parameters([item, operation]);
    let takes = match &known[..] {
        [] => "it takes no parameters".into(),
        known => format!("it takes these in its query: {}", known.join(", ")),
    };
    let refusal = |what: String| Problem(StatusCode::BAD_REQUEST, format!("{what}; {takes}"));

    let mut given =
        url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    if let Some((key, _)) = given.find(|(key, _)| !known.contains(&&**key)) {
        return Err(refusal(format!("this route has no parameter {:?}", excerpt(&key, 80))));
    }
    if operation["requestBody"].is_null() {
        let body = std::mem::replace(request.body_mut(), Body::empty());
        let body = read_body(body, ByteSize::kib(1), BODY_TIMEOUT).await;
        // Some clients post an empty object when they have nothing to say.
        if !body.is_ok_and(|it| matches!(it.trim_ascii(), b"" | b"{}")) {
            return Err(refusal("this route takes no body".into()));
        }
    }
    Ok(next.run(request).await)
}

fn query_parameters(holders: [&'static Value; 2]) -> Vec<&'static str> {
    let listed = holders.into_iter().filter_map(|it| it["parameters"].as_array()).flatten();
    let resolved = listed.filter_map(|parameter| match parameter["$ref"].as_str() {
        Some(reference) => DESCRIPTION.pointer(reference.trim_start_matches('#')),
        None => Some(parameter),
    });
    resolved.filter(|it| it["in"] == "query").filter_map(|it| it["name"].as_str()).collect()
}
