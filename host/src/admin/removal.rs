//! Forgetting a policy's pushed versions.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::api::{Answer, Problem, unknown_policy};
use super::releases::{RACE, caught_up, event};
use crate::config::unpinned;
use crate::gateway::{Gateway, Snapshot};
use crate::policy::Change;

pub async fn remove(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
) -> Answer<Value> {
    let history = gateway.pushed.catch_up().await?;
    let before = caught_up(&gateway, history.0.len(), |_| true).await?;
    let has_source = before.config.policies.sources.contains_key(&name);
    let versions = history.versions(&name).len();
    let was_pulled = !has_source && gateway.store.pulled(&name).await?.is_some();
    let is_overridden = gateway.pushed.overrides.has(&name);
    let file = before.config.policies.dir.join(format!("{name}.wasm"));
    if versions == 0 && !was_pulled && (!is_overridden || file.exists()) {
        let why = format!("no version of {name} was pushed, so there is none to remove");
        let is_known = before.policies.contains_key(&name);
        return Err(if is_known {
            Problem(StatusCode::CONFLICT, why)
        } else {
            unknown_policy(&name)
        });
    }
    let places = needing(&before, &name).await;
    if !places.is_empty() {
        let why =
            format!("the configuration needs {name} at {}; change that first", places.join(", "));
        return Err(Problem(StatusCode::CONFLICT, why));
    }
    if is_overridden {
        gateway.store.forget_override(&name).await?;
    }
    if !gateway.pushed.record(&history, &event(&name, Change::Remove, None)).await? {
        return Err(Problem(StatusCode::CONFLICT, RACE.into()));
    }
    tracing::info!(policy = name, "policy removed by an operator");
    if was_pulled {
        gateway.store.forget_pulled(&name).await?;
    }
    let after = caught_up(&gateway, history.0.len() + 1, |_| true).await?;
    gateway.store.free_components(&after.history).await?;
    let serving = after.policies.get(&name).and_then(|status| status.serving.as_ref());
    Ok(Json(json!({
        "name": name,
        "versions": versions,
        "digest": serving.map(|policy| policy.digest()),
        "source": serving.map(|policy| policy.origin),
    })))
}

/// The places that use a pushed version, and would have no other that takes their settings.
async fn needing(snapshot: &Snapshot, name: &str) -> Vec<String> {
    let configs = [&snapshot.config].into_iter().chain(&snapshot.pending);
    let uses = Vec::from_iter(configs.flat_map(|config| config.policy_uses()));
    let mut places = Vec::new();
    for at in uses.iter().filter(|at| unpinned(&at.policy).0 == name) {
        let is_pushed = match unpinned(&at.policy).1 {
            Some(pin) => snapshot.history.find(name, pin).is_some(),
            None => !snapshot.history.stack(name).is_empty(),
        };
        let is_spared = match snapshot.policies.get(&at.policy).and_then(|it| it.overrides.as_ref())
        {
            Some(next) => next.validate(&[at]).await.is_ok(),
            None => false,
        };
        if is_pushed && !is_spared && !places.contains(&at.place) {
            places.push(at.place.clone());
        }
    }
    places
}
