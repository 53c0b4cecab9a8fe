//! A phase's running totals. A value that changes is taken out as it was and put in as it is, so they
//! stay exact under repeated and late feedback, in any order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::design::{Design, Enrolment};
use super::latency::{Histogram, Rank};
use super::metric;
use super::segment::{MAX_COUNTED_VALUES, OTHER};
use super::stats::Moments;
use super::sums::Sample;
use super::timeline::Timeline;
use super::unit::{Counted, Outcome, Request, Task, Unit};

/// Feedback can name any metric. Beyond this many, further ones are stored but not counted.
const MAX_METRICS: usize = 256;

/// The first few, and those that the design names, are also counted by segment and over time.
const DETAILED_METRICS: usize = 8;

const LATENCY: usize = 0;
pub(super) const ERROR_RATE: usize = 1;

/// The store holds this and its parts as arrays of their fields, so a new field goes last and needs a default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub(super) metrics: Vec<Metric>,
    pub(super) arms: Vec<ArmTotals>,
    /// By key and value, a group for each arm.
    pub(super) segments: BTreeMap<String, BTreeMap<String, Vec<Group>>>,
    pub(super) timeline: Timeline,
    pub(super) diverted: u64,
    pub(super) carried_over: u64,
    pub units: i64,
    /// When the latest request came, in microseconds since 1970.
    pub last_at: i64,
    /// When the experiment was last resumed.
    resumed: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Metric {
    pub name: String,
    pub first_at: i64,
    pub is_detailed: bool,
}

/// Some of an arm's units.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Group {
    pub units: i64,
    samples: BTreeMap<usize, Sample>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct ArmTotals {
    pub all: Group,
    /// Those that came while every arm was open.
    pub full_units: i64,
    errors_since_resume: Sample,
    pub requests: i64,
    pub errors: i64,
    pub abandoned: i64,
    pub fallbacks: i64,
    pub bytes: [i64; 3],
    pub profile: BTreeMap<String, i64>,
    pub states: BTreeMap<String, i64>,
    pub latencies: Histogram,
    pub latency_us: i64,
    pub transcoding_us: i64,
}

impl Group {
    fn count(&mut self, values: &[(usize, f64)], sign: i64) {
        self.units += sign;
        values.iter().for_each(|(metric, value)| {
            self.samples.entry(*metric).or_default().count(*value, sign)
        });
    }

    pub fn merge(&mut self, other: &Self) {
        self.units += other.units;
        for (metric, sample) in &other.samples {
            self.samples.entry(*metric).or_default().merge(sample);
        }
    }

    pub fn moments(&self, metric: Option<usize>) -> Moments {
        metric.and_then(|it| self.samples.get(&it)).map(Sample::moments).unwrap_or_default()
    }
}

impl Totals {
    pub fn new(design: &Design) -> Self {
        let metric = |name: &str| Metric { name: name.into(), first_at: 0, is_detailed: true };
        let arms = vec![ArmTotals::default(); design.arms.len()];
        Self { metrics: metric::ALWAYS_MEASURED.map(metric).into(), arms, ..Self::default() }
    }

    /// By their indexes.
    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        self.metrics.iter().map(|it| it.name.as_str())
    }

    pub fn segment_keys(&self) -> impl Iterator<Item = &str> {
        self.segments.keys().map(String::as_str)
    }

    pub(super) fn index_of(&self, metric: &str) -> Option<usize> {
        self.metrics().position(|it| it == metric)
    }

    pub fn percentile(&self, arm: usize, percent: i64) -> Option<Rank> {
        self.arms[arm].latencies.percentile(percent)
    }

    /// Each arm's error rates by unit, over the requests since the latest resume, which is at least this late.
    pub(super) fn errors_since(&self, resumed: i64) -> Vec<Moments> {
        let moments =
            |arm: &ArmTotals| (self.resumed >= resumed).then(|| arm.errors_since_resume.moments());
        self.arms.iter().map(|arm| moments(arm).unwrap_or_default()).collect()
    }

    pub fn note_resume(&mut self, at: i64) {
        if at > self.resumed {
            self.resumed = at;
            self.arms.iter_mut().for_each(|arm| arm.errors_since_resume = Sample::default());
        }
    }

    /// What counting a request leaves of it.
    pub fn as_counted(&self, request: &Request) -> Counted {
        let changing = |it: &Outcome| (it.failed, it.abandoned, it.latency_us, it.bytes[2]);
        let outcome = request.outcome.as_ref();
        Counted(self.resumed, outcome.map(changing), outcome.and_then(|it| it.cost))
    }

    /// Counts a request, in place of what it was `before`. `unit` is none until it has had one that is measured.
    pub fn count_request(
        &mut self,
        design: &Design,
        request: &Request,
        before: Option<&Counted>,
        unit: &mut Option<Unit>,
    ) -> Counted {
        let counted = self.as_counted(request);
        self.last_at = self.last_at.max(request.at);
        let Some(arm) = design.measured_arm(request.enrolment, &request.arm) else {
            let is_carried_over = request.enrolment == Enrolment::CarriedOver;
            *if is_carried_over { &mut self.carried_over } else { &mut self.diverted } +=
                u64::from(before.is_none());
            return counted;
        };
        if before == Some(&counted) {
            return counted;
        }
        unit.iter().for_each(|unit| self.count_unit(unit, -1));
        let unit = unit.get_or_insert_with(|| {
            self.units += 1;
            Unit { arm, ordinal: self.units - 1, first_seen: i64::MAX, ..Unit::default() }
        });
        if request.at < unit.first_seen {
            (unit.first_seen, unit.is_full) = (request.at, request.enrolment == Enrolment::Full);
            unit.segments.clone_from(&request.segments);
        }
        if unit.errors_since.0 != self.resumed {
            unit.errors_since = (self.resumed, Default::default());
        }
        self.arms[arm].requests += i64::from(before.is_none());
        for (Counted(resumed, changing, cost), sign) in
            before.map(|it| (it, -1)).into_iter().chain([(&counted, 1)])
        {
            let Some(((failed, abandoned, latency_us, replied), now)) =
                changing.zip(request.outcome.as_ref())
            else {
                continue;
            };
            let bytes = [now.bytes[0], now.bytes[1], replied];
            self.arms[arm]
                .count(&Outcome { failed, abandoned, latency_us, bytes, ..now.clone() }, sign);
            unit.means.entry(LATENCY).or_default().count(latency_us as f64 / 1000.0, sign);
            unit.means.entry(ERROR_RATE).or_default().count(failed.into(), sign);
            if let Some(cost) = cost {
                let index = self.admit_metric(design, metric::COST, 0).expect("it is built in");
                unit.means.entry(index).or_default().count(*cost, sign);
            }
            if *resumed == self.resumed && request.at >= self.resumed {
                unit.errors_since.1.count(failed.into(), sign);
            }
        }
        self.count_unit(unit, 1);
        counted
    }

    /// Counts a task in the `state` that a request has left it in, unless a later request is counted.
    pub fn count_task(&mut self, arm: usize, at: i64, state: &str, task: &mut Option<Task>) {
        if task.as_ref().is_none_or(|Task(latest, _)| *latest <= at) {
            let (states, before) =
                (&mut self.arms[arm].states, task.replace(Task(at, state.into())));
            if let Some(Task(_, state)) = before {
                *entry(states, &state, i64::default) -= 1;
            }
            *entry(states, state, i64::default) += 1;
        }
    }

    /// The index of a metric that feedback named at this time. None if there is no room for another.
    pub fn admit_metric(&mut self, design: &Design, name: &str, at: i64) -> Option<usize> {
        if let Some(index) = self.index_of(name) {
            self.metrics[index].first_at = self.metrics[index].first_at.min(at);
            return Some(index);
        }
        let is_named = metric::is_own(name) || design.goals().any(|goal| goal.metric == name);
        let count = self.metrics.len();
        (count < MAX_METRICS || is_named).then(|| {
            let is_detailed = count < DETAILED_METRICS || is_named;
            self.metrics.push(Metric { name: name.into(), first_at: at, is_detailed });
            count
        })
    }

    /// With a `sign` of -1, it takes a value out.
    pub fn count_feedback(&mut self, unit: &mut Unit, metric: usize, value: f64, sign: i64) {
        self.count_unit(unit, -1);
        unit.means.entry(metric).or_default().count(value, sign);
        self.count_unit(unit, 1);
    }

    /// For a phase of at most [`super::EXACT_TIMELINE_UNITS`], all of whose `units` these are.
    pub fn draw_timeline(&mut self, design: &Design, units: Vec<Unit>) {
        let plotted = Vec::from_iter([LATENCY].into_iter().chain(self.index_of(&design.metric)));
        self.timeline = Timeline::of_units(units, &plotted);
    }

    fn count_unit(&mut self, unit: &Unit, sign: i64) {
        let (mut values, arms) = (Vec::from_iter(unit.values()), self.arms.len());
        let arm = &mut self.arms[unit.arm];
        arm.all.count(&values, sign);
        arm.full_units += sign * i64::from(unit.is_full);
        if let Some(rate) =
            unit.errors_since.1.value().filter(|_| unit.errors_since.0 == self.resumed)
        {
            arm.errors_since_resume.count(rate, sign);
        }
        values.retain(|(metric, _)| self.metrics[*metric].is_detailed);
        self.timeline.count(unit, &values, sign);
        for (key, value) in &unit.segments {
            // No value ever leaves, so a unit is taken out of the segment that it was put in.
            let known = entry(&mut self.segments, key, BTreeMap::new);
            let has_room = known.len() < MAX_COUNTED_VALUES && !known.contains_key(OTHER);
            let value = if has_room || known.contains_key(&**value) { value } else { OTHER };
            let groups = entry(known, value, || vec![Group::default(); arms]);
            groups[unit.arm].count(&values, sign);
        }
    }
}

impl ArmTotals {
    fn count(&mut self, outcome: &Outcome, sign: i64) {
        self.errors += sign * i64::from(outcome.failed);
        self.abandoned += sign * i64::from(outcome.abandoned);
        self.fallbacks += sign * i64::from(outcome.used_fallback);
        self.bytes.iter_mut().zip(outcome.bytes).for_each(|(total, bytes)| *total += sign * bytes);
        for part in outcome.profile.split_whitespace() {
            *entry(&mut self.profile, part, i64::default) += sign;
        }
        self.latencies.count(outcome.latency_us, sign);
        self.latency_us += sign * outcome.latency_us;
        self.transcoding_us += sign * outcome.transcoding_us;
    }
}

/// As [`BTreeMap::entry`], with no copy of a key that is there.
fn entry<'a, T>(map: &'a mut BTreeMap<String, T>, key: &str, new: impl FnOnce() -> T) -> &'a mut T {
    if !map.contains_key(key) {
        map.insert(key.into(), new());
    }
    map.get_mut(key).expect("it is there")
}
