//! The state of one policy in one place, within its limits.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::entries::{Entries, Full, Key, Row, SECOND};
use super::outcomes::{Observation, Outcomes, Tally};

/// With its scope's name, a key has to fit an entry of PostgreSQL's index.
const MAX_KEY_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 64 << 10;

/// Times are in microseconds.
const WARNING_PAUSE: i64 = 60 * SECOND;

pub(super) struct Shared {
    pub limit: AtomicU64,
    pub replica: i64,
    /// Where its clock stands still, in microseconds since 1970. It is 0 while the clock runs.
    pub frozen_at: AtomicI64,
}

pub struct Scope {
    /// Such as `agents.desk/guards/rate-limit`.
    pub name: Arc<str>,
    shared: Arc<Shared>,
    inner: Mutex<Inner>,
    /// In an overlay, the scope from which each key is copied when it is first used.
    base: Option<Arc<Scope>>,
}

#[derive(Default)]
struct Inner {
    entries: Entries,
    /// They have a limit of their own, so that neither can crowd the other out.
    outcomes: Outcomes,
    refusals: u64,
    warned_at: i64,
}

/// Why something was not kept.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the key is longer than the limit of {MAX_KEY_BYTES} bytes")]
    LongKey,
    #[error("the value is larger than the limit of 64 KiB")]
    LargeValue,
    #[error("the policy's state is at its limit of {0} (policies.state)")]
    Full(ByteSize),
    #[error("the policy has too many metrics that it never reads")]
    ManyMetrics,
    #[error("the amount and the total must be finite")]
    NotFinite,
    #[error("a window lasts at least 1 second")]
    NoWindow,
}

/// What the store has yet to hear of.
pub struct Changes {
    pub rows: Vec<Row>,
    pub observations: Vec<Observation>,
}

impl Scope {
    pub(super) fn new(name: Arc<str>, shared: Arc<Shared>, base: Option<Arc<Self>>) -> Self {
        Self { name, shared, inner: Mutex::default(), base }
    }

    /// With whether it is a secret.
    pub fn get(&self, key: &str) -> Option<(String, bool)> {
        self.copy_from_base(key, 0);
        let (inner, key) = (self.lock(), Key { name: key.into(), seconds: 0 });
        Some((inner.entries.get(&key, self.now())?, inner.entries.is_secret(&key)))
    }

    pub fn set(
        &self,
        key: &str,
        value: Option<&str>,
        seconds: u32,
        is_secret: bool,
    ) -> Result<(), Refusal> {
        self.change(|inner, now, limit| match value {
            _ if key.len() > MAX_KEY_BYTES => Err(Refusal::LongKey),
            Some(value) if value.len() > MAX_VALUE_BYTES => Err(Refusal::LargeValue),
            _ => {
                let value = value.filter(|_| seconds > 0).map(|it| (it.to_owned(), seconds));
                inner.entries.set(key, value, now, limit).map_err(|Full| full(limit))?;
                if is_secret {
                    inner.entries.hide(&Key { name: key.into(), seconds: 0 });
                }
                Ok(())
            }
        })
    }

    /// Adds to the key's total in the present window, and gives the new total.
    pub fn count(&self, key: &str, amount: f64, seconds: u32) -> Result<f64, Refusal> {
        self.copy_from_base(key, seconds);
        self.change(|inner, now, limit| match seconds {
            _ if key.len() > MAX_KEY_BYTES => Err(Refusal::LongKey),
            0 => Err(Refusal::NoWindow),
            _ => {
                let total =
                    inner.entries.add(Key { name: key.into(), seconds }, amount, now, limit);
                total.map_err(|Full| full(limit))?.ok_or(Refusal::NotFinite)
            }
        })
    }

    pub fn tally(&self, label: &str, metric: &str) -> Tally {
        match &self.base {
            Some(base) => base.lock().outcomes.peek(label, metric),
            None => self.lock().outcomes.tally(label, metric),
        }
    }

    /// A later value for the same `subject`, or for the same `message`, replaces this one.
    pub fn observe(
        &self,
        subject: i64,
        message: Option<i64>,
        label: &str,
        metric: &str,
        value: f64,
    ) -> Result<(), Refusal> {
        self.change(|inner, at, limit| {
            if !inner.outcomes.takes(metric) {
                return Err(Refusal::ManyMetrics);
            }
            let observation = Observation {
                subject,
                message,
                label: label.into(),
                metric: metric.into(),
                value,
                at,
            };
            inner.outcomes.add(observation, true, limit).map_err(|Full| full(limit))
        })
    }

    /// Takes in what another replica has written. That one had the same limit, so there is room for two.
    pub fn merge_row(&self, row: Row) {
        let _ = self.change(|inner, now, limit| {
            inner.entries.merge(row, now, limit.saturating_mul(2)).map_err(|Full| full(limit))
        });
    }

    pub fn merge_observation(&self, observation: Observation) {
        let _ = self.change(|inner, _, limit| {
            inner
                .outcomes
                .add(observation, false, limit.saturating_mul(2))
                .map_err(|Full| full(limit))
        });
    }

    pub fn has_changes(&self) -> bool {
        let inner = self.lock();
        inner.entries.has_changes() || inner.outcomes.has_changes()
    }

    pub fn take_changes(&self) -> Changes {
        let mut inner = self.lock();
        Changes {
            rows: inner.entries.take_changes(self.shared.replica),
            observations: inner.outcomes.take_changes(),
        }
    }

    /// Puts back changes that the store did not take.
    pub fn restore(&self, changes: Changes) {
        let mut inner = self.lock();
        inner.entries.restore(changes.rows);
        inner.outcomes.restore(changes.observations);
    }

    /// Forgets one key's value and counts, or else everything.
    pub fn clear(&self, key: Option<&str>) {
        let mut inner = self.lock();
        inner.entries.clear(key);
        if key.is_none() {
            inner.outcomes = Outcomes::default();
        }
    }

    /// Frees what has expired. Outcomes last for `retention`.
    pub fn purge(&self, retention: Duration) {
        let (mut inner, now) = (self.lock(), self.now());
        inner.entries.purge(now);
        inner
            .outcomes
            .purge(now.saturating_sub(retention.as_micros().try_into().unwrap_or(i64::MAX)));
    }

    /// Its memory, and how many writes it has refused.
    pub fn usage(&self) -> (usize, u64) {
        let inner = self.lock();
        (inner.entries.bytes + inner.outcomes.bytes, inner.refusals)
    }

    pub fn has_refused_lately(&self) -> bool {
        self.now() - self.lock().warned_at < 2 * WARNING_PAUSE
    }

    pub fn summary(&self) -> Value {
        let ((bytes, refusals), inner) = (self.usage(), self.lock());
        let (keys, outcomes) = (inner.entries.live(self.now()).count(), inner.outcomes.len());
        json!({ "scope": self.name, "keys": keys, "outcomes": outcomes, "bytes": bytes, "refusals": refusals })
    }

    /// The first `most` keys, and as many outcomes, whose key or label starts with `prefix`.
    pub fn contents(&self, prefix: &str, most: usize) -> Value {
        let (mut contents, inner) = (self.summary(), self.lock());
        contents["entries"] = inner.entries.list(prefix, most, self.now()).into();
        contents["tallies"] = inner.outcomes.list(prefix, most).into();
        contents
    }

    fn copy_from_base(&self, name: &str, seconds: u32) {
        if let Some(base) = &self.base {
            self.lock()
                .entries
                .copy_missing(Key { name: name.into(), seconds }, &base.lock().entries);
        }
    }

    fn change<T>(
        &self,
        change: impl FnOnce(&mut Inner, i64, usize) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (mut inner, now) = (self.lock(), self.now());
        let changed = change(&mut inner, now, self.shared.limit.load(Ordering::Relaxed) as usize);
        if let Err(refusal) = &changed {
            inner.refusals += 1;
            if now - inner.warned_at > WARNING_PAUSE {
                inner.warned_at = now;
                tracing::warn!(
                    scope = &*self.name,
                    cause = refusal.to_string(),
                    "state was not kept"
                );
            }
        }
        changed
    }

    /// Microseconds since 1970.
    fn now(&self) -> i64 {
        match self.shared.frozen_at.load(Ordering::Relaxed) {
            0 => micros(SystemTime::now()),
            frozen => frozen,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn micros(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}

fn full(limit: usize) -> Refusal {
    Refusal::Full(ByteSize(limit as u64))
}
