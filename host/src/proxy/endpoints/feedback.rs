//! `POST /feedback`: a metric's value for a request, a conversation, a task or a unit.

use http::{Method, StatusCode};
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::a2a::call::without_mark;
use crate::a2a::error::excerpt;
use crate::experiment::metric;
use crate::gateway::Gateway;
use crate::net::Response;
use crate::proxy::error::{ProxyError, json_response};
use crate::proxy::{auth, inbound};
use crate::store::{Feedback, Id, Write};

const MAX_BODY: bytesize::ByteSize = bytesize::ByteSize::kib(64);

/// Squares of larger values would drown every other unit's, and in the end overflow.
const MAX_VALUE: f64 = 1e15;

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
    let caller = match auth::authenticate(&gateway.snapshot(), None, request.headers()).await {
        Ok(_) if request.method() != Method::POST => Err(ProxyError::WrongVerb("POST")),
        caller => caller,
    };
    let response = match caller {
        Ok(caller) => match record(gateway, auth::caller_key(caller.as_deref()), request).await {
            Ok(counted) => json_response(StatusCode::OK, counted.to_string()),
            Err((status, error)) => refusal(status, error),
        },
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
) -> Result<Value, (StatusCode, String)> {
    let (head, body) = request.into_parts();
    let config = gateway.snapshot().config.clone();
    let json = inbound::read_body(&head.headers, body, MAX_BODY, &config.limits).await;
    let json = json.map_err(|error| match error {
        ProxyError::TooLarge(most) => {
            (error.status(), format!("feedback is larger than the limit of {most}"))
        }
        _ => (error.status(), error.to_string()),
    })?;
    let (key, feedback) =
        parse(&without_mark(json), caller).map_err(|problem| (StatusCode::BAD_REQUEST, problem))?;
    let id = excerpt(&feedback.about.1, 80);
    // The cause names hosts and files, so it stays in the log.
    let unavailable = |_| {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store is unavailable; send the feedback again later".into(),
        )
    };
    let Gateway { store, state, .. } = gateway;
    let written = store.committer.commit(Write::Feedback(feedback.clone()));
    let (experiments, labels) =
        tokio::try_join!(written, store.database.labels_for(&feedback)).map_err(unavailable)?;
    let observed = labels.iter().map(|it| {
        state.local.scope(&it.scope).observe(
            it.subject,
            &it.label,
            &feedback.metric,
            feedback.value,
        )
    });
    let (kept, refused): (Vec<_>, Vec<_>) = observed.partition(Result::is_ok);
    match (experiments, kept.len(), refused.first()) {
        (0, 0, Some(Err(refusal))) => Err((StatusCode::INSUFFICIENT_STORAGE, refusal.to_string())),
        (0, 0, _) => Err((
            StatusCode::NOT_FOUND,
            format!("no request in an experiment, or with a label, has the {key} {id:?}"),
        )),
        (_, 0, _) => Ok(json!({ "experiments": experiments })),
        (_, labels, _) => {
            state.sync().await.map_err(unavailable)?;
            Ok(json!({ "experiments": experiments, "labels": labels }))
        }
    }
}

fn parse(json: &[u8], caller: String) -> Result<(&'static str, Feedback), String> {
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err("feedback must be one JSON object".into());
    }
    let body: Body = serde_json::from_slice(json).map_err(|error| {
        format!("malformed feedback JSON: {}", excerpt(&error.to_string(), 300))
    })?;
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
        .filter(|it| it.abs() <= MAX_VALUE);
    let value = value.ok_or("`value` must be true, false or a number from -1e15 to 1e15")?;
    Ok((key, Feedback { about, caller, metric: metric.to_owned(), value }))
}
