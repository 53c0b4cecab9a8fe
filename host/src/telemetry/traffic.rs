//! This replica's calls, errors and latency in each minute of the last hour, for the dashboard.
//!
//! A call only adds to totals that never reset. The first to come in a new minute notes where they stand.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;

pub const STEP_MS: u64 = 60_000;
const STEPS: u64 = 60;

/// Latencies are counted in buckets that are 9% wide, from 1 µs to over an hour.
const BUCKETS_PER_DOUBLING: f64 = 8.0;
const BUCKETS: usize = 256;

/// Where the other counts are, after the buckets.
const CALLS: usize = BUCKETS;
const ERRORS: usize = BUCKETS + 1;
const FALLBACKS: usize = BUCKETS + 2;

type Totals = [u64; BUCKETS + 3];

pub struct Traffic {
    pub started_at_ms: u64,
    totals: [AtomicU64; BUCKETS + 3],
    /// That of the latest mark.
    minute: AtomicU64,
    /// Each minute that has had a call, and the totals at its start.
    marks: Mutex<VecDeque<(u64, Box<Totals>)>>,
}

pub struct TrafficSample {
    pub ended_at_ms: u64,
    /// None for a call that carries no message.
    pub latency: Option<Duration>,
    pub has_failed: bool,
    pub fell_back: bool,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub at_ms: u64,
    pub calls: u64,
    pub messages: u64,
    pub errors: u64,
    pub fallbacks: u64,
    pub median_ms: Option<f64>,
    pub p95_ms: Option<f64>,
}

impl Traffic {
    pub fn new(started_at_ms: u64) -> Self {
        let totals = std::array::from_fn(|_| AtomicU64::new(0));
        Self { started_at_ms, totals, minute: AtomicU64::new(0), marks: Mutex::default() }
    }

    pub fn count(&self, sample: &TrafficSample) {
        let minute = sample.ended_at_ms / STEP_MS;
        if minute > self.minute.load(Relaxed) {
            self.mark(minute);
        }
        let bucket = sample.latency.map(|latency| {
            let doublings = (latency.as_secs_f64() * 1e6).max(1.0).log2();
            ((doublings * BUCKETS_PER_DOUBLING) as usize).min(BUCKETS - 1)
        });
        let others = [sample.has_failed.then_some(ERRORS), sample.fell_back.then_some(FALLBACKS)];
        for index in [Some(CALLS), bucket].into_iter().chain(others).flatten() {
            self.totals[index].fetch_add(1, Relaxed);
        }
    }

    /// Each minute of the last hour since the start, oldest first.
    pub fn steps(&self, now_ms: u64) -> Vec<Step> {
        let minutes = self.first_minute(now_ms, STEPS)..=now_ms / STEP_MS;
        minutes.map(|minute| self.between(minute, minute + 1)).collect()
    }

    /// The last so many minutes as one, the present one included.
    pub fn latest(&self, now_ms: u64, minutes: u64) -> Step {
        self.between(self.first_minute(now_ms, minutes.min(STEPS)), u64::MAX)
    }

    fn first_minute(&self, now_ms: u64, minutes: u64) -> u64 {
        (now_ms / STEP_MS + 1).saturating_sub(minutes).max(self.started_at_ms / STEP_MS)
    }

    #[cold]
    fn mark(&self, minute: u64) {
        let mut marks = self.marks.lock().unwrap_or_else(PoisonError::into_inner);
        if minute > self.minute.load(Relaxed) {
            marks.retain(|(marked, _)| marked + STEPS > minute);
            marks.push_back((minute, self.now().into()));
            self.minute.store(minute, Relaxed);
        }
    }

    fn now(&self) -> Totals {
        std::array::from_fn(|index| self.totals[index].load(Relaxed))
    }

    fn between(&self, first: u64, end: u64) -> Step {
        let marks = self.marks.lock().unwrap_or_else(PoisonError::into_inner);
        let [before, after] = [first, end].map(|minute| {
            let mark = marks.iter().find(|(marked, _)| *marked >= minute);
            mark.map_or_else(|| self.now(), |(_, totals)| **totals)
        });
        let counts: Totals = std::array::from_fn(|index| after[index] - before[index]);
        let messages = counts[..BUCKETS].iter().sum();
        let percentile = |percent: u64| {
            let (rank, mut seen) = (u64::div_ceil(messages * percent, 100).max(1), 0);
            let bucket = counts[..BUCKETS].iter().position(|count| {
                seen += count;
                seen >= rank
            })?;
            Some(((bucket as f64 + 0.5) / BUCKETS_PER_DOUBLING).exp2().round() / 1000.0)
        };
        Step {
            at_ms: first * STEP_MS,
            calls: counts[CALLS],
            messages,
            errors: counts[ERRORS],
            fallbacks: counts[FALLBACKS],
            median_ms: percentile(50),
            p95_ms: percentile(95),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_minute_has_its_own_calls_and_the_hour_forgets_older_ones() {
        let traffic = Traffic::new(STEP_MS);
        let count = |minute: u64, milliseconds: Option<u64>, has_failed: bool| {
            let (ended_at_ms, latency) =
                (minute * STEP_MS, milliseconds.map(Duration::from_millis));
            traffic.count(&TrafficSample { ended_at_ms, latency, has_failed, fell_back: false });
        };
        (1..=100).for_each(|milliseconds| count(2, Some(milliseconds), false));
        count(4, None, true);

        let steps = traffic.steps(5 * STEP_MS);
        let counts = Vec::from_iter(steps.iter().map(|it| (it.calls, it.messages, it.errors)));
        assert_eq!(counts, [(0, 0, 0), (100, 100, 0), (0, 0, 0), (1, 0, 1), (0, 0, 0)]);
        for (found, exact) in [(steps[1].median_ms, 50.0), (steps[1].p95_ms, 95.0)] {
            assert!((found.unwrap() / exact - 1.0).abs() < 0.05, "{found:?}");
        }
        assert_eq!(steps[3].median_ms, None);

        count(63, Some(1), false);
        assert_eq!(traffic.steps(63 * STEP_MS).len(), 60);
        assert_eq!([60, 1].map(|minutes| traffic.latest(63 * STEP_MS, minutes).calls), [2, 1]);
    }
}
