//! What is measured: a request, its outcome, and the unit that it belongs to.
//!
//! Requests from one unit are not independent, so every comparison is made between units.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::design::Enrolment;
use super::segment::Segments;
use super::sums::Sum;

/// The journal holds this and its outcome as arrays of their fields, so a new field goes last and needs a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub arm: CompactString,
    pub enrolment: Enrolment,
    pub segments: Segments,
    /// Microseconds since 1970.
    pub at: i64,
    /// None while the reply is still streaming, or if the proxy died first.
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub failed: bool,
    /// The caller left before the answer.
    pub abandoned: bool,
    pub used_fallback: bool,
    pub state: Option<CompactString>,
    pub latency_us: i64,
    pub transcoding_us: i64,
    /// From the caller, to the agent, and back to the caller.
    pub bytes: [i64; 3],
    /// Each part as `modality:action`, with spaces between them.
    pub profile: CompactString,
    /// None where nothing has a price.
    #[serde(default)]
    pub cost: Option<f64>,
}

/// A request as it was last counted: the resume then in force, and what may still change of its
/// outcome, which is whether it failed or was abandoned, its latency, the bytes of its reply and its cost.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Counted(
    pub(super) i64,
    pub(super) Option<(bool, bool, i64, i64)>,
    #[serde(default)] pub(super) Option<f64>,
);

impl Counted {
    pub fn latency_us(&self) -> Option<i64> {
        self.1.map(|(_, _, latency_us, _)| latency_us)
    }
}

impl Request {
    /// As a later call has shown its task, at `more_cost`. One that has been `counted` as failed stays so.
    pub fn with_state(
        &self,
        state: &str,
        is_failure: bool,
        more_cost: f64,
        counted: &Counted,
    ) -> Self {
        let mut request = self.clone();
        if let Some(outcome) = &mut request.outcome {
            outcome.state = Some(state.into());
            outcome.cost = counted.2.map(|cost| cost + more_cost);
            outcome.failed |= is_failure || counted.1.is_some_and(|(failed, ..)| failed);
        }
        request
    }
}

/// The time of a task's latest request, and its state then.
#[derive(Serialize, Deserialize)]
pub struct Task(pub(super) i64, pub(super) CompactString);

/// The store holds this as an array of its fields, so a new field goes last and needs a default.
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
