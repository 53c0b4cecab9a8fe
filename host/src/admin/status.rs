//! The policies, agents and groups that are serving.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::{Path, State};
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::access::Access;
use super::api::{Problem, unknown_policy, unknown_route};
use super::checks::Checks;
use crate::gateway::{Gateway, Route, Snapshot};
use crate::policy::{Health, Origin, Policy};
use crate::upstream::Agent;

/// Those that serve or should, and those that have only been staged.
fn policy_names(snapshot: &Snapshot) -> BTreeSet<&String> {
    snapshot.policies.keys().chain(snapshot.history.names()).collect()
}

pub async fn policies(
    State(gateway): State<Arc<Gateway>>,
    Extension(access): Extension<Access>,
) -> Json<Value> {
    let snapshot = gateway.snapshot();
    let policies =
        policy_names(&snapshot).into_iter().map(|name| describe_policy(name, &snapshot, access));
    Json(json!({ "policies": policies.collect::<Value>(), "config_error": snapshot.config_error }))
}

pub async fn policy(
    State(gateway): State<Arc<Gateway>>,
    Extension(access): Extension<Access>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    let snapshot = gateway.snapshot();
    match policy_names(&snapshot).contains(&name) {
        true => Ok(Json(describe_policy(&name, &snapshot, access))),
        false => Err(unknown_policy(&name)),
    }
}

pub async fn agents(
    State(gateway): State<Arc<Gateway>>,
    Extension(checks): Extension<Arc<Checks>>,
) -> Json<Value> {
    checks.of_agents(&gateway).await;
    let snapshot = gateway.snapshot();
    let routes = |groups: bool| {
        snapshot
            .routes
            .values()
            .filter(|it| it.group.is_some() == groups)
            .map(|it| describe_route(it))
            .collect::<Value>()
    };
    Json(json!({ "agents": routes(false), "groups": routes(true) }))
}

pub async fn agent(
    State(gateway): State<Arc<Gateway>>,
    Extension(checks): Extension<Arc<Checks>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    let route = gateway.snapshot().routes.get(&name).cloned();
    let route = route.ok_or_else(|| unknown_route(&name))?;
    tokio::join!(route.members[0].discover(), checks.of_agents(&gateway));
    Ok(Json(describe_route(&route)))
}

fn describe_policy(name: &str, snapshot: &Snapshot, access: Access) -> Value {
    let status = snapshot.policies.get(name).cloned().unwrap_or_default();
    let history = snapshot.history.of(name).rev().map(|event| {
        let at = SystemTime::UNIX_EPOCH + Duration::from_millis(event.at_ms.unsigned_abs());
        let digest = event.sha256.as_ref().and_then(|sha256| sha256.get(..12));
        json!({ "change": event.change, "digest": digest, "sha256": event.sha256, "at": timestamp(at) })
    });
    let serving = status.serving.as_deref();
    let unpushed =
        status.overrides.as_ref().map(|it| json!({ "source": it.origin, "digest": it.digest() }));
    let rollback_to = match snapshot.history.stack(name)[..] {
        [.., earlier, _] => Some(json!({ "source": Origin::Pushed, "digest": earlier[..12] })),
        [_] => unpushed.clone(),
        [] => None,
    };
    let failure = serving.and_then(|Policy { failures, .. }| {
        let failed = failures.recent()?;
        let cause = failed.crash.filter(|_| access != Access::Read).unwrap_or(failed.cause);
        Some(json!({ "ongoing": failures.is_failing(), "count": failed.count, "at": timestamp(failed.at), "cause": cause }))
    });
    let uses = snapshot.config.policy_uses().into_iter().filter(|at| at.policy == name);
    json!({
        "name": name,
        "digest": serving.map(|policy| policy.digest()),
        "sha256": serving.map(|policy| &policy.sha256),
        "source": serving.map(|policy| policy.origin),
        "interface": serving.map(|policy| &policy.interface.version),
        "overrides": unpushed,
        "overrides_error": status.overrides_error,
        "rollback_to": rollback_to,
        "failure": failure,
        "unconfirmed": status.is_unconfirmed,
        "scopes": BTreeSet::from_iter(uses.map(|at| at.scope)),
        "loaded_at": serving.map(|policy| timestamp(policy.loaded_at)),
        "registry": snapshot.config.policies.sources.get(name).map(|reference| {
            json!({ "reference": reference.to_string(), "error": status.registry_error })
        }),
        "used_by": status.used_by,
        "compiling": status.compiling,
        "error": status.error,
        "history": history.collect::<Value>(),
    })
}

fn describe_route(
    Route { name, members, group, policies, shadow, guards, experiment, .. }: &Route,
) -> Value {
    let routed = json!({
        "name": name,
        "policy": policies.policy.version.label,
        "fallback": policies.fallback.as_ref().map(|fallback| &fallback.version.label),
        "shadow": shadow.as_ref().map(|shadow| &shadow.version.label),
        "guards": Value::from_iter(guards.iter().map(|guard| {
            json!({ "policy": guard.policy.version.label, "stage": guard.policy.at.stage, "place": guard.policy.at.place, "enforced": guard.config.enforce })
        })),
        "experiment": experiment.as_ref().map(|experiment| &experiment.design.name),
    });
    let own = group
        .as_ref()
        .map_or_else(|| describe_agent(&members[0]), |it| json!({ "agents": it.agents }));
    [routed, own]
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(key, it)| (key, it.clone()))
        .collect()
}

fn describe_agent(agent: &Agent) -> Value {
    let known = agent.card_state();
    let Health { messages, errors, median_ms, p95_ms, open } = agent.stats.health();
    let url = known.endpoints.first().map_or(&*agent.config.url, |endpoint| &endpoint.url);
    let (state, cause) = agent.condition();
    let card = known.card.as_ref().filter(|card| card.original().is_some());
    json!({
        // A query may hold a key.
        "url": url[..url::Position::AfterPath],
        "protocols": known.endpoints.iter().map(|it| it.protocol.name()).collect::<Value>(),
        "health": { "messages": messages, "errors": errors, "median_ms": median_ms, "p95_ms": p95_ms, "open": open },
        "state": state,
        "cause": cause.map(|cause| format!("the agent {cause}")),
        "down": agent.stats.is_down(),
        "input_modes": known.card.as_ref().map(|card| &card.input_modes),
        "output_modes": known.card.as_ref().map(|card| &card.output_modes),
        "card": card.and_then(|card| card.original()),
        "card_digest": card.map(|card| card.original_digest()),
        "card_fetched_at": known.fetched_at.map(timestamp),
        "card_error": known.trouble().map(|problem| format!("the agent {problem}")),
    })
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}
