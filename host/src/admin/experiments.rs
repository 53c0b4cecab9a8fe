//! Experiments' reports, and stopping and resuming them.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Answer, Problem, Query};
use crate::experiment::Design;
use crate::experiment::report::Report;
use crate::gateway::{Gateway, STOP_POLL};
use crate::store::{self, ShadowReport};

/// One phase's report, with what surrounds it.
#[derive(Serialize, Deserialize)]
pub struct Experiment {
    #[serde(flatten)]
    pub report: Report,
    /// Newest first.
    pub phases: Vec<PhaseSummary>,
    pub shadows: Vec<ShadowReport>,
}

#[derive(Serialize, Deserialize)]
pub struct PhaseSummary {
    pub phase: String,
    /// Whether it is the one that this replica is running.
    pub current: bool,
    /// None until it has had a request.
    pub started_at_ms: Option<i64>,
    pub arms: Vec<crate::experiment::Arm>,
}

#[derive(Deserialize)]
pub struct Selection {
    phase: Option<String>,
}

/// Those that are configured, and those that only the store still knows.
pub async fn list(State(gateway): State<Arc<Gateway>>) -> Answer<Value> {
    let (snapshot, phases) = (gateway.snapshot(), gateway.store.phases().await?);
    let stops = gateway.stops.read(&gateway.store).await?;
    let names: BTreeSet<&String> =
        snapshot.designs.keys().chain(phases.iter().map(|it| &it.design.name)).collect();
    let describe = |name: &String| {
        let running = snapshot.designs.get(name);
        let stopped = stops.get(name).and_then(|stops| stops.whole.as_ref());
        json!({ "name": name, "running": running.is_some(), "phase": running.map(|it| &it.phase), "stopped": stopped })
    };
    Ok(Json(json!({ "experiments": names.into_iter().map(describe).collect::<Value>() })))
}

pub async fn report(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    Query(wanted): Query<Selection>,
) -> Answer<Experiment> {
    let (store, running) = (&gateway.store, gateway.snapshot().designs.get(&name).cloned());
    let stored = store.phases().await.map_err(|error| {
        let lost = store.committer.lost();
        Problem(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{error}; this replica has left {lost} requests unrecorded"),
        )
    })?;
    let of_name = || stored.iter().filter(|phase| phase.design.name == name);
    let earlier = of_name()
        .map(|phase| &phase.design)
        .filter(|it| running.as_ref().is_none_or(|now| now.phase != it.phase));
    let designs: Vec<&Design> = running.as_deref().into_iter().chain(earlier).collect();
    let design = match &wanted.phase {
        _ if designs.is_empty() => return Err(unknown(&name)),
        None => designs[0],
        Some(phase) => designs.iter().find(|design| design.phase == *phase).ok_or_else(|| {
            Problem(StatusCode::NOT_FOUND, format!("experiment {name} has no phase {phase:?}"))
        })?,
    };

    let is_current =
        |design: &Design| running.as_ref().is_some_and(|now| now.phase == design.phase);
    let stops = gateway.stops.read(store).await?.get(&name).filter(|_| is_current(design)).cloned();
    let (tally, unrecorded) = (store.tally(design).await?, store.unrecorded(design, &stored));
    let report =
        tokio::task::block_in_place(|| tally.report(&stops.unwrap_or_default(), unrecorded));
    let phases = designs.iter().map(|design| PhaseSummary {
        phase: design.phase.clone(),
        current: is_current(design),
        started_at_ms: of_name()
            .find(|it| it.design.phase == design.phase)
            .map(|it| it.started / 1000),
        arms: design.arms.clone(),
    });
    let mut shadows = store.shadow_reports().await?;
    shadows.retain(|shadow| design.agents.contains(&shadow.agent));
    Ok(Json(Experiment { report, phases: phases.collect(), shadows }))
}

pub async fn stop(State(gateway): State<Arc<Gateway>>, Path(name): Path<String>) -> Answer<Value> {
    let stop = gateway.store.database.stop(&name, None, "an operator stopped it");
    switch(&gateway, &name, stop, true).await
}

pub async fn resume(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
) -> Answer<Value> {
    switch(&gateway, &name, gateway.store.database.resume(&name), false).await
}

async fn switch(
    gateway: &Gateway,
    name: &str,
    change: impl Future<Output = Result<(), store::Error>>,
    stopped: bool,
) -> Answer<Value> {
    let design = gateway.snapshot().designs.get(name).cloned().ok_or_else(|| unknown(name))?;
    change.await.map_err(|error| {
        Problem(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{error}; weights in the configuration apply without it"),
        )
    })?;
    gateway.stops.read(&gateway.store).await?;
    tracing::info!(experiment = name, stopped, "experiment switched by an operator");
    // Long enough for every replica to have followed by the time the operator is told.
    tokio::time::sleep(STOP_POLL * 2).await;
    Ok(Json(json!({ "name": name, "stopped": stopped, "control": design.arms[0].name })))
}

fn unknown(name: &str) -> Problem {
    Problem(StatusCode::NOT_FOUND, format!("there is no experiment named {name:?}"))
}
