//! One policy's figures over a set of tasks, and the tables that show figures to people.

use serde::Serialize;

use super::outcome::{Outcome, Profile};
use super::stats;
use crate::experiment::report::figure;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub name: String,
    pub tasks: usize,
    pub correct: usize,
    pub accuracy: f64,
    /// Tasks that got no answer. They count as wrong.
    pub errors: usize,
    pub mean_latency_s: f64,
    pub median_latency_s: f64,
    /// These three are none unless every line has them.
    pub mean_cost: Option<f64>,
    pub mean_bytes: Option<f64>,
    pub profile: Option<Profile>,
}

impl Summary {
    /// `outcomes` is not empty.
    pub fn of<'a>(name: &str, outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        let outcomes = Vec::from_iter(outcomes);
        let latencies = || outcomes.iter().map(|it| it.latency_s);
        let (tasks, correct) = (outcomes.len(), outcomes.iter().filter(|it| it.correct).count());
        let bytes = outcomes.iter().map(|it| Some(it.details.bytes? as f64)).sum::<Option<f64>>();
        let cost = outcomes.iter().map(|it| it.details.cost).sum::<Option<f64>>();
        let profile = outcomes.iter().try_fold(Profile::new(), |mut sum, outcome| {
            for (modality, actions) in outcome.details.profile.as_ref()? {
                for (action, count) in actions {
                    *sum.entry(modality.clone()).or_default().entry(action.clone()).or_default() +=
                        count;
                }
            }
            Some(sum)
        });
        Self {
            name: name.to_owned(),
            tasks,
            correct,
            accuracy: correct as f64 / tasks as f64,
            errors: outcomes.iter().filter(|it| it.has_failed()).count(),
            mean_latency_s: stats::mean(latencies()),
            median_latency_s: stats::median(latencies()),
            mean_cost: cost.map(|cost| cost / tasks as f64),
            mean_bytes: bytes.map(|bytes| bytes / tasks as f64),
            profile,
        }
    }

    /// The share of the parts that are not text which travelled natively.
    pub fn native_share(&self) -> Option<f64> {
        let media = self.profile.as_ref()?.iter().filter(|(modality, _)| *modality != "text");
        let counts = Vec::from_iter(media.flat_map(|(_, actions)| actions));
        let all: u64 = counts.iter().map(|(_, count)| **count).sum();
        let native: u64 = counts.iter().filter(|(it, _)| *it == "native").map(|(_, n)| **n).sum();
        (all > 0).then(|| native as f64 / all as f64)
    }

    pub(super) fn routing_of(&self, modality: &str) -> Option<String> {
        let actions = self.profile.as_ref()?.get(modality)?;
        Some(Vec::from_iter(actions.iter().map(|(action, n)| format!("{n} {action}"))).join(", "))
    }
}

/// A table, for the terminal or the page.
pub struct Grid {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A difference of shares, in percentage points.
pub fn points(difference: f64) -> String {
    format!("{:+.1}", difference * 100.0)
}

pub fn seconds(seconds: f64) -> String {
    match seconds.abs() {
        1.0.. => format!("{seconds:.2} s"),
        _ => format!("{} ms", figure(seconds * 1000.0)),
    }
}
