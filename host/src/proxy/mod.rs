//! A request's way from the caller to the agent and back. [`exchange`] shows all of it.
//!
//! Depends on every folder but `admin`, `cli` and `demo`.

mod agent;
mod body;
mod exchange;
mod fault;
mod headers;
pub mod listener;
mod record;
mod relay;
mod reload;
mod routing;
mod snapshot;
mod traffic;
mod upstream;

use std::sync::Arc;

use arc_swap::ArcSwap;

pub use reload::{Loaded, Reloader};
pub use snapshot::{Route, Snapshot};
pub use traffic::handle;

type Response = http::Response<axum::body::Body>;

/// What the listeners share.
pub struct Gateway {
    /// Replaced whole at each reload. A request keeps the one it started with.
    snapshot: ArcSwap<Snapshot>,
}

impl Gateway {
    pub fn new(snapshot: Snapshot) -> Arc<Self> {
        Arc::new(Self { snapshot: ArcSwap::from_pointee(snapshot) })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }
}
