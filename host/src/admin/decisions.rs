//! The decision log, how shadows compare in it, and its recordings for replay.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::access::Access;
use super::api::{Answer, Problem, Query};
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
        let time = |name: &str, text: Option<String>| {
            let forms = "a time such as 2026-03-01T09:00:00Z, milliseconds since 1970, or an age such as 15m";
            text.map(|it| milliseconds(&it).ok_or_else(|| format!("`{name}` must be {forms}")))
                .transpose()
        };
        let (since, until, most) =
            (time("since", since)?, time("until", until)?, limit.unwrap_or(100).min(1000));
        Ok(Self {
            id,
            agent: agent.filter(|it| !it.is_empty()),
            caller,
            policy,
            experiment,
            arm,
            error,
            from,
            since,
            until,
            most,
        })
    }
}

/// Since 1970. A time with no zone is in UTC.
fn milliseconds(text: &str) -> Option<i64> {
    // In a query, a `+` that was not escaped arrives as a space.
    let zone =
        text.len().checked_sub(6).filter(|at| *at >= 19).and_then(|at| text.split_at_checked(at));
    let (text, ahead) = match zone.map(|(time, zone)| (time, zone, zone.as_bytes())) {
        Some((time, zone, [sign @ (b'+' | b' ' | b'-'), _, _, b':', ..])) => {
            let minutes = zone[1..3].parse::<i64>().ok()? * 60 + zone[4..].parse::<i64>().ok()?;
            (time, if *sign == b'-' { -minutes } else { minutes } * 60_000)
        }
        _ => (text, 0),
    };
    let time = humantime::parse_rfc3339_weak(text)
        .or(humantime::parse_rfc3339_weak(&format!("{text}T00:00:00")));
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    let since_1970 =
        |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO);
    text.parse()
        .ok()
        .or_else(|| Some(since_1970(time.ok().or_else(ago)?).as_millis() as i64 - ahead))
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
    Ok(Json(gateway.store.recordings(&filter).await?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_is_read_in_each_of_its_forms() {
        let forms = [
            "86400000",
            "1970-01-02",
            "1970-01-02T00:00:00Z",
            "1970-01-02 00:00:00",
            "1970-01-02T02:30:00+02:30",
            "1970-01-01T19:00:00.000-05:00",
        ];
        assert_eq!(forms.map(super::milliseconds), [Some(86_400_000); 6]);
        assert_eq!(["yesterday", ""].map(super::milliseconds), [None; 2]);
    }
}
