//! What has happened to an experiment, and the phase that follows from it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::design::{Design, Stops, fingerprint};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    Started,
    Ramped,
    /// An arm or, with none, the whole experiment.
    Stopped,
    RolledBack,
    Promoted,
    Resumed,
}

/// Kept in the store as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at_ms: i64,
    pub what: What,
    pub why: String,
    pub arm: Option<String>,
    /// The share of units that the step which begins gives to the arms other than the control.
    pub percent: Option<f64>,
    /// The one that was running.
    pub phase: String,
    /// Of its own arm, and of those that took part.
    pub versions: BTreeMap<String, String>,
    /// Whether a stop is a rollout's, which ends with its arm's version.
    pub is_rollout: bool,
}

/// An event as the API and webhooks give it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Told {
    pub at_ms: i64,
    pub what: What,
    pub why: String,
    pub arm: Option<String>,
    pub percent: Option<f64>,
    pub phase: String,
}

impl Event {
    /// Whether an arm is now as it was then.
    fn knew(&self, arm: &str, design: &Design) -> bool {
        self.versions.get(arm).is_some_and(|then| design.versions.get(arm) == Some(then))
    }

    pub fn told(&self) -> Told {
        let Self { at_ms, what, why, arm, percent, phase, .. } = self.clone();
        Told { at_ms, what, why, arm, percent, phase }
    }
}

impl fmt::Display for Told {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = ["started", "ramped", "stopped", "rolled back", "promoted", "resumed"]
            [self.what as usize];
        match (&self.arm, self.percent) {
            (Some(arm), _) => write!(formatter, "{what} arm {arm}: {}", self.why),
            (None, Some(percent)) => write!(formatter, "{what} at {percent}%: {}", self.why),
            (None, None) => write!(formatter, "{what}: {}", self.why),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct History {
    /// Those that hold in every phase, until a resume.
    pub stops: Stops,
    /// Oldest first.
    pub events: Vec<Event>,
}

/// How an experiment splits its traffic now.
pub struct Running {
    pub design: Arc<Design>,
    pub stops: Stops,
    /// The rollout's step, and when that began. It has yet to begin if there is no time.
    pub step: Option<(f64, Option<i64>)>,
    pub promoted: Option<String>,
    /// In microseconds since 1970.
    pub(super) resumed: i64,
    /// The arms that take part: the control, and those that are configured with a weight.
    active: Vec<String>,
}

impl Running {
    pub fn event(
        &self,
        at_ms: i64,
        what: What,
        arm: Option<&str>,
        why: impl Into<String>,
    ) -> Event {
        let Design { phase, mut versions, rollout, .. } = Design::clone(&self.design);
        versions.retain(|name, _| self.active.contains(name) || Some(name.as_str()) == arm);
        let (why, arm) = (why.into(), arm.map(String::from));
        Event {
            at_ms,
            what,
            why,
            arm,
            percent: None,
            phase,
            versions,
            is_rollout: rollout.is_some(),
        }
    }

    /// Whether only an operator can change anything.
    pub fn is_settled(&self) -> bool {
        self.promoted.is_some() || self.is_rolled_back()
    }

    pub fn is_rolled_back(&self) -> bool {
        let is_stopped = |name: &String| self.stops.arms.contains_key(name);
        let stopped =
            Vec::from_iter(self.design.challengers().map(|(_, arm)| is_stopped(&arm.name)));
        self.stops.whole.is_some() || (!stopped.is_empty() && !stopped.contains(&false))
    }
}

impl History {
    /// Replicas must agree on this, and a release that changed a phase's name would split running rollouts.
    pub fn running(&self, configured: &Arc<Design>) -> Running {
        let resume = self.events.iter().rposition(|it| it.what == What::Resumed);
        let (since_resume, mut stops) = (&self.events[resume.unwrap_or(0)..], self.stops.clone());
        for stop in since_resume.iter().filter(|it| it.what == What::Stopped && it.is_rollout) {
            let arm = stop.arm.clone().filter(|arm| stop.knew(arm, configured));
            stops.arms.extend(arm.map(|arm| (arm, stop.why.clone())));
        }
        // Taking an arm out undoes nothing, but one that is new or has changed has taken no step.
        let active = configured.challengers().map(|(_, arm)| arm).chain(&configured.arms[..1]);
        let active = Vec::from_iter(active.map(|arm| arm.name.clone()));
        let holds =
            |event: &&Event| active.iter().chain(&event.arm).all(|arm| event.knew(arm, configured));
        let events = || since_resume.iter().filter(holds);
        let promoted = events().rfind(|it| it.what == What::Promoted).and_then(|it| it.arm.clone());
        let step = configured.rollout.as_ref().map(|rollout| {
            let latest = events().rfind(|it| it.percent.is_some());
            // The steps may have been edited since.
            let reached =
                latest.and_then(|it| rollout.steps.iter().rfind(|step| Some(**step) <= it.percent));
            let percent = *reached.unwrap_or(&rollout.steps[0]);
            (percent, latest.filter(|it| it.percent == Some(percent)).map(|it| it.at_ms))
        });

        let shares: f64 = configured.challengers().map(|(_, arm)| arm.weight).sum();
        let weights =
            configured.arms.iter().enumerate().map(|(index, arm)| match (&promoted, step) {
                (Some(name), _) => Some(if arm.name == *name { 100.0 } else { 0.0 }),
                (None, Some((percent, _))) => {
                    Some(if index == 0 { 100.0 - percent } else { percent * arm.weight / shares })
                }
                (None, None) => None,
            });
        let design = weights.collect::<Option<Vec<f64>>>().map_or_else(
            || configured.clone(),
            |weights| {
                let mut design = Design::clone(configured);
                design.phase = fingerprint(serde_json::json!([design.versions, resume, weights]));
                design.arms.iter_mut().zip(weights).for_each(|(arm, weight)| arm.weight = weight);
                design.into()
            },
        );
        Running {
            design,
            stops,
            step,
            promoted,
            active,
            resumed: resume.map_or(0, |it| self.events[it].at_ms * 1000),
        }
    }

    /// The arms that were stopped in a phase that has ended, or still were at its last request.
    pub fn stops_in(&self, ended: &Design, last_at: i64) -> Stops {
        let mut stops = Stops::default();
        for event in
            self.events.iter().filter(|it| it.phase == ended.phase || it.at_ms * 1000 <= last_at)
        {
            match (event.what, &event.arm) {
                (What::Stopped, Some(arm)) if !event.is_rollout || event.knew(arm, ended) => {
                    stops.arms.insert(arm.clone(), event.why.clone());
                }
                (What::Resumed, _) if event.at_ms * 1000 <= last_at => stops.arms.clear(),
                _ => {}
            }
        }
        stops
    }
}
