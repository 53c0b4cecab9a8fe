//! What the listeners share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use tokio::sync::Notify;

use super::experiments::{ExperimentCache, Reading};
use super::pushed::Pushed;
use super::snapshot::Snapshot;
use super::sync::SharedState;
use super::units::UnitCache;
use crate::state::State;
use crate::store::{self, Store};
use crate::telemetry::Metrics;
use crate::telemetry::traffic::Traffic;

pub struct Gateway {
    /// Replaced whole at each reload. A request keeps the one it started with.
    snapshot: ArcSwap<Snapshot>,
    /// Told when a new configuration has taken effect.
    pub(super) reloaded: Notify,
    /// Told at every new snapshot.
    replaced: Notify,
    /// Whether a request has come since this was last cleared.
    pub(super) is_in_use: AtomicBool,
    pub store: Arc<Store>,
    pub pushed: Arc<Pushed>,
    pub state: SharedState,
    pub experiments: ExperimentCache,
    pub units: UnitCache,
    pub metrics: Metrics,
    pub traffic: Traffic,
}

impl Gateway {
    pub fn new(snapshot: Snapshot, store: Arc<Store>, pushed: Arc<Pushed>) -> Arc<Self> {
        let state = State::new(snapshot.config.policies.state, None);
        Self::with_state(snapshot, store, pushed, state)
    }

    /// One whose policies read this one's state. Its writes, its metrics and its groups' turns are its own.
    pub fn for_dry_run(&self) -> anyhow::Result<Arc<Self>> {
        let (snapshot, state) = (self.snapshot().rebuilt()?, self.state.local.overlay());
        Ok(Self::with_state(snapshot, self.store.clone(), self.pushed.clone(), state))
    }

    fn with_state(
        snapshot: Snapshot,
        store: Arc<Store>,
        pushed: Arc<Pushed>,
        state: State,
    ) -> Arc<Self> {
        Arc::new(Self {
            state: SharedState::new(state, store.clone()),
            snapshot: ArcSwap::from_pointee(snapshot),
            reloaded: Notify::new(),
            replaced: Notify::new(),
            is_in_use: AtomicBool::new(false),
            store,
            pushed,
            experiments: ExperimentCache::default(),
            units: UnitCache::new(),
            metrics: Metrics::new(),
            traffic: Traffic::new(store::now() as u64 / 1000),
        })
    }

    /// Whether the latest write of any kind has failed.
    pub fn is_store_failing(&self) -> bool {
        self.store.committer.is_down()
            || self.store.decisions.is_failing()
            || self.state.is_failing()
    }

    pub fn note_use(&self) {
        // Read first, since every worker would otherwise write to the same cache line.
        if !self.is_in_use.load(Ordering::Relaxed) {
            self.is_in_use.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn replace(&self, snapshot: Snapshot) {
        let config = snapshot.config.clone();
        self.state.local.set_limit(config.policies.state);
        if !Arc::ptr_eq(&self.snapshot.swap(Arc::new(snapshot)).config, &config) {
            self.reloaded.notify_waiters();
        }
        self.replaced.notify_waiters();
    }

    /// Waits for a snapshot of which `holds` is true.
    pub async fn snapshot_where(&self, holds: impl Fn(&Snapshot) -> bool) -> Arc<Snapshot> {
        loop {
            let (replaced, snapshot) = (self.replaced.notified(), self.snapshot());
            if holds(&snapshot) {
                return snapshot;
            }
            replaced.await;
        }
    }

    pub async fn read_experiments(&self) -> Result<Arc<Reading>, store::Error> {
        self.experiments.read(&self.store, &self.snapshot().designs).await
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }
}
