//! Folds a phase's requests and feedback into one value for each unit and metric.
//!
//! Requests from one unit are not independent, so every comparison is made between units.

use std::collections::{BTreeMap, HashMap};

use super::design::{Design, Enrolment};
use super::metric;
use super::report::{ArmReport, Latency, Summary};
use super::stats::Moments;

/// Feedback can name any metric. Beyond this many, further ones are stored but not reported.
const MAX_METRICS: usize = 64;
const LATENCY: usize = 0;
const ERROR_RATE: usize = 1;

pub struct Request {
    pub unit: String,
    pub arm: String,
    /// Microseconds since 1970.
    pub at: i64,
    pub enrolment: Enrolment,
    pub task: Option<String>,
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

pub(super) struct Unit {
    pub arm: usize,
    pub first_seen: i64,
    pub enrolment: Enrolment,
    /// By the metric's index: the sum of its values, and their number.
    sums: Vec<(f64, u32)>,
}

impl Unit {
    pub fn mean(&self, metric: usize) -> Option<f64> {
        self.sums
            .get(metric)
            .filter(|(_, count)| *count > 0)
            .map(|(sum, count)| sum / f64::from(*count))
    }

    fn add(&mut self, metric: usize, value: f64) {
        self.sums.resize(self.sums.len().max(metric + 1), (0.0, 0));
        self.sums[metric].0 += value;
        self.sums[metric].1 += 1;
    }
}

pub struct Tally {
    pub(super) design: Design,
    /// In the order in which they first appeared.
    pub(super) units: Vec<Unit>,
    pub(super) metrics: Vec<String>,
    pub(super) has_more_metrics: bool,
    pub(super) diverted: u64,
    by_name: HashMap<String, usize>,
    arms: Vec<ArmTally>,
}

#[derive(Default)]
struct ArmTally {
    counts: ArmReport,
    latencies_us: Vec<i64>,
    transcoding_us: i64,
    last_states: HashMap<String, String>,
}

impl Tally {
    pub fn new(design: Design) -> Self {
        let mut metrics = Vec::from([metric::LATENCY, metric::ERROR_RATE].map(String::from));
        metrics.extend((!metrics.contains(&design.metric)).then(|| design.metric.clone()));
        Self {
            arms: design.arms.iter().map(|_| ArmTally::default()).collect(),
            design,
            units: Vec::new(),
            metrics,
            has_more_metrics: false,
            diverted: 0,
            by_name: HashMap::new(),
        }
    }

    /// Requests must come oldest first, and before any feedback.
    pub fn add_request(&mut self, Request { unit, arm, at, enrolment, task, outcome }: Request) {
        let arm = self.design.arms.iter().position(|it| it.name == arm);
        let Some(arm) = arm.filter(|_| enrolment != Enrolment::Diverted) else {
            self.diverted += 1;
            return;
        };
        let index = *self.by_name.entry(unit).or_insert_with(|| {
            self.units.push(Unit { arm, first_seen: at, enrolment, sums: Vec::new() });
            self.arms[arm].counts.units += 1;
            self.units.len() - 1
        });
        self.arms[arm].counts.requests += 1;
        if let Some(outcome) = outcome {
            self.units[index].add(LATENCY, outcome.latency_us as f64 / 1000.0);
            self.units[index].add(ERROR_RATE, outcome.failed.into());
            self.arms[arm].add(task, outcome);
        }
    }

    pub fn add_feedback(&mut self, unit: &str, metric: String, value: f64) {
        let Some(&unit) = self.by_name.get(unit) else { return };
        let index =
            self.metrics.iter().position(|known| *known == metric).unwrap_or(self.metrics.len());
        if index == MAX_METRICS {
            self.has_more_metrics = true;
            return;
        }
        self.metrics.extend((index == self.metrics.len()).then_some(metric));
        self.units[unit].add(index, value);
    }

    /// For each arm, the units' values of a metric.
    pub(super) fn moments(&self, metric: usize) -> Vec<Moments> {
        let mut arms = vec![Moments::default(); self.arms.len()];
        for unit in &self.units {
            unit.mean(metric).into_iter().for_each(|value| arms[unit.arm].add(value));
        }
        arms
    }

    pub(super) fn arm_reports(&mut self) -> Vec<ArmReport> {
        let moments: Vec<_> = (0..self.metrics.len()).map(|metric| self.moments(metric)).collect();
        let arms = self.arms.iter_mut().zip(&self.design.arms).enumerate();
        arms.map(|(index, (tally, arm))| {
            let summaries = moments.iter().map(|arms| Summary {
                n: arms[index].n,
                mean: (arms[index].n > 0).then_some(arms[index].mean),
            });
            let mut states = BTreeMap::new();
            tally
                .last_states
                .values()
                .for_each(|state| *states.entry(state.clone()).or_default() += 1);
            ArmReport {
                name: arm.name.clone(),
                policy: arm.policy.clone(),
                weight: arm.weight,
                metrics: self.metrics.iter().cloned().zip(summaries).collect(),
                latency: tally.latency(),
                states,
                ..tally.counts.clone()
            }
        })
        .collect()
    }
}

impl ArmTally {
    fn add(&mut self, task: Option<String>, outcome: Outcome) {
        let counts = &mut self.counts;
        counts.errors += u64::from(outcome.failed);
        counts.abandoned += u64::from(outcome.abandoned);
        counts.fallbacks += u64::from(outcome.used_fallback);
        counts.bytes.received += outcome.bytes[0];
        counts.bytes.forwarded += outcome.bytes[1];
        counts.bytes.replied += outcome.bytes[2];
        for (modality, action) in outcome.profile.split(' ').filter_map(|part| part.split_once(':'))
        {
            *counts
                .profile
                .entry(modality.into())
                .or_default()
                .entry(action.into())
                .or_default() += 1;
        }
        self.latencies_us.push(outcome.latency_us);
        self.transcoding_us += outcome.transcoding_us;
        self.last_states.extend(task.zip(outcome.state));
    }

    fn latency(&mut self) -> Option<Latency> {
        self.latencies_us.sort_unstable();
        let sorted = &self.latencies_us;
        let nearest_rank =
            |percent: usize| sorted[(sorted.len() * percent).div_ceil(100) - 1] as f64 / 1000.0;
        (!sorted.is_empty()).then(|| Latency {
            p50_ms: nearest_rank(50),
            p95_ms: nearest_rank(95),
            transcoding_share: self.transcoding_us as f64
                / sorted.iter().sum::<i64>().max(1) as f64,
        })
    }
}
