//! The units of recent conversations, so that their next messages need not ask the store.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;

use crate::store::{Binding, Id};

/// The store's keys have at most 200 bytes, so these take at most about 60 MB.
const IDS: NonZero<usize> = NonZero::new(100_000).expect("not zero");

type Units = LruCache<String, Arc<str>>;

pub struct UnitCache {
    /// A binding never changes its unit, so an entry cannot go stale.
    units: Mutex<Units>,
    bindings: AtomicU64,
}

impl UnitCache {
    pub(super) fn new() -> Self {
        // Resized, since `new` would take all its memory at once.
        let mut units = LruCache::unbounded();
        units.resize(IDS);
        Self { units: Mutex::new(units), bindings: AtomicU64::new(0) }
    }

    pub fn get(&self, agent: &str, kind: Id, id: &str) -> Option<String> {
        self.units().get(&key(agent, kind, id)).map(|unit| unit.to_string())
    }

    pub fn remember(&self, binding: &Binding) {
        self.bindings.fetch_add(1, Ordering::Relaxed);
        let unit = Arc::<str>::from(&*binding.unit);
        for (kind, id) in [(Id::Context, &binding.context), (Id::Task, &binding.task)] {
            if let Some(key) = id.as_ref().map(|id| key(&binding.agent, kind, id)) {
                self.units().get_or_insert(key, || unit.clone());
            }
        }
    }

    /// How many there have been, so that the guardrail looks only when there is something new.
    pub(super) fn bindings(&self) -> u64 {
        self.bindings.load(Ordering::Relaxed)
    }

    fn units(&self) -> MutexGuard<'_, Units> {
        self.units.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An agent's name has no slash.
fn key(agent: &str, kind: Id, id: &str) -> String {
    [agent, if kind == Id::Task { "/t/" } else { "/c/" }, id].concat()
}
