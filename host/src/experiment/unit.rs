//! What is measured: a request, its outcome, and the unit that it belongs to.
//!
//! Requests from one unit are not independent, so every comparison is made between units.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::design::Enrolment;
use super::segment::Segments;
use super::sums::Sum;

pub struct Request {
    pub arm: String,
    /// Microseconds since 1970.
    pub at: i64,
    pub enrolment: Enrolment,
    pub segments: Segments,
    /// None while the reply is still streaming, or if the proxy died first.
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    pub failed: bool,
    /// The caller left before the answer.
    pub abandoned: bool,
    pub used_fallback: bool,
    pub state: Option<String>,
    pub latency_us: i64,
    pub transcoding_us: i64,
    /// From the caller, to the agent, and back to the caller.
    pub bytes: [i64; 3],
    /// Each part as `modality:action`, with spaces between them.
    pub profile: String,
}

/// The time of a task's latest request, and its state then.
#[derive(Serialize, Deserialize)]
pub struct Task(pub(super) i64, pub(super) String);

/// Kept in the store as JSON.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Unit {
    /// An index into the design's arms.
    pub arm: usize,
    /// How many units were counted before it.
    pub(super) ordinal: i64,
    pub(super) first_seen: i64,
    /// Whether every arm was open when it came.
    pub(super) is_full: bool,
    pub segments: Segments,
    /// By the metric's index in the totals.
    pub(super) means: BTreeMap<usize, Mean>,
    /// The time of a resume, and the errors of the requests since.
    pub(super) errors_since: (i64, Mean),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Mean(i64, Sum);

impl Mean {
    pub fn count(&mut self, value: f64, sign: i64) {
        self.0 += sign;
        self.1.add(value * sign as f64);
    }

    pub fn value(&self) -> Option<f64> {
        (self.0 > 0).then(|| self.1.value() / self.0 as f64)
    }
}

impl Unit {
    pub fn value(&self, metric: usize) -> Option<f64> {
        self.means.get(&metric)?.value()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = (usize, f64)> {
        self.means.iter().filter_map(|(metric, mean)| Some((*metric, mean.value()?)))
    }
}
