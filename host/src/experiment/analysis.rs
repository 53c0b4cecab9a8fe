//! Turns a phase's totals into its report.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::design::{Design, Stops};
use super::report::{ArmReport, Bytes, Comparison, Latency, Report, Segment, SegmentArm, Summary};
use super::segment::{MAX_VALUES, OTHER};
use super::stats::Moments;
use super::totals::{ERROR_RATE, Group, Totals};
use super::{guardrail, metric, verdict, warnings};

/// How many metrics a report has at most.
const MAX_REPORTED: usize = 64;

impl Totals {
    /// Its percentiles of latency are up to 2% low; [`Self::percentile`] leads to the exact ones.
    pub fn report(&self, design: &Design, stops: &Stops, unrecorded: u64) -> Report {
        let (metrics, groups) = (self.reported_metrics(design), self.groups());
        let mut comparisons = self.comparisons(design, &groups, &metrics, 1);
        for it in comparisons
            .iter_mut()
            .filter(|it| it.metric == design.metric || it.metric == metric::LATENCY)
        {
            let arm = design.arms.iter().position(|arm| arm.name == it.arm);
            if let Some((arm, index)) = arm.zip(self.index_of(&it.metric)) {
                let interval =
                    |control: Moments, arm: Moments| design.interval(&it.metric, control, arm, 1);
                it.timeline = self.timeline.points(index, arm, interval);
            }
        }
        let mut report = Report {
            name: design.name.clone(),
            phase: design.phase.clone(),
            agents: design.agents.clone(),
            metric: design.metric.clone(),
            lower_is_better: design.lower_is_better,
            hold: design.hold.clone(),
            alpha: design.alpha,
            stopped: stops.whole.clone(),
            winner: None,
            verdict: String::new(),
            warnings: Vec::new(),
            arms: (0..groups.len())
                .map(|arm| self.arm_report(design, stops, arm, &metrics))
                .collect(),
            comparisons,
            segments: self.segment_reports(design, &metrics),
            diverted: self.diverted,
            carried_over: self.carried_over,
            unrecorded,
        };
        let error_rates = Vec::from_iter(groups.iter().map(|it| it.moments(Some(ERROR_RATE))));
        for (arm, reason) in guardrail::breaches(design, &error_rates) {
            report.arms[arm].breach = Some(reason);
        }
        let doubts = warnings::doubts(&report, self);
        let winners = Vec::from_iter(report.segments.iter().map(|segment| {
            verdict::segment_winner(design, &report, segment).filter(|_| doubts.is_empty())
        }));
        report
            .segments
            .iter_mut()
            .zip(winners)
            .for_each(|(segment, winner)| segment.winner = winner);
        (report.winner, report.verdict) = verdict::judge(design, &report, &doubts);
        report.warnings = warnings::all(design, stops, &report, self);
        report
    }

    pub(super) fn groups(&self) -> Vec<&Group> {
        self.arms.iter().map(|arm| &arm.all).collect()
    }

    /// The built-in ones and the design's, and then the others as they first came.
    fn reported_metrics<'a>(&'a self, design: &'a Design) -> Vec<&'a str> {
        let mut known = Vec::from_iter(&self.metrics);
        known.sort_by_key(|it| it.first_at);
        let named =
            metric::ALWAYS_MEASURED.into_iter().chain(design.goals().map(|goal| goal.metric));
        let mut names = Vec::new();
        for name in named.chain(known.into_iter().map(|it| it.name.as_str())) {
            if names.len() < MAX_REPORTED && !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// `groups` has one for each arm. `alpha` is shared among this many sets of comparisons.
    pub(super) fn comparisons(
        &self,
        design: &Design,
        groups: &[&Group],
        metrics: &[&str],
        shares: usize,
    ) -> Vec<Comparison> {
        let compare = |metric: &str, (index, arm): (usize, &super::design::Arm)| {
            let moments = |arm: usize| groups[arm].moments(self.index_of(metric));
            let interval = design.interval(metric, moments(0), moments(index), shares)?;
            Some(Comparison {
                arm: arm.name.clone(),
                metric: metric.into(),
                interval,
                timeline: Vec::new(),
            })
        };
        metrics
            .iter()
            .flat_map(|metric| design.challengers().filter_map(move |arm| compare(metric, arm)))
            .collect()
    }

    fn summaries(&self, group: &Group, metrics: &[&str]) -> BTreeMap<String, Summary> {
        let summary = |name: &&str| {
            let Moments { n, mean, .. } = group.moments(self.index_of(name));
            (name.to_string(), Summary { n, mean: (n > 0).then_some(mean) })
        };
        metrics.iter().map(summary).collect()
    }

    /// By value, a group for each arm. The values with the fewest units are gathered in one.
    fn largest_segments(&self, key: &str) -> BTreeMap<&str, Vec<Group>> {
        let mut values = Vec::from_iter(self.segments.get(key).into_iter().flatten());
        values.sort_by_key(|(value, groups)| {
            (*value == OTHER, Reverse(groups.iter().map(|group| group.units).sum::<i64>()))
        });
        let mut segments = BTreeMap::new();
        for (rank, (value, groups)) in values.into_iter().enumerate() {
            let merged = segments.entry(if rank < MAX_VALUES { value } else { OTHER });
            let merged = merged.or_insert_with(|| vec![Group::default(); groups.len()]);
            merged.iter_mut().zip(groups).for_each(|(all, group)| all.merge(group));
        }
        segments
    }

    fn segment_reports(&self, design: &Design, metrics: &[&str]) -> Vec<Segment> {
        let is_detailed =
            |name: &&str| self.index_of(name).is_none_or(|it| self.metrics[it].is_detailed);
        let metrics = Vec::from_iter(metrics.iter().copied().filter(is_detailed));
        // Shared among all that may be shown, so that an interval does not depend on which values have come.
        let (shares, mut reports) = (design.segments.len() * (MAX_VALUES + 1), Vec::new());
        for by in design.segments.iter().map(ToString::to_string) {
            for (value, groups) in self.largest_segments(&by) {
                let arms = design.arms.iter().zip(&groups).map(|(arm, group)| SegmentArm {
                    name: arm.name.clone(),
                    units: group.units as u64,
                    metrics: self.summaries(group, &metrics),
                });
                reports.extend(groups.iter().any(|group| group.units > 0).then(|| Segment {
                    by: by.clone(),
                    value: value.into(),
                    arms: arms.collect(),
                    comparisons: self.comparisons(
                        design,
                        &Vec::from_iter(&groups),
                        &metrics,
                        shares,
                    ),
                    winner: None,
                }));
            }
        }
        reports
    }

    fn arm_report(
        &self,
        design: &Design,
        stops: &Stops,
        index: usize,
        metrics: &[&str],
    ) -> ArmReport {
        let (arm, totals) = (&design.arms[index], &self.arms[index]);
        let mut profile = BTreeMap::<String, BTreeMap<_, _>>::new();
        for (part, count) in &totals.profile {
            let (modality, action) = part.split_once(':').unwrap_or_default();
            profile.entry(modality.into()).or_default().insert(action.to_owned(), *count as u64);
        }
        let states = totals.states.iter().filter(|(_, count)| **count > 0);
        let percentile = |percent| Some(self.percentile(index, percent)?.low as f64 / 1000.0);
        let transcoding_share = totals.transcoding_us as f64 / totals.latency_us.max(1) as f64;
        let [received, forwarded, replied] = totals.bytes;
        ArmReport {
            name: arm.name.clone(),
            policy: arm.policy.clone(),
            members: arm.members.clone(),
            weight: arm.weight,
            stopped: stops.arms.get(&arm.name).cloned(),
            breach: None,
            shortfall: match index {
                0 => design
                    .challengers()
                    .filter(|(_, arm)| !stops.arms.contains_key(&arm.name))
                    .find_map(|(other, _)| self.shortfall(design, 0, other)),
                _ => self.shortfall(design, index, 0),
            },
            units: totals.all.units as u64,
            requests: totals.requests as u64,
            errors: totals.errors as u64,
            abandoned: totals.abandoned as u64,
            fallbacks: totals.fallbacks as u64,
            states: states.map(|(state, count)| (state.clone(), *count as u64)).collect(),
            latency: percentile(50).zip(percentile(95)).map(|(p50_ms, p95_ms)| Latency {
                p50_ms,
                p95_ms,
                transcoding_share,
            }),
            bytes: Bytes { received, forwarded, replied },
            profile,
            metrics: self.summaries(&totals.all, metrics),
        }
    }
}
