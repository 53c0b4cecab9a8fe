//! Turns a phase's tally into its report.

use super::design::Stops;
use super::report::{Comparison, Point, Report};
use super::stats::{Interval, Moments};
use super::tally::Tally;
use super::{metric, verdict};

/// How many points a comparison's timeline has at most.
const TIMELINE_POINTS: usize = 80;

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
