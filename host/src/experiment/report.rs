//! A phase's results, in the shape that the API gives them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use super::stats::Interval;
pub use super::verdict::figure;
use super::{Moments, Stops, Tally, metric, verdict};

/// How many points a comparison's timeline has at most.
const TIMELINE_POINTS: usize = 80;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    pub phase: String,
    pub agents: Vec<String>,
    pub metric: String,
    pub lower_is_better: bool,
    pub alpha: f64,
    /// Why everyone goes to the control, if they do.
    pub stopped: Option<String>,
    pub winner: Option<String>,
    pub verdict: String,
    pub warnings: Vec<String>,
    pub arms: Vec<ArmReport>,
    pub comparisons: Vec<Comparison>,
    /// Requests that a stop sent to the control, which are not measured.
    pub diverted: u64,
    /// Requests that were routed while the store could not take them.
    pub unrecorded: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ArmReport {
    pub name: String,
    pub policy: String,
    pub weight: f64,
    pub stopped: Option<String>,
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

impl Tally {
    pub fn report(mut self, stops: &Stops, unrecorded: u64) -> Report {
        let mut arms = self.arm_reports();
        arms.iter_mut().for_each(|arm| arm.stopped = stops.arms.get(&arm.name).cloned());
        let design = &self.design;
        let mut report = Report {
            name: design.name.clone(),
            phase: design.phase.clone(),
            agents: design.agents.clone(),
            metric: design.metric.clone(),
            lower_is_better: design.lower_is_better,
            alpha: design.alpha,
            stopped: stops.whole.clone(),
            winner: None,
            verdict: String::new(),
            warnings: Vec::new(),
            comparisons: (0..self.metrics.len())
                .flat_map(|metric| self.comparisons(metric))
                .collect(),
            arms,
            diverted: self.diverted,
            unrecorded,
        };
        (report.winner, report.verdict) = verdict::judge(&report);
        report.warnings = verdict::warnings(&report, &self);
        report
    }

    fn comparisons(&self, metric: usize) -> Vec<Comparison> {
        let (name, moments) = (&self.metrics[metric], self.moments(metric));
        let plotted = *name == self.design.metric || name == metric::LATENCY;
        let compared = self.design.challengers().filter_map(|(index, arm)| {
            Some(Comparison {
                interval: Interval::between(moments[0], moments[index], &self.design)?,
                arm: arm.name.clone(),
                metric: name.clone(),
                timeline: if plotted { self.timeline(index, metric) } else { Vec::new() },
            })
        });
        compared.collect()
    }

    fn timeline(&self, arm: usize, metric: usize) -> Vec<Point> {
        let units = self.units.iter().filter(|unit| unit.arm == 0 || unit.arm == arm);
        let values: Vec<_> = units.filter_map(|unit| Some((unit, unit.mean(metric)?))).collect();
        let mut pair = [Moments::default(); 2];
        let points = values.chunks(values.len().div_ceil(TIMELINE_POINTS)).filter_map(|batch| {
            batch.iter().for_each(|(unit, value)| pair[usize::from(unit.arm == arm)].add(*value));
            let interval = Interval::between(pair[0], pair[1], &self.design)?;
            Some(Point {
                at_ms: batch.last()?.0.first_seen / 1000,
                units: pair[0].n + pair[1].n,
                interval,
            })
        });
        points.collect()
    }
}

impl Report {
    pub fn interval(&self, arm: &str, metric: &str) -> Option<Interval> {
        self.comparisons
            .iter()
            .find(|it| it.arm == arm && it.metric == metric)
            .map(|it| it.interval)
    }
}
