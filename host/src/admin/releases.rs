//! Pushing a policy, and rolling one back.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{self, Answer, Problem, Query};
use crate::config::{self, Config, PolicyUse};
use crate::gateway::{Gateway, Snapshot};
use crate::policy::{Build, Change, Event, MAX_COMPONENT_BYTES, Origin, Policy};
use crate::store;

/// The version is compiled by then, so this is only ever reached if the store fails just after.
const ACTIVATION_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) const RACE: &str =
    "another push or rollback came first; see `modalgate policy list`, and try again";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Push {
    #[serde(default)]
    stage: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    to: Option<String>,
    /// The digest that the operator takes to be serving.
    from: Option<String>,
}

pub async fn push(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    Query(Push { stage }): Query<Push>,
    body: Body,
) -> Answer<Value> {
    config::check_name(&name)
        .map_err(|error| Problem(StatusCode::BAD_REQUEST, error.to_string()))?;
    let timeout = gateway.snapshot().config.limits.read_timeout;
    let bytes = api::read_body(body, ByteSize(MAX_COMPONENT_BYTES as u64), timeout).await?;
    let build = tokio::task::block_in_place(|| gateway.pushed.build_upload(&name, bytes.clone()));
    let policy = compiled(&build)?;

    let before = gateway.snapshot();
    let warnings = match validate(&policy, &name, &before).await {
        Err(Problem(_, why)) if stage => {
            vec![format!("it could not be activated as things are: {why}")]
        }
        verdict => verdict.map(|()| Vec::new())?,
    };
    gateway.store.add_component(&policy.sha256, &bytes).await?;
    let event = event(&name, if stage { Change::Stage } else { Change::Push }, Some(&policy));
    let position = loop {
        let history = gateway.pushed.catch_up().await?;
        if gateway.pushed.record(&history, &event).await? {
            break history.0.len();
        }
    };
    // A removal that came between the two writes has taken it for unused.
    if !gateway.store.has_component(&policy.sha256).await? {
        gateway.store.add_component(&policy.sha256, &bytes).await?;
    }
    conclude(&gateway, &event, position, &policy, &before, warnings).await
}

pub async fn rollback(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    Query(Rollback { to, from }): Query<Rollback>,
) -> Answer<Value> {
    let conflict = |why: String| Problem(StatusCode::CONFLICT, why);
    let history = gateway.pushed.catch_up().await?;
    let is_settled =
        |it: &Snapshot| from.is_none() || it.policies.get(&name).is_none_or(|it| !it.compiling);
    let before = caught_up(&gateway, history.0.len(), is_settled).await?;
    let (stack, status) = (history.stack(&name), before.policies.get(&name));
    if status.is_none() && history.of(&name).next().is_none() {
        return Err(api::unknown_policy(&name));
    }
    if let Some((from, serving)) = from.zip(status.and_then(|it| it.serving.as_ref()))
        && !serving.sha256.starts_with(&from)
    {
        let now = serving.digest();
        return Err(conflict(format!(
            "nothing was changed, since {name} now serves {now}, and no longer {from}"
        )));
    }
    let unpushed = status.and_then(|status| status.overrides.clone()).map(Build::done);
    let build = match (&to, &stack[..]) {
        (Some(digest), _) => {
            config::check_digest(digest)
                .map_err(|error| Problem(StatusCode::BAD_REQUEST, error.to_string()))?;
            let is_wanted =
                |build: &Build| build.wait().is_ok_and(|it| it.sha256.starts_with(digest));
            let pushed =
                history.find(&name, digest).map(|version| gateway.pushed.build(&name, version));
            // With no push active, the version that serves is the registry's, the folder's or the bundled one.
            let serving = status.and_then(|status| status.serving.clone()).map(Build::done);
            let unknown = format!(
                "no version of {name} has the digest {digest}; `modalgate policy list {name}` shows them"
            );
            pushed
                .or(unpushed.or(serving).filter(is_wanted))
                .ok_or(Problem(StatusCode::NOT_FOUND, unknown))?
        }
        (None, [.., earlier, _]) => gateway.pushed.build(&name, earlier),
        (None, [_]) => unpushed.ok_or_else(|| {
            let why = status.and_then(|it| it.overrides_error.as_ref()).map(|it| format!(": {it}"));
            conflict(format!(
                "{name} has no earlier version to go back to{}",
                why.unwrap_or_default()
            ))
        })?,
        (None, []) => {
            return Err(conflict(format!(
                "no pushed version of {name} is active; to undo a change in the folder or the registry, put the earlier file back there"
            )));
        }
    };
    let policy = compiled(&build)?;
    validate(&policy, &name, &before).await?;
    let event =
        event(&name, Change::Rollback, Some(&*policy).filter(|it| it.origin == Origin::Pushed));
    if !gateway.pushed.record(&history, &event).await? {
        return Err(conflict(RACE.into()));
    }
    conclude(&gateway, &event, history.0.len(), &policy, &before, Vec::new()).await
}

pub(super) fn event(name: &str, change: Change, policy: Option<&Policy>) -> Event {
    let sha256 = policy.map(|policy| policy.sha256.clone());
    Event { name: name.to_owned(), change, sha256, at_ms: store::now() / 1000 }
}

fn compiled(build: &Build) -> Result<Arc<Policy>, Problem> {
    tokio::task::block_in_place(|| build.wait())
        .map_err(|why| Problem(StatusCode::UNPROCESSABLE_ENTITY, why))
}

/// New settings may have come first and be waiting for this version, so either set will do.
async fn validate(policy: &Arc<Policy>, name: &str, snapshot: &Snapshot) -> Result<(), Problem> {
    let under = async |config: &Config| {
        let uses = config.policy_uses();
        policy.validate(&uses.iter().filter(|at| at.policy == name).collect::<Vec<_>>()).await
    };
    let verdict = under(&snapshot.config).await;
    if let (Err(_), Some(pending)) = (&verdict, &snapshot.pending)
        && pending.policy_uses().iter().any(|at| at.policy == name)
        && under(pending).await.is_ok()
    {
        return Ok(());
    }
    verdict.map_err(|why| {
        Problem(StatusCode::UNPROCESSABLE_ENTITY, format!("{}: {why}", policy.label))
    })
}

pub(super) async fn caught_up(
    gateway: &Gateway,
    events: usize,
    holds: impl Fn(&Snapshot) -> bool,
) -> Result<Arc<Snapshot>, Problem> {
    let snapshot =
        gateway.snapshot_where(|snapshot| snapshot.history.0.len() >= events && holds(snapshot));
    tokio::time::timeout(ACTIVATION_TIMEOUT, snapshot).await.map_err(|_| {
        Problem(
            StatusCode::SERVICE_UNAVAILABLE,
            "this replica has not yet caught up with the store; see `modalgate policy list`".into(),
        )
    })
}

/// Answers once the event, which is at `position` in the history, is in force here.
async fn conclude(
    gateway: &Gateway,
    event: &Event,
    position: usize,
    policy: &Policy,
    before: &Snapshot,
    mut warnings: Vec<String>,
) -> Answer<Value> {
    let name = &event.name;
    tracing::info!(policy = policy.label, change = ?event.change, "policy changed by an operator");
    let after = caught_up(gateway, position + 1, |it| {
        it.policies.get(name).is_none_or(|status| !status.compiling)
    })
    .await?;
    let status = after.policies.get(name).cloned().unwrap_or_default();
    let active = status.serving.as_ref().is_some_and(|serving| serving.sha256 == policy.sha256);
    warnings.extend(status.error.filter(|_| !active && event.change != Change::Stage));
    if let Some(hidden) = status.overrides.filter(|it| active && it.origin != Origin::Bundled) {
        let place = if hidden.origin == Origin::Folder { "folder" } else { "registry" };
        warnings.push(format!(
            "the {place} holds {}, which is not used while a pushed version is active",
            hidden.label
        ));
    }
    let is_other_pin = |at: &&PolicyUse| matches!(config::unpinned(&at.policy), (pinned, Some(pin)) if pinned == name && !policy.sha256.starts_with(pin));
    let uses = after.config.policy_uses();
    let mut pins: Vec<Value> = Vec::new();
    for pin in
        uses.iter().filter(is_other_pin).map(|at| json!({ "place": at.place, "policy": at.policy }))
    {
        if !pins.contains(&pin) {
            pins.push(pin);
        }
    }
    let previous = before.policies.get(name).and_then(|status| status.serving.as_ref());
    Ok(Json(json!({
        "name": name,
        "digest": policy.digest(),
        "sha256": policy.sha256,
        "source": policy.origin,
        "active": active,
        "previous": previous.map(|it| it.digest()),
        "used_by": status.used_by,
        "pins": pins,
        "warnings": warnings,
    })))
}
