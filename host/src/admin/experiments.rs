//! Experiments' reports.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Answer, Problem, Query};
use crate::experiment::report::{ArmReport, Report};
use crate::experiment::rollout::{self, Progress};
use crate::experiment::{Design, Event, Running, Told};
use crate::gateway::{Gateway, Reading};
use crate::store::{self, Phase, ShadowReport};

/// One phase's report, with what surrounds it.
#[derive(Serialize, Deserialize)]
pub struct Experiment {
    #[serde(flatten)]
    pub report: Report,
    /// Why it is not of the running phase, if none was asked for.
    pub note: Option<String>,
    /// The arms in the running phase, if this is another.
    pub running_arms: Option<Vec<ArmReport>>,
    pub rollout: Option<Progress>,
    /// Oldest first. They outlast a rollout's table.
    #[serde(default)]
    pub events: Vec<Told>,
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

#[derive(Default, Deserialize)]
pub struct Selection {
    phase: Option<String>,
    by: Option<String>,
}

/// An experiment's phases, with totals that count all that has been recorded.
pub(super) struct Phases {
    reading: Arc<Reading>,
    running: Option<Arc<Running>>,
    stored: Vec<Phase>,
    /// The running one, and then the newest first. There is at least one.
    pub designs: Vec<Design>,
}

impl Phases {
    pub async fn read(gateway: &Gateway, name: &str) -> Result<Self, Problem> {
        let store = &gateway.store;
        let read = async {
            store.fold_journal().await?;
            Ok::<_, store::Error>((store.phases().await?, gateway.read_experiments().await?))
        };
        let (mut stored, reading) = read.await.map_err(|error| {
            let lost = store.committer.lost();
            Problem(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{error}; this replica has left {lost} requests unrecorded"),
            )
        })?;
        stored.retain(|phase| phase.design.name == name);
        let running = gateway.snapshot().designs.get(name).map(|it| reading.running(it));
        let now = running.as_ref().map(|it| &*it.design);
        let earlier = stored
            .iter()
            .map(|it| &it.design)
            .filter(|it| now.is_none_or(|now| now.phase != it.phase));
        let designs = Vec::from_iter(now.into_iter().chain(earlier).cloned());
        if designs.is_empty() {
            Err(unknown(name))
        } else {
            Ok(Self { reading, running, stored, designs })
        }
    }

    pub fn named(&self, phase: &str) -> Result<&Design, Problem> {
        self.designs.iter().find(|design| design.phase == phase).ok_or_else(|| {
            Problem(
                StatusCode::NOT_FOUND,
                format!("experiment {} has no phase {phase:?}", self.designs[0].name),
            )
        })
    }

    /// The one with a comparison that had traffic last. A phase that was returned to did not start last.
    async fn last_compared(&self, gateway: &Gateway) -> Result<Option<&Design>, store::Error> {
        let mut last = None;
        for design in self.designs.iter().filter(|design| design.compares()) {
            if self.if_running(design).is_some() {
                return Ok(Some(design));
            }
            let at = gateway.store.totals(design).await?.last_at;
            if last.is_none_or(|(latest, _)| at > latest) {
                last = Some((at, design));
            }
        }
        Ok(last.map(|(_, design)| design))
    }

    fn if_running(&self, design: &Design) -> Option<&Running> {
        self.running.as_deref().filter(|it| it.design.phase == design.phase)
    }
}

/// Those that are configured, and those that only the store still knows.
pub async fn list(State(gateway): State<Arc<Gateway>>) -> Answer<Value> {
    let (snapshot, phases) = (gateway.snapshot(), gateway.store.phases().await?);
    let reading = gateway.read_experiments().await?;
    let names: BTreeSet<&String> =
        snapshot.designs.keys().chain(phases.iter().map(|it| &it.design.name)).collect();
    let describe = |name: &String| {
        let phase = snapshot.designs.get(name).map(|it| reading.running(it).design.phase.clone());
        json!({ "name": name, "running": phase.is_some(), "phase": phase, "stopped": reading.history(name).stops.whole })
    };
    Ok(Json(json!({ "experiments": names.into_iter().map(describe).collect::<Value>() })))
}

pub async fn report(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    Query(wanted): Query<Selection>,
) -> Answer<Experiment> {
    let (store, phases) = (&gateway.store, Phases::read(&gateway, &name).await?);
    let (latest, history) = (&phases.designs[0], phases.reading.history(&name));
    let design = match &wanted.phase {
        Some(phase) => phases.named(phase)?,
        None => phases.last_compared(&gateway).await?.unwrap_or(latest),
    };
    let note = (wanted.phase.is_none() && design.phase != latest.phase).then(|| {
        format!(
            "The latest phase, {}, compares nothing, since the control has all of its traffic or none. This is the last phase with a comparison.",
            latest.phase
        )
    });

    let totals = store.totals(design).await?;
    let progress =
        |running, totals: &_| rollout::progress(running, history, totals, store::now() / 1000);
    let (rollout, running_arms) = match phases.running.as_deref() {
        Some(running) if running.design.phase == design.phase => (progress(running, &totals), None),
        Some(running) => {
            let totals = store.totals(&running.design).await?;
            (
                progress(running, &totals),
                Some(totals.report(&running.design, &running.stops, 0).arms),
            )
        }
        None => (None, None),
    };
    let mut stops = phases
        .if_running(design)
        .map_or_else(|| history.stops_in(design, totals.last_at), |it| it.stops.clone());
    stops.has_ended = phases.if_running(design).is_none();
    if note.is_some() {
        stops.whole = phases.running.as_ref().and_then(|it| it.stops.whole.clone());
    }
    let mut report =
        store.report(design, totals, &stops, store.unrecorded(design, &phases.stored)).await?;
    if let Some(by) = &wanted.by {
        let keys = Vec::from_iter(design.segments.iter().map(ToString::to_string));
        let key = keys.iter().find(|key| key.eq_ignore_ascii_case(by)).ok_or_else(|| {
            Problem(
                StatusCode::NOT_FOUND,
                format!("{by:?} is not among this phase's `segments`, which are {keys:?}"),
            )
        })?;
        report.segments.retain(|segment| segment.by == *key);
    }

    let summaries = phases.designs.iter().map(|design| PhaseSummary {
        phase: design.phase.clone(),
        current: phases.if_running(design).is_some(),
        started_at_ms: phases
            .stored
            .iter()
            .find(|it| it.design.phase == design.phase)
            .map(|it| it.started / 1000),
        arms: design.arms.clone(),
    });
    let shadows = store.shadow_reports(&design.agents).await?;
    let events = history.events.iter().map(Event::told).collect();
    Ok(Json(Experiment {
        report,
        note,
        running_arms,
        rollout,
        events,
        phases: summaries.collect(),
        shadows,
    }))
}

/// Each warning in the report of each running phase, with its experiment's name.
pub(super) async fn warnings(gateway: &Gateway) -> Result<Vec<(String, String)>, store::Error> {
    let (store, snapshot, mut warnings) = (&gateway.store, gateway.snapshot(), Vec::new());
    for (name, configured) in &snapshot.designs {
        let Some(running) = gateway.experiments.running(configured) else { continue };
        let totals = store.totals(&running.design).await?;
        let report = totals.report(&running.design, &running.stops, 0);
        warnings.extend(report.warnings.into_iter().map(|warning| (name.clone(), warning)));
    }
    Ok(warnings)
}

pub(super) fn unknown(name: &str) -> Problem {
    Problem(StatusCode::NOT_FOUND, format!("there is no experiment named {name:?}"))
}
