//! The policies and agents that are serving.

use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::Problem;
use crate::policy::PolicyStatus;
use crate::proxy::{Gateway, Route};

pub async fn policies(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    let snapshot = gateway.snapshot();
    let policies = snapshot.policies.iter().map(|(name, status)| describe_policy(name, status));
    Json(json!({ "policies": policies.collect::<Value>(), "config_error": snapshot.config_error }))
}

pub async fn policy(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    match gateway.snapshot().policies.get(&name) {
        Some(status) => Ok(Json(describe_policy(&name, status))),
        None => Err(Problem(StatusCode::NOT_FOUND, format!("there is no policy named {name:?}"))),
    }
}

pub async fn agents(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    Json(
        json!({ "agents": gateway.snapshot().routes.values().map(|it| describe_agent(it)).collect::<Value>() }),
    )
}

fn describe_policy(name: &str, status: &PolicyStatus) -> Value {
    let serving = status.serving.as_ref();
    json!({
        "name": name,
        "digest": serving.map(|policy| policy.digest()),
        "sha256": serving.map(|policy| &policy.sha256),
        "source": serving.map(|policy| if policy.bundled { "bundled" } else { "folder" }),
        "loaded_at": serving.map(|policy| timestamp(policy.loaded_at)),
        "used_by": status.used_by,
        "compiling": status.compiling,
        "error": status.error,
    })
}

fn describe_agent(Route { agent, routing, shadow, trial }: &Route) -> Value {
    let known = agent.known();
    // A query may hold a key.
    let mut endpoint = known.endpoint.clone();
    endpoint.set_query(None);
    json!({
        "name": agent.name,
        "url": endpoint,
        "policy": routing.policy.version.label,
        "fallback": routing.fallback.as_ref().map(|fallback| &fallback.version.label),
        "shadow": shadow.as_ref().map(|shadow| &shadow.version.label),
        "experiment": trial.as_ref().map(|trial| &trial.design.name),
        "input_modes": known.card.as_ref().map(|card| &card.input_modes),
        "output_modes": known.card.as_ref().map(|card| &card.output_modes),
        "card": known.card.as_ref().and_then(|card| card.original()),
        "card_fetched_at": known.fetched_at.map(timestamp),
        "card_error": known.problem.as_ref().map(|problem| format!("the agent {problem}")),
    })
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}
