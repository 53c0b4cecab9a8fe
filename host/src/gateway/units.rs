//! How recent conversations began, so that their next messages need not ask the store.

use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;

use crate::store::{Binding, Id, Origin};

/// The store's keys have at most 200 bytes, so these take at most about 80 MB.
const IDS: NonZero<usize> = NonZero::new(100_000).expect("not zero");

type Units = LruCache<String, Arc<Origin>>;

pub struct UnitCache {
    /// A binding never changes its unit, its phase or its arm, so an entry cannot go stale.
    units: Mutex<Units>,
}

impl UnitCache {
    pub(super) fn new() -> Self {
        // Resized, since `new` would take all its memory at once.
        let mut units = LruCache::unbounded();
        units.resize(IDS);
        Self { units: Mutex::new(units) }
    }

    pub fn get(&self, agent: &str, kind: Id, id: &str) -> Option<Arc<Origin>> {
        self.units().get(&key(agent, kind, id)).cloned()
    }

    pub fn remember(&self, binding: &Binding) {
        let (unit, phase, arm) =
            (binding.unit.clone(), binding.design.phase.clone(), binding.arm.clone());
        let origin = Arc::new(Origin { unit, phase, arm, enrolment: binding.enrolment });
        for (kind, id) in [(Id::Context, &binding.context), (Id::Task, &binding.task)] {
            if let Some(key) = id.as_ref().map(|id| key(&binding.agent, kind, id)) {
                self.units().get_or_insert(key, || origin.clone());
            }
        }
    }

    fn units(&self) -> MutexGuard<'_, Units> {
        self.units.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An agent's name has no slash.
fn key(agent: &str, kind: Id, id: &str) -> String {
    [agent, if kind == Id::Task { "/t/" } else { "/c/" }, id].concat()
}
