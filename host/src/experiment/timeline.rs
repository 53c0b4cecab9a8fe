//! A comparison as it stood while the units came in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::latency::leading;
use super::report::Point;
use super::stats::{Interval, Moments};
use super::sums::Sample;
use super::unit::Unit;

/// Up to this many units, a timeline is drawn from the units themselves, and its points are evenly spaced.
pub const EXACT_TIMELINE_UNITS: i64 = 5000;

const MAX_POINTS: u64 = 80;

/// Units are gathered in runs of at least this many, which grow with the phase, to 32 for each doubling.
const SHORTEST_RUN: i64 = 64;
const LEADING_BITS: u32 = 6;

/// By the first unit's ordinal.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Timeline(BTreeMap<i64, Run>);

/// When the last of its units appeared, and their samples by metric and by arm.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Run(i64, BTreeMap<usize, BTreeMap<usize, Sample>>);

impl Run {
    fn count(&mut self, unit: &Unit, values: impl Iterator<Item = (usize, f64)>, sign: i64) {
        self.0 = self.0.max(unit.first_seen);
        for (metric, value) in values {
            self.1.entry(metric).or_default().entry(unit.arm).or_default().count(value, sign);
        }
    }

    fn sample(&self, metric: usize, arm: usize) -> Option<&Sample> {
        self.1.get(&metric)?.get(&arm)
    }
}

impl Timeline {
    /// With a run for each unit.
    pub fn of_units(mut units: Vec<Unit>, metrics: &[usize]) -> Self {
        units.sort_by_key(|unit| (unit.first_seen, unit.ordinal));
        let run = |unit: &Unit| {
            let mut run = Run::default();
            run.count(unit, unit.values().filter(|(metric, _)| metrics.contains(metric)), 1);
            run
        };
        Self((0..).zip(units.iter().map(run)).collect())
    }

    pub fn count(&mut self, unit: &Unit, values: &[(usize, f64)], sign: i64) {
        let start = leading(unit.ordinal / SHORTEST_RUN * SHORTEST_RUN, LEADING_BITS);
        self.0.entry(start).or_default().count(unit, values.iter().copied(), sign);
    }

    pub fn points(
        &self,
        metric: usize,
        arm: usize,
        interval: impl Fn(Moments, Moments) -> Option<Interval>,
    ) -> Vec<Point> {
        let size = |run: &Run| {
            [0, arm].iter().filter_map(|it| run.sample(metric, *it)).map(Sample::size).sum::<u64>()
        };
        let total: u64 = self.0.values().map(size).sum();
        let (mut pair, mut points, mut next) =
            ([Sample::default(), Sample::default()], Vec::new(), 1);
        let step = total.div_ceil(MAX_POINTS);
        for run in self.0.values().filter(|run| size(run) > 0) {
            for (sample, arm) in pair.iter_mut().zip([0, arm]) {
                run.sample(metric, arm).into_iter().for_each(|it| sample.merge(it));
            }
            let units = pair[0].size() + pair[1].size();
            if units >= next * step || units == total {
                next = units / step + 1;
                let interval = interval(pair[0].moments(), pair[1].moments());
                points.extend(interval.map(|interval| Point {
                    at_ms: run.0 / 1000,
                    units,
                    interval,
                }));
            }
        }
        points
    }
}
