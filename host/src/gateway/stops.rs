//! This replica's copy of which experiments and arms are stopped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;

use crate::experiment::{Design, Enrolment, Stops};
use crate::store::{self, Store};

#[derive(Default)]
pub struct StopCache {
    /// By experiment. None until the store has been read once.
    stops: ArcSwapOption<BTreeMap<String, Stops>>,
    /// Held while stops are read, so that an older reading cannot replace a newer one.
    reading: Mutex<()>,
    is_store_down: AtomicBool,
}

impl StopCache {
    /// The index of a unit's arm. None while the stops are unknown.
    pub fn assign(&self, design: &Design, unit: &str) -> Option<(usize, Enrolment)> {
        let stops = self.stops.load();
        Some(design.assign(unit, stops.as_ref()?.get(&design.name).unwrap_or(&Stops::default())))
    }

    /// Puts the store's stops in force here. While it is down, the last ones read stay.
    pub async fn read(&self, store: &Store) -> Result<Arc<BTreeMap<String, Stops>>, store::Error> {
        let _reading = self.reading.lock().await;
        let stops = store.database.stops().await.map(Arc::new);
        let was_down = self.is_store_down.swap(stops.is_err(), Ordering::Relaxed);
        match &stops {
            Ok(stops) => self.stops.store(Some(stops.clone())),
            Err(error) if !was_down => tracing::error!(%error, "cannot read experiments' stops"),
            Err(_) => {}
        }
        stops
    }

    /// Whether a reading of the store has failed since stops were last read.
    pub fn is_store_down(&self) -> bool {
        self.is_store_down.load(Ordering::Relaxed)
    }

    pub fn note_store_down(&self) {
        self.is_store_down.store(true, Ordering::Relaxed);
    }
}
