//! The latest values of each metric, for the messages with each label.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::entries::Full;
use crate::experiment::metric;

/// How many values are kept of one metric and label.
pub const LATEST: usize = 1000;

/// Feedback may name any metric. Past this many, only those that the policy reads are kept.
const MAX_UNREAD_METRICS: usize = 32;
const MAX_METRICS: usize = 256;

/// In microseconds. A series with no value for so long gives way when there is no other room.
const STALE: i64 = 3_600_000_000;

/// About what the maps take for a series, with its label at its longest.
const SERIES_BYTES: usize = 640;

/// With its subject's place in the set of them.
const POINT_BYTES: usize = size_of::<Point>() + 16;

#[derive(Debug, Clone)]
pub struct Observation {
    /// What the value is about.
    pub subject: i64,
    /// The message that it counts for, if that can be rated under other subjects too.
    pub message: Option<i64>,
    pub label: String,
    pub metric: String,
    pub value: f64,
    pub at: i64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u32,
    pub mean: f64,
    pub variance: f64,
}

#[derive(Default)]
pub(super) struct Outcomes {
    /// By metric and label, oldest first.
    series: BTreeMap<String, BTreeMap<String, VecDeque<Point>>>,
    /// The metric and label of each series that has an unsaved point.
    unsaved: BTreeSet<(String, String)>,
    /// Of all the points, so that only a repeat has to search them.
    subjects: HashSet<i64>,
    pub bytes: usize,
}

struct Point {
    subject: i64,
    /// Its message, or else its subject again.
    message: i64,
    at: i64,
    value: f64,
    is_unsaved: bool,
    /// Whether its message has a later value. It is kept, since that one may move to another message.
    is_outdated: bool,
}

impl Outcomes {
    /// Also notes that the metric is read, so that its values are kept.
    pub fn tally(&mut self, label: &str, name: &str) -> Tally {
        let is_new = !self.series.contains_key(name);
        if is_new && self.series.len() < MAX_METRICS && metric::check_name(name).is_ok() {
            self.series.insert(name.into(), BTreeMap::new());
        }
        self.peek(label, name)
    }

    pub fn peek(&self, label: &str, name: &str) -> Tally {
        self.series.get(name).and_then(|labels| labels.get(label)).map(tally).unwrap_or_default()
    }

    pub fn takes(&self, name: &str) -> bool {
        self.series.len() < MAX_UNREAD_METRICS
            || self.series.contains_key(name)
            || metric::BUILT_IN.contains(&name)
    }

    pub fn add(
        &mut self,
        Observation { subject, message, label, metric: name, value, at }: Observation,
        is_unsaved: bool,
        limit: usize,
    ) -> Result<(), Full> {
        let known = self.series.get(&name).and_then(|labels| labels.get(&label));
        let growth = known
            .map_or(SERIES_BYTES + POINT_BYTES, |it| POINT_BYTES * usize::from(it.len() < LATEST));
        while growth > 0 && self.bytes + growth > limit {
            self.forget_stalest(at - STALE, &label).ok_or(Full)?;
        }
        let labels = self.series.entry(name.clone()).or_default();
        // Feedback on a conversation moves to the label of its latest message.
        if !self.subjects.insert(subject)
            && let Some((earlier, series)) = labels
                .values_mut()
                .find_map(|it| Some((it.iter().position(|point| point.subject == subject)?, it)))
        {
            if series[earlier].at > at {
                return Ok(());
            }
            let removed = series.remove(earlier).expect("it was just found");
            count_latest_of(removed.message, series);
            self.bytes -= POINT_BYTES;
        }
        let series = labels.entry(label.clone()).or_insert_with(|| {
            self.bytes += SERIES_BYTES;
            VecDeque::new()
        });
        series.insert(
            series.partition_point(|point| point.at <= at),
            Point {
                subject,
                message: message.unwrap_or(subject),
                at,
                value,
                is_unsaved,
                is_outdated: false,
            },
        );
        message.into_iter().for_each(|message| count_latest_of(message, series));
        match (series.len() > LATEST).then(|| series.pop_front()).flatten() {
            Some(oldest) => _ = self.subjects.remove(&oldest.subject),
            None => self.bytes += POINT_BYTES,
        }
        self.unsaved.extend(is_unsaved.then_some((name, label)));
        Ok(())
    }

    /// Makes room by forgetting a series that has had no value since `before`, under any label but this one.
    fn forget_stalest(&mut self, before: i64, kept: &str) -> Option<()> {
        let latest = |series: &VecDeque<Point>| series.back().map_or(i64::MIN, |point| point.at);
        let all = self.series.iter().flat_map(|(metric, labels)| {
            labels.iter().map(move |(label, series)| (latest(series), metric, label))
        });
        let (_, metric, label) = all.filter(|it| it.0 < before && it.2 != kept).min()?;
        let (metric, label) = (metric.clone(), label.clone());
        let series = self.series.get_mut(&metric)?.remove(&label)?;
        self.bytes -= SERIES_BYTES + series.len() * POINT_BYTES;
        series.iter().for_each(|point| _ = self.subjects.remove(&point.subject));
        Some(())
    }

    pub fn has_changes(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn take_changes(&mut self) -> Vec<Observation> {
        let mut changes = Vec::new();
        for (metric, label) in std::mem::take(&mut self.unsaved) {
            for Point { subject, message, at, value, is_unsaved, .. } in
                self.points(&metric, &label)
            {
                if std::mem::take(is_unsaved) {
                    changes.push(Observation {
                        subject: *subject,
                        message: Some(*message).filter(|it| it != subject),
                        label: label.clone(),
                        metric: metric.clone(),
                        value: *value,
                        at: *at,
                    });
                }
            }
        }
        changes
    }

    pub fn restore(&mut self, observations: Vec<Observation>) {
        for Observation { subject, label, metric, .. } in observations {
            self.points(&metric, &label)
                .filter(|point| point.subject == subject)
                .for_each(|point| point.is_unsaved = true);
            self.unsaved.insert((metric, label));
        }
    }

    fn points(&mut self, metric: &str, label: &str) -> impl Iterator<Item = &mut Point> {
        self.series.get_mut(metric).and_then(|labels| labels.get_mut(label)).into_iter().flatten()
    }

    /// Forgets the values from before `oldest`.
    pub fn purge(&mut self, oldest: i64) {
        self.bytes = 0;
        self.series.retain(|_, labels| {
            let was_empty = labels.is_empty();
            labels.retain(|_, series| {
                for old in series.drain(..series.partition_point(|point| point.at < oldest)) {
                    self.subjects.remove(&old.subject);
                }
                self.bytes +=
                    usize::from(!series.is_empty()) * SERIES_BYTES + series.len() * POINT_BYTES;
                !series.is_empty()
            });
            was_empty || !labels.is_empty()
        });
    }

    pub fn len(&self) -> usize {
        self.series.values().map(BTreeMap::len).sum()
    }

    pub fn list(&self, prefix: &str, most: usize) -> Vec<Value> {
        let all = self.series.iter().flat_map(|(metric, labels)| {
            labels.iter().map(move |(label, series)| (label, metric, series))
        });
        let mut found = Vec::from_iter(all.filter(|(label, ..)| label.starts_with(prefix)));
        found.sort_unstable_by_key(|(label, metric, _)| (*label, *metric));
        let describe = |(label, metric, series)| {
            let Tally { count, mean, variance } = tally(series);
            json!({ "label": label, "metric": metric, "count": count, "mean": mean, "variance": variance })
        };
        found.into_iter().take(most).map(describe).collect()
    }
}

fn count_latest_of(message: i64, series: &mut VecDeque<Point>) {
    let latest_first = series.iter_mut().rev().filter(|point| point.message == message);
    latest_first.enumerate().for_each(|(age, point)| point.is_outdated = age > 0);
}

/// The variance is the sample's.
fn tally(series: &VecDeque<Point>) -> Tally {
    let values = || series.iter().filter(|point| !point.is_outdated).map(|point| point.value);
    let (count, sum) = values().fold((0.0_f64, 0.0), |(count, sum), it| (count + 1.0, sum + it));
    let mean = sum / count.max(1.0);
    let squares = values().fold(0.0, |sum, value| sum + (value - mean).powi(2));
    Tally { count: count as u32, mean, variance: squares / (count - 1.0).max(1.0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(outcomes: &mut Outcomes, subject: i64, label: &str, value: f64, at: i64) {
        let observation = Observation {
            subject,
            message: None,
            label: label.into(),
            metric: "m".into(),
            value,
            at,
        };
        assert!(outcomes.add(observation, true, usize::MAX).is_ok());
    }

    #[test]
    fn only_the_latest_values_count_in_whatever_order_they_come() {
        let (outcomes, mut times) = (&mut Outcomes::default(), Vec::from_iter(0..1500));
        fastrand::Rng::with_seed(13).shuffle(&mut times);
        times.into_iter().for_each(|at| add(outcomes, at, "a", at as f64, at));
        let Tally { count, mean, variance } = outcomes.tally("a", "m");
        assert_eq!((count, mean, variance.round()), (1000, 999.5, 83_417.0));
        let bytes = outcomes.bytes;
        outcomes.purge(0);
        assert_eq!((outcomes.bytes, outcomes.take_changes().len()), (bytes, 1000));
    }

    #[test]
    fn only_a_label_that_has_long_had_no_value_gives_way() {
        let outcomes = &mut Outcomes::default();
        let mut add = |label: &str, at: i64| {
            let (label, metric) = (label.into(), "m".into());
            let observation =
                Observation { subject: at, message: None, label, metric, value: 1.0, at };
            outcomes.add(observation, true, 2 * (SERIES_BYTES + POINT_BYTES)).is_ok()
        };
        let kept = [add("a", 0), add("b", STALE), add("c", STALE - 1), add("c", STALE + 1)];
        assert_eq!(kept, [true, true, false, true]);
        assert_eq!(["a", "b", "c"].map(|it| outcomes.peek(it, "m").count), [0, 1, 1]);
    }

    #[test]
    fn a_later_value_replaces_its_subjects_under_any_label() {
        let outcomes = &mut Outcomes::default();
        for (label, value, at) in [("a", 1.0, 1), ("b", 3.0, 3), ("a", 2.0, 2)] {
            add(outcomes, 7, label, value, at);
        }
        assert_eq!(outcomes.tally("a", "m"), Tally::default());
        assert_eq!(outcomes.tally("b", "m"), Tally { count: 1, mean: 3.0, variance: 0.0 });
    }
}
