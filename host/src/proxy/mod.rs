//! A request's way from the caller to the agent and back. [`exchange`] shows all of it.
//!
//! Depends on every folder but `admin`, `cli` and `demo`.

mod agent;
mod assignment;
mod body;
mod exchange;
mod fault;
mod feedback;
mod headers;
pub mod listener;
mod metrics;
mod phase;
mod record;
mod relay;
mod reload;
mod routing;
mod shadow;
mod snapshot;
mod traffic;
mod upkeep;
mod upstream;

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::Notify;

pub use reload::{Loaded, Reloader};
pub use snapshot::{Route, Snapshot};
pub use traffic::handle;
pub use upkeep::STOP_POLL;

use crate::store::Store;
use assignment::Assigner;
use metrics::Metrics;

type Response = http::Response<axum::body::Body>;

/// What the listeners share.
pub struct Gateway {
    /// Replaced whole at each reload. A request keeps the one it started with.
    snapshot: ArcSwap<Snapshot>,
    /// Told when a new configuration has taken effect.
    reloaded: Notify,
    pub store: Store,
    pub assigner: Assigner,
    pub metrics: Metrics,
}

impl Gateway {
    /// Opens the store and reads its stops. One that is down is logged, and tried again later.
    pub async fn start(snapshot: Snapshot) -> anyhow::Result<Arc<Self>> {
        let gateway = Arc::new(Self {
            store: Store::open(&snapshot.config.store.location)?,
            snapshot: ArcSwap::from_pointee(snapshot),
            reloaded: Notify::new(),
            assigner: Assigner::new(),
            metrics: Metrics::new(),
        });
        let _ = gateway.assigner.read_stops(&gateway.store).await;
        upkeep::start(&gateway);
        Ok(gateway)
    }

    fn replace(&self, snapshot: Snapshot) {
        let config = snapshot.config.clone();
        if !Arc::ptr_eq(&self.snapshot.swap(Arc::new(snapshot)).config, &config) {
            self.reloaded.notify_waiters();
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }
}
