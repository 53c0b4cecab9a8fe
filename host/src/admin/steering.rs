//! An operator's stop, resume or promotion of an experiment.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Answer, Problem, Query};
use super::experiments::{self, unknown};
use crate::experiment::{Running, What};
use crate::gateway::{Gateway, STOP_POLL};
use crate::store;

pub async fn stop(State(gateway): State<Arc<Gateway>>, Path(name): Path<String>) -> Answer<Value> {
    steer(&gateway, &name, What::Stopped, None, "an operator stopped it").await
}

pub async fn resume(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
) -> Answer<Value> {
    steer(&gateway, &name, What::Resumed, None, "an operator resumed it").await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    arm: Option<String>,
}

/// With no arm named, it is the report's winner or, with no winner, the only arm but the control.
pub async fn promote(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    Query(Choice { arm }): Query<Choice>,
) -> Answer<Value> {
    let arm = match arm {
        Some(arm) => arm,
        None => {
            let report = experiments::report(
                State(gateway.clone()),
                Path(name.clone()),
                Query(Default::default()),
            );
            let report = report.await?.0.report;
            let only = (report.arms.len() == 2).then(|| report.arms[1].name.clone());
            report.winner.or(only).filter(|arm| *arm != report.arms[0].name).ok_or_else(|| {
                Problem(
                    StatusCode::CONFLICT,
                    format!("name the arm to promote, since the verdict is: {}", report.verdict),
                )
            })?
        }
    };
    steer(&gateway, &name, What::Promoted, Some(&arm), "an operator promoted it").await
}

async fn steer(
    gateway: &Gateway,
    name: &str,
    what: What,
    arm: Option<&str>,
    why: &str,
) -> Answer<Value> {
    let design = gateway.snapshot().designs.get(name).cloned().ok_or_else(|| unknown(name))?;
    let unavailable = |error: store::Error| {
        let otherwise = if design.rollout.is_some() {
            "removing the experiment"
        } else {
            "weights in the configuration"
        };
        Problem(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{error}; {otherwise} would apply without it"),
        )
    };
    loop {
        let reading = gateway.read_experiments().await.map_err(unavailable)?;
        let running = reading.running(&design);
        arm.map(|arm| check_promotable(&running, arm)).transpose()?;
        let is_so = match what {
            What::Stopped => running.stops.whole.is_some(),
            What::Promoted => running.stops.whole.is_none() && running.promoted.as_deref() == arm,
            _ => false,
        };
        let events = [running.event(store::now() / 1000, what, arm, why)];
        if is_so
            || gateway
                .take_steps(name, reading.history(name), &events)
                .await
                .map_err(unavailable)?
        {
            break;
        }
    }
    // Long enough for every replica to have followed by the time the operator is told.
    tokio::time::sleep(STOP_POLL * 2).await;
    let running = gateway.experiments.running(&design);
    let arms = running.as_ref().map_or(&design.arms, |it| &it.design.arms);
    Ok(Json(
        json!({ "name": name, "arms": arms, "stopped": what == What::Stopped, "control": design.arms[0].name, "promoted": arm }),
    ))
}

fn check_promotable(Running { design, stops, .. }: &Running, arm: &str) -> Result<(), Problem> {
    if !design.arms.iter().any(|it| it.name == arm) {
        return Err(Problem(
            StatusCode::NOT_FOUND,
            format!("experiment {} has no arm {arm:?}", design.name),
        ));
    }
    let stopped = |reason| {
        Problem(StatusCode::CONFLICT, format!("arm {arm} is stopped, so resume first: {reason}"))
    };
    stops.arms.get(arm).map_or(Ok(()), |reason| Err(stopped(reason)))
}
