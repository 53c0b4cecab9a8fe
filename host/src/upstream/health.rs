//! How an agent has done lately: for policies that route by it, and to tell when it is sick.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::error::AgentProblem;
use crate::policy::Health;

const WINDOW: Duration = Duration::from_secs(60);
const SAMPLES: usize = 256;

/// An agent is sick when this many messages in a row find it so.
pub(super) const STRIKES: u32 = 3;

/// An agent that has answered no message for this long may only be slow, or it may be frozen.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct HealthStats {
    recent: Mutex<Recent>,
    is_down: AtomicBool,
    /// Whether a task is probing it.
    pub(super) is_watched: AtomicBool,
}

#[derive(Default)]
struct Recent {
    samples: VecDeque<Sample>,
    open: u32,
    signs: Signs,
}

/// What has gone wrong since its last sound answer.
#[derive(Default)]
pub(super) struct Signs {
    pub failures: u32,
    /// The cause of the last of them, or of a probe's.
    pub problem: Option<AgentProblem>,
    /// How many messages have been sent, and when the first was.
    pub unanswered: Option<(u32, Instant)>,
    /// How often it has been left out.
    pub outages: u32,
    /// What the last check for an operator has found.
    pub checked: Option<AgentProblem>,
}

impl Signs {
    /// Whether it has long been silent on at least this many messages.
    pub fn is_silent(&self, least: u32) -> bool {
        self.unanswered.is_some_and(|(count, since)| count >= least && since.elapsed() > SILENCE)
    }
}

struct Sample {
    ended: Instant,
    took: Duration,
    failed: bool,
}

/// A message that the agent is working on. One whose caller leaves counts with its time so far,
/// or an agent too slow for every caller would look idle.
pub struct InFlight {
    stats: Arc<HealthStats>,
    started: Instant,
    pub failed: bool,
}

impl HealthStats {
    pub fn open(self: &Arc<Self>) -> InFlight {
        let (started, mut recent) = (Instant::now(), self.recent());
        recent.open += 1;
        let (count, _) = recent.signs.unanswered.get_or_insert((0, started));
        *count = count.saturating_add(1);
        InFlight { stats: self.clone(), started, failed: false }
    }

    /// Takes in what a message has shown to be wrong with the agent itself, if anything.
    pub(super) fn note(&self, sickness: Option<AgentProblem>) {
        let is_unsent =
            matches!(sickness, Some(AgentProblem::Unreachable(_) | AgentProblem::NoToken(_)));
        self.with_signs(|signs| match sickness {
            None => *signs = Signs::default(),
            problem => {
                signs.failures = signs.failures.saturating_add(if is_unsent { STRIKES } else { 1 });
                signs.problem = problem;
            }
        });
    }

    pub(super) fn with_signs<T>(&self, read: impl FnOnce(&mut Signs) -> T) -> T {
        read(&mut self.recent().signs)
    }

    pub fn open_messages(&self) -> u32 {
        self.recent().open
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Ordering::Relaxed)
    }

    /// Says whether it was down before.
    pub(super) fn set_down(&self, is_down: bool) -> bool {
        self.is_down.swap(is_down, Ordering::Relaxed)
    }

    pub fn health(&self) -> Health {
        let (now, mut recent) = (Instant::now(), self.recent());
        recent.samples.retain(|sample| now - sample.ended < WINDOW);
        let errors = recent.samples.iter().filter(|sample| sample.failed).count() as u32;
        let (mut times, open) =
            (Vec::from_iter(recent.samples.iter().map(|it| it.took)), recent.open);
        drop(recent);
        times.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(times[rank].as_secs_f64() * 1000.0)
        };
        Health {
            messages: times.len() as u32,
            errors,
            median_ms: percentile(50),
            p95_ms: percentile(95),
            open,
        }
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let (ended, mut recent) = (Instant::now(), self.stats.recent());
        recent.open -= 1;
        if recent.samples.len() == SAMPLES {
            recent.samples.pop_front();
        }
        recent.samples.push_back(Sample { ended, took: ended - self.started, failed: self.failed });
    }
}
