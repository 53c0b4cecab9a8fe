//! What the listeners share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use arc_swap::ArcSwap;
use tokio::sync::{Notify, Semaphore};

use super::backlog::Backlog;
use super::experiments::{ExperimentCache, Reading};
use super::outbox::Outbox;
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
    pub experiments: Arc<ExperimentCache>,
    pub units: UnitCache,
    /// The questions and answers that wait for judges, and the values that wait for the store.
    pub judging: Backlog,
    pub own_feedback: Backlog,
    /// One for each answer that a judge may be working on.
    pub judges: Semaphore,
    pub outbox: Outbox,
    /// The traffic listener's, once that is open.
    pub port: OnceLock<u16>,
    pub metrics: Metrics,
    /// Held while metrics are pruned, so that an old snapshot never drops a new one's series.
    pruning: Mutex<()>,
    pub traffic: Traffic,
}

impl Gateway {
    pub fn new(snapshot: Snapshot, store: Arc<Store>, pushed: Arc<Pushed>) -> Arc<Self> {
        let state = State::new(snapshot.config.policies.state, None);
        Self::with_state(snapshot, store, pushed, state, Arc::default())
    }

    /// One whose policies read this one's state, and whose experiments stand where this one's do.
    /// Its writes, its metrics and its groups' turns are its own.
    pub fn for_dry_run(&self) -> anyhow::Result<Arc<Self>> {
        let (snapshot, state) = (self.snapshot().rebuilt()?, self.state.local.overlay());
        Ok(Self::with_state(
            snapshot,
            self.store.clone(),
            self.pushed.clone(),
            state,
            self.experiments.clone(),
        ))
    }

    fn with_state(
        snapshot: Snapshot,
        store: Arc<Store>,
        pushed: Arc<Pushed>,
        state: State,
        experiments: Arc<ExperimentCache>,
    ) -> Arc<Self> {
        Arc::new(Self {
            state: SharedState::new(state, store.clone()),
            snapshot: ArcSwap::from_pointee(snapshot),
            reloaded: Notify::new(),
            replaced: Notify::new(),
            is_in_use: AtomicBool::new(false),
            store,
            pushed,
            experiments,
            units: UnitCache::new(),
            judging: Backlog::new(64 << 20),
            own_feedback: Backlog::new(8 << 20),
            judges: Semaphore::new(16),
            outbox: Outbox::default(),
            port: OnceLock::new(),
            metrics: Metrics::new(),
            pruning: Mutex::default(),
            traffic: Traffic::new(store::now() as u64 / 1000),
        })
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
        let before = {
            let _turn = self.pruning.lock();
            self.snapshot.swap(Arc::new(snapshot))
        };
        self.prune_metrics();
        if !Arc::ptr_eq(&before.config, &config) {
            self.reloaded.notify_waiters();
        }
        self.replaced.notify_waiters();
    }

    /// Drops the series of agents, policies and the like that are gone. A call that outlives a reload may bring one back.
    pub fn prune_metrics(&self) {
        let _turn = self.pruning.lock();
        let snapshot = self.snapshot();
        self.metrics.retain(|label, value| snapshot.knows(label, value));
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
