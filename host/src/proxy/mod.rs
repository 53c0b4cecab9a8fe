//! A request's way from the caller to the agent and back. [`exchange`] shows all of it.
//!
//! Depends on `a2a`, `config`, `experiment`, `policy`, `store` and `transcode`.

mod agent;
mod answer;
mod assignment;
mod auth;
mod body;
mod buffer;
mod cards;
mod collected;
mod commission;
mod consultation;
mod errand;
mod evaluation;
mod exchange;
mod fault;
mod feedback;
mod headers;
mod health;
mod impatient;
mod leg;
pub mod listener;
mod listing;
mod metrics;
mod ownership;
mod phase;
mod pushed;
mod record;
mod reload;
mod response;
mod routing;
mod shadow;
mod snapshot;
mod stream;
mod surroundings;
mod trace;
mod traffic;
mod transcoding;
mod upkeep;
mod upstream;
mod visit;
mod witness;
mod workers;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arc_swap::ArcSwap;
use tokio::sync::Notify;

pub use agent::Agent;
pub use body::{ReadError, discard, read as read_body};
pub use buffer::held as buffered_bytes;
pub use evaluation::{Contender, Tried};
pub use reload::{Loaded, Reloader};
pub use snapshot::{Route, Snapshot};
pub use trace::TRACER;
pub use traffic::{handle, turn_away};
pub use upkeep::STOP_POLL;
pub use workers::{Threads, Workers};

use crate::store::Store;
use assignment::Assigner;
use metrics::Metrics;
use pushed::Pushed;

type Response = http::Response<axum::body::Body>;

/// What the listeners share.
pub struct Gateway {
    /// Replaced whole at each reload. A request keeps the one it started with.
    snapshot: ArcSwap<Snapshot>,
    /// Told when a new configuration has taken effect.
    reloaded: Notify,
    /// Told at every new snapshot.
    replaced: Notify,
    /// Whether a request has come since upkeep last looked.
    is_in_use: AtomicBool,
    pub store: Arc<Store>,
    pub pushed: Arc<Pushed>,
    pub assigner: Assigner,
    pub metrics: Metrics,
}

impl Gateway {
    fn new(snapshot: Snapshot, store: Arc<Store>, pushed: Arc<Pushed>) -> Arc<Self> {
        Arc::new(Self {
            store,
            pushed,
            replaced: Notify::new(),
            is_in_use: AtomicBool::new(false),
            snapshot: ArcSwap::from_pointee(snapshot),
            reloaded: Notify::new(),
            assigner: Assigner::new(),
            metrics: Metrics::new(),
        })
    }

    /// Reads the store's stops. A store that is down is logged, and tried again later.
    pub async fn start(snapshot: Snapshot, store: Arc<Store>, pushed: Arc<Pushed>) -> Arc<Self> {
        let gateway = Self::new(snapshot, store, pushed);
        let _ = gateway.assigner.read_stops(&gateway.store).await;
        upkeep::start(&gateway);
        gateway
    }

    fn replace(&self, snapshot: Snapshot) {
        let config = snapshot.config.clone();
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

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }
}
