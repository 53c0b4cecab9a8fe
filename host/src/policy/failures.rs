//! How one version of a policy has failed on this replica, for operators.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::run::Run;

/// A failure is forgotten when decisions have gone well for this long.
const MEMORY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Failures {
    is_failing: AtomicBool,
    latest: Mutex<Option<Failed>>,
}

#[derive(Clone)]
pub struct Failed {
    /// How many have come with no long pause between them.
    pub count: u64,
    pub at: SystemTime,
    pub cause: String,
    /// The cause in the guest's own words, which may quote a message.
    pub crash: Option<String>,
}

impl Failures {
    pub fn note<T>(&self, run: &Run<T>) {
        match run.own_failure() {
            Some(failure) => {
                let count = self.recent().map_or(0, |it| it.count) + 1;
                let (cause, crash) = (failure.to_string(), run.crash().map(|it| it.to_string()));
                let failed = Failed { count, at: SystemTime::now(), cause, crash };
                *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(failed);
                self.is_failing.store(true, Relaxed);
            }
            // Cores share the flag for as long as nobody writes it.
            None if self.is_failing() && run.result.is_ok() => {
                self.is_failing.store(false, Relaxed)
            }
            None => {}
        }
    }

    /// Whether its latest decision has failed.
    pub fn is_failing(&self) -> bool {
        self.is_failing.load(Relaxed)
    }

    pub fn recent(&self) -> Option<Failed> {
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        latest.filter(|it| self.is_failing() || it.at.elapsed().unwrap_or_default() < MEMORY)
    }
}
