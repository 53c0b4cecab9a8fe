//! The state of every policy on this replica.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::SystemTime;

use bytesize::ByteSize;

use super::scope::{Scope, Shared, micros};

pub struct State {
    scopes: RwLock<BTreeMap<Arc<str>, Arc<Scope>>>,
    shared: Arc<Shared>,
    /// The scopes that an overlay reads from.
    base: BTreeMap<Arc<str>, Arc<Scope>>,
}

impl State {
    /// `limit` is for each scope. With `frozen_at`, its clock stands still.
    pub fn new(limit: ByteSize, frozen_at: Option<SystemTime>) -> Self {
        let frozen_at = frozen_at.map_or(0, micros).into();
        let shared = Shared { limit: limit.0.into(), replica: rand::random(), frozen_at };
        Self { scopes: RwLock::default(), shared: shared.into(), base: BTreeMap::new() }
    }

    /// A state that reads from this one, and keeps its own writes to itself.
    pub fn overlay(&self) -> Self {
        let base = self.scopes.read().unwrap_or_else(PoisonError::into_inner).clone();
        Self { scopes: RwLock::default(), shared: self.shared.clone(), base }
    }

    /// Stops its clock at this time.
    pub fn set_clock(&self, time: SystemTime) {
        self.shared.frozen_at.store(micros(time), Ordering::Relaxed);
    }

    pub fn set_limit(&self, limit: ByteSize) {
        self.shared.limit.store(limit.0, Ordering::Relaxed);
    }

    /// Tells this process's rows in the store from those of others, and of its own earlier runs.
    pub fn replica(&self) -> i64 {
        self.shared.replica
    }

    pub fn get(&self, name: &str) -> Option<Arc<Scope>> {
        self.scopes.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// Made on first use.
    pub fn scope(&self, name: &str) -> Arc<Scope> {
        self.get(name).unwrap_or_else(|| {
            let mut scopes = self.scopes.write().unwrap_or_else(PoisonError::into_inner);
            let new = || {
                Scope::new(name.into(), self.shared.clone(), self.base.get(name).cloned()).into()
            };
            scopes.entry(name.into()).or_insert_with(new).clone()
        })
    }

    pub fn scopes(&self) -> Vec<Arc<Scope>> {
        self.scopes.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}
