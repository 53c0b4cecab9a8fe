//! `POST /feedback`: a metric's value for a request, a conversation, a task or a unit, or a batch of those.

use http::{Method, StatusCode};
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::a2a::call::without_mark;
use crate::a2a::error::excerpt;
use crate::experiment::metric;
use crate::gateway::{Counted, Gateway};
use crate::net::Response;
use crate::proxy::error::{ProxyError, json_response};
use crate::proxy::{auth, request_body};
use crate::store::{Feedback, Id, MAX_FEEDBACK};

const MAX_OBJECT: bytesize::ByteSize = bytesize::ByteSize::kib(64);
const MAX_BODY: bytesize::ByteSize = bytesize::ByteSize::mib(1);
const MAX_BATCH: usize = 1000;

/// How many of a batch share a transaction, which messages in an experiment wait for.
const COMMITTED_TOGETHER: usize = 100;

type Refusal = (StatusCode, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    request_id: Option<Value>,
    context_id: Option<Value>,
    task_id: Option<Value>,
    unit: Option<Value>,
    metric: Value,
    value: Value,
}

pub async fn handle(gateway: &Gateway, request: http::Request<Incoming>) -> Response {
    let refusal =
        |status, error: String| json_response(status, json!({ "error": error }).to_string());
    let snapshot = gateway.snapshot();
    let caller = match auth::authenticate(&snapshot, None, request.headers()).await {
        Ok(_) if request.method() != Method::POST => Err(ProxyError::WrongVerb("POST")),
        caller => caller,
    };
    let response = match caller {
        Ok(caller) => {
            match record(gateway, auth::rated_by(&snapshot, caller.as_deref()), request).await {
                Ok(counted) => json_response(StatusCode::OK, counted.to_string()),
                Err((status, error)) => refusal(status, error),
            }
        }
        Err(error) => {
            let mut response = refusal(error.status(), error.to_string());
            error.explain(&mut response);
            response
        }
    };
    gateway.metrics.feedback(response.status());
    response
}

/// Says in how many experiments the feedback counts, and for how many labels, once it is durable.
async fn record(
    gateway: &Gateway,
    caller: String,
    request: http::Request<Incoming>,
) -> Result<Value, Refusal> {
    let (head, body) = request.into_parts();
    let config = gateway.snapshot().config.clone();
    let json = request_body::read_body(&head.headers, body, MAX_BODY, &config.limits).await;
    let json = json.map_err(|error| match error {
        ProxyError::TooLarge(most) => {
            (error.status(), format!("feedback is larger than the limit of {most}"))
        }
        _ => (error.status(), error.to_string()),
    })?;
    let (json, bad) = (without_mark(json), |problem| (StatusCode::BAD_REQUEST, problem));
    if !json.trim_ascii_start().starts_with(b"[") {
        if json.len() as u64 > MAX_OBJECT.0 {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("feedback is larger than the limit of {MAX_OBJECT}"),
            ));
        }
        return store(gateway, &[parse(&json, &caller).map_err(bad)?]).await?.remove(0);
    }
    let results = store(gateway, &parse_batch(&json, &caller).map_err(bad)?).await?;
    let stored = results.iter().flatten().count();
    let results = results.into_iter().map(|result| {
        let (status, mut body) = result.map_or_else(
            |(status, error)| (status, json!({ "error": error })),
            |it| (StatusCode::OK, it),
        );
        body["status"] = status.as_u16().into();
        body
    });
    Ok(json!({ "stored": stored, "results": Value::from_iter(results) }))
}

/// Gives a result for each, unless the store fails.
async fn store(
    gateway: &Gateway,
    batch: &[(&str, Feedback)],
) -> Result<Vec<Result<Value, Refusal>>, Refusal> {
    // The cause names hosts and files, so it stays in the log.
    let unavailable = |_| {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store is unavailable; send the feedback again later".into(),
        )
    };
    let mut results = Vec::new();
    for batch in batch.chunks(COMMITTED_TOGETHER) {
        let feedback = Vec::from_iter(batch.iter().map(|(_, it)| it.clone()));
        let counted = gateway.give_feedback(&feedback).await.map_err(unavailable)?;
        results
            .extend(batch.iter().zip(counted).map(|((key, it), counted)| result(key, it, counted)));
    }
    Ok(results)
}

fn result(key: &str, feedback: &Feedback, counted: Counted) -> Result<Value, Refusal> {
    match counted {
        Counted { experiments: 0, is_drawn: false, labels: 0, refusal } => Err(match refusal {
            Some(refusal) => (StatusCode::INSUFFICIENT_STORAGE, refusal.to_string()),
            None => {
                let id = excerpt(&feedback.about.1, 80);
                let why = format!(
                    "no request in an experiment, or with a label or a probability, has the {key} {id:?} and fewer than {MAX_FEEDBACK} values"
                );
                (StatusCode::NOT_FOUND, why)
            }
        }),
        Counted { experiments, labels: 0, .. } => Ok(json!({ "experiments": experiments })),
        Counted { experiments, labels, .. } => {
            Ok(json!({ "experiments": experiments, "labels": labels }))
        }
    }
}

/// One that is malformed refuses them all.
fn parse_batch(json: &[u8], caller: &str) -> Result<Vec<(&'static str, Feedback)>, String> {
    let items: Vec<&RawValue> = serde_json::from_slice(json).map_err(malformed)?;
    if !(1..=MAX_BATCH).contains(&items.len()) {
        return Err(format!("feedback must be one JSON object, or an array of 1 to {MAX_BATCH}"));
    }
    let parse = |(index, item): (usize, &RawValue)| {
        parse(item.get().as_bytes(), caller)
            .map_err(|problem| format!("item {index}: {problem}; none was stored"))
    };
    items.into_iter().enumerate().map(parse).collect()
}

fn malformed(error: serde_json::Error) -> String {
    format!("malformed feedback JSON: {}", excerpt(&error.to_string(), 300))
}

fn parse(json: &[u8], caller: &str) -> Result<(&'static str, Feedback), String> {
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err("feedback must be one JSON object".into());
    }
    let body: Body = serde_json::from_slice(json).map_err(malformed)?;
    let ids = [
        ("request_id", Id::Request, body.request_id),
        ("context_id", Id::Context, body.context_id),
        ("task_id", Id::Task, body.task_id),
        ("unit", Id::Unit, body.unit),
    ];
    let mut given = ids.into_iter().filter_map(|(key, kind, id)| Some((key, kind, id?)));
    let (key, about) = match (given.next(), given.next()) {
        (Some((key, kind, Value::String(id))), None) if !id.is_empty() => (key, (kind, id)),
        (Some((key, ..)), None) => {
            return Err(format!("`{key}` must be a string that is not empty"));
        }
        _ => {
            return Err(
                "give exactly one of `request_id`, `context_id`, `task_id` and `unit`".into()
            );
        }
    };
    let metric = body.metric.as_str().ok_or("`metric` must be a string")?;
    metric::check_name(metric)?;
    let value = body
        .value
        .as_f64()
        .or(body.value.as_bool().map(f64::from))
        .filter(|it| metric::is_value(*it));
    let value = value.ok_or("`value` must be true, false or a number from -1e15 to 1e15")?;
    Ok((key, Feedback { about, caller: caller.into(), metric: metric.to_owned(), value }))
}
