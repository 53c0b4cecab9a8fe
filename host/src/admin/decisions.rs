//! The decision log, how shadows compare in it, and its recordings for replay.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::access::Access;
use super::api::{Answer, Problem, Query};
use super::period;
use crate::gateway::Gateway;
use crate::store::{DecisionRecord, ErrorFilter, RecordingFilter, RecordingPage, Search};

pub async fn shadows(State(gateway): State<Arc<Gateway>>) -> Answer<Value> {
    Ok(Json(json!({ "shadows": gateway.store.shadow_reports(&[]).await? })))
}

/// A filter that was ignored would answer with other callers' messages, so an unknown one is refused.
#[derive(Deserialize, Serialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct DecisionFilter {
    /// A request's, a message's, a task's or a context's id, or a unit
    #[arg(long)]
    id: Option<String>,
    /// The agent or group that was called
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The verified caller, such as token:alice
    #[arg(long)]
    caller: Option<String>,
    /// The policy that decided, as NAME or NAME@DIGEST
    #[arg(long)]
    policy: Option<String>,
    /// The arm, as NAME or EXPERIMENT/NAME
    #[arg(long)]
    arm: Option<String>,
    /// The experiment that the message was in
    #[arg(long, value_name = "NAME")]
    experiment: Option<String>,
    /// The experiment's phase in which it is measured
    #[arg(long)]
    phase: Option<String>,
    /// The agent that was given it in any attempt, directly or through a group
    #[arg(long, value_name = "NAME")]
    member: Option<String>,
    /// A guard that did not just pass it, as NAME or NAME@DIGEST
    #[arg(long)]
    guard: Option<String>,
    /// Only those that a fallback decided, or with `false` the others
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    fallback: Option<bool>,
    /// Only those with an error, or with this reason, or with `false` those with none
    #[arg(long, value_name = "REASON", num_args = 0..=1, default_missing_value = "true")]
    error: Option<String>,
    /// A time such as 2026-03-01T09:00:00Z, milliseconds since 1970, or how long ago, such as 15m
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The latest time, in the same forms
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// That request, and older ones
    #[arg(long, value_name = "REQUEST_ID")]
    from: Option<String>,
    /// At most 1000 [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
}

impl TryFrom<DecisionFilter> for Search {
    type Error = String;

    fn try_from(filter: DecisionFilter) -> Result<Self, String> {
        let DecisionFilter {
            id,
            agent,
            caller,
            policy,
            arm,
            experiment,
            phase,
            member,
            guard,
            fallback,
            error,
            since,
            until,
            from,
            limit,
        } = filter;
        let named = [
            ("id", &id),
            ("caller", &caller),
            ("policy", &policy),
            ("arm", &arm),
            ("experiment", &experiment),
            ("phase", &phase),
            ("member", &member),
            ("guard", &guard),
        ];
        if let Some((name, _)) = named.iter().find(|(_, value)| value.as_deref() == Some("")) {
            return Err(format!("`{name}` is empty"));
        }
        let (experiment, arm) = match arm.as_ref().and_then(|arm| arm.split_once('/')) {
            Some((within, _)) if experiment.as_ref().is_some_and(|it| it != within) => {
                return Err("`arm` names another experiment than `experiment` does".into());
            }
            Some((within, arm)) => (Some(within.into()), Some(arm.into())),
            None => (experiment, arm),
        };
        let error = error.map(|error| match error.to_ascii_lowercase().as_str() {
            "" | "true" | "1" => ErrorFilter::Any,
            "false" | "0" => ErrorFilter::None,
            _ => ErrorFilter::Reason(error.to_uppercase()),
        });
        let (since, until) = period::read(since.as_deref(), until.as_deref()).map_err(|it| it.1)?;
        let most = limit.unwrap_or(100).min(1000);
        Ok(Self {
            id,
            agent: agent.filter(|it| !it.is_empty()),
            caller,
            policy,
            experiment,
            arm,
            error,
            member,
            guard,
            phase,
            fell_back: fallback,
            from,
            since,
            until,
            most,
        })
    }
}

#[derive(Serialize)]
pub struct Decisions {
    decisions: Vec<DecisionRecord>,
}

pub async fn search(
    State(gateway): State<Arc<Gateway>>,
    Query(filter): Query<DecisionFilter>,
) -> Answer<Decisions> {
    let search = filter.try_into().map_err(|why| Problem(StatusCode::BAD_REQUEST, why))?;
    Ok(Json(Decisions { decisions: gateway.store.decisions(&search).await? }))
}

pub async fn recordings(
    State(gateway): State<Arc<Gateway>>,
    Extension(access): Extension<Access>,
    Query(filter): Query<RecordingFilter>,
) -> Answer<RecordingPage> {
    access.require_full()?;
    let times = period::read(filter.since.as_deref(), filter.until.as_deref())?;
    Ok(Json(gateway.store.recordings(&filter, times).await?))
}
