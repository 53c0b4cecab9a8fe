//! A phase's results, in the shape that the API gives them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::design::Hold;
pub use super::stats::Interval;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    pub phase: String,
    pub agents: Vec<String>,
    pub metric: String,
    pub lower_is_better: bool,
    #[serde(default)]
    pub hold: Vec<Hold>,
    pub alpha: f64,
    /// Why everyone goes to the control, if they do.
    pub stopped: Option<String>,
    pub winner: Option<String>,
    pub verdict: String,
    pub warnings: Vec<String>,
    pub arms: Vec<ArmReport>,
    pub comparisons: Vec<Comparison>,
    #[serde(default)]
    pub segments: Vec<Segment>,
    /// Requests in a group's conversations that began before the phase, which are not measured.
    #[serde(default)]
    pub carried_over: u64,
    /// Requests that a stop sent to the control, which are not measured.
    pub diverted: u64,
    /// Requests that were routed while the store could not take them.
    pub unrecorded: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ArmReport {
    pub name: String,
    pub policy: String,
    pub members: Option<Vec<String>>,
    pub weight: f64,
    pub stopped: Option<String>,
    /// What the guardrail makes of all its requests in the phase, whether or not it was resumed since.
    #[serde(skip)]
    pub breach: Option<String>,
    /// Why it cannot beat the control, if it completes fewer tasks. The control's is about any running arm.
    #[serde(skip)]
    pub shortfall: Option<String>,
    pub units: u64,
    pub requests: u64,
    pub errors: u64,
    pub abandoned: u64,
    pub fallbacks: u64,
    /// Tasks by the last state that was seen.
    pub states: BTreeMap<String, u64>,
    pub latency: Option<Latency>,
    pub bytes: Bytes,
    /// Parts by modality, then by action.
    pub profile: BTreeMap<String, BTreeMap<String, u64>>,
    pub metrics: BTreeMap<String, Summary>,
}

/// The units whose first message had this value.
#[derive(Debug, Serialize, Deserialize)]
pub struct Segment {
    pub by: String,
    pub value: String,
    pub arms: Vec<SegmentArm>,
    pub comparisons: Vec<Comparison>,
    pub winner: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SegmentArm {
    pub name: String,
    pub units: u64,
    pub metrics: BTreeMap<String, Summary>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Latency {
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub transcoding_share: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Bytes {
    pub received: i64,
    pub forwarded: i64,
    pub replied: i64,
}

/// `n` counts the units that have a value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub n: u64,
    pub mean: Option<f64>,
}

/// One arm against the control, on one metric.
#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub arm: String,
    pub metric: String,
    #[serde(flatten)]
    pub interval: Interval,
    /// The interval as units came in. Only the deciding metric and latency have one.
    pub timeline: Vec<Point>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Point {
    /// When the latest of the units first appeared, in milliseconds since 1970.
    pub at_ms: i64,
    pub units: u64,
    #[serde(flatten)]
    pub interval: Interval,
}

impl Report {
    pub fn interval(&self, arm: &str, metric: &str) -> Option<Interval> {
        self.comparisons
            .iter()
            .find(|it| it.arm == arm && it.metric == metric)
            .map(|it| it.interval)
    }
}

/// Three significant digits, or all those before the point. Five or more are grouped in thousands.
pub fn figure(value: f64) -> String {
    let decimals =
        if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) };
    let mut text = format!("{:.*}", decimals as usize, value + 0.0);
    if value.abs() >= 10_000.0 && value.is_finite() {
        let first = usize::from(value < 0.0) + 1;
        (first..text.len() - 2).rev().step_by(3).for_each(|at| text.insert(at, ','));
    }
    text
}
