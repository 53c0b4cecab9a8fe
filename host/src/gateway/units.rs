//! How recent conversations began, so that their next messages need not ask the store.

use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::store::{Binding, Id, Origin};

/// A unit has at most 200 bytes, so these take at most about 40 MB.
const IDS: NonZero<usize> = NonZero::new(100_000).expect("not zero");

/// By a hash of the agent, the kind of id and the id.
type Units = LruCache<u128, Arc<Origin>>;

pub struct UnitCache {
    /// A request never changes its unit, its phase or its arm, so an entry cannot go stale.
    units: Mutex<Units>,
    seed: u64,
}

impl UnitCache {
    pub(super) fn new() -> Self {
        // Resized, since `new` would take all its memory at once.
        let mut units = LruCache::unbounded();
        units.resize(IDS);
        Self { units: Mutex::new(units), seed: rand::random() }
    }

    pub fn get(&self, agent: &str, kind: Id, id: &str) -> Option<Arc<Origin>> {
        self.units().get(&self.key(agent, kind, id)).cloned()
    }

    pub fn remember(&self, binding: &Binding) {
        let ids = [(Id::Context, &binding.context), (Id::Task, &binding.task)];
        let keys = ids.map(|(kind, id)| Some(self.key(&binding.agent, kind, id.as_ref()?)));
        let origin = Arc::new(binding.origin());
        let mut units = self.units();
        for key in keys.into_iter().flatten() {
            units.get_or_insert(key, || origin.clone());
        }
    }

    fn key(&self, agent: &str, kind: Id, id: &str) -> u128 {
        let scope = xxh3_64_with_seed(agent.as_bytes(), self.seed.wrapping_add(kind as u64));
        xxh3_128_with_seed(id.as_bytes(), scope)
    }

    fn units(&self) -> MutexGuard<'_, Units> {
        self.units.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
