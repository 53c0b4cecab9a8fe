//! How an agent has done lately, for policies that route by it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::policy::Health;

const WINDOW: Duration = Duration::from_secs(60);
const SAMPLES: usize = 256;

#[derive(Default)]
pub struct HealthStats {
    recent: Mutex<Recent>,
    is_down: AtomicBool,
}

#[derive(Default)]
struct Recent {
    samples: VecDeque<Sample>,
    open: u32,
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
        self.recent().open += 1;
        InFlight { stats: self.clone(), started: Instant::now(), failed: false }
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
