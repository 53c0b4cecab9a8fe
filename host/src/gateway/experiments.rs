//! This replica's copy of where each experiment stands: its stops, its rollout's step and its promotion.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;

use crate::experiment::{Design, History, Running};
use crate::store::{self, Status, Store};

#[derive(Default)]
pub struct ExperimentCache {
    /// None until the store has been read once.
    reading: ArcSwapOption<Reading>,
    /// Held while the store is read, so that an older reading cannot replace a newer one.
    turn: Mutex<()>,
}

pub struct Reading {
    histories: BTreeMap<String, History>,
    /// What follows from them, for the designs that were configured then.
    running: Vec<(Arc<Design>, Arc<Running>)>,
    empty: History,
}

impl Reading {
    pub fn history(&self, experiment: &str) -> &History {
        self.histories.get(experiment).unwrap_or(&self.empty)
    }

    pub fn running(&self, configured: &Arc<Design>) -> Arc<Running> {
        match self.running.iter().find(|(design, _)| Arc::ptr_eq(design, configured)) {
            Some((_, running)) => running.clone(),
            None => self.history(&configured.name).running(configured).into(),
        }
    }
}

impl ExperimentCache {
    /// None until the store has been read once.
    pub fn running(&self, configured: &Arc<Design>) -> Option<Arc<Running>> {
        self.reading.load().as_ref().map(|reading| reading.running(configured))
    }

    /// Puts what the store says in force here. While it is down, the last reading stays.
    pub(super) async fn read(
        &self,
        store: &Store,
        designs: &BTreeMap<String, Arc<Design>>,
    ) -> Result<Arc<Reading>, store::Error> {
        let _turn = self.turn.lock().await;
        let histories =
            store.database.health.observe(store.database.histories().await, Status::Down);
        let mut reading =
            Reading { histories: histories?, running: Vec::new(), empty: History::default() };
        reading.running =
            designs.values().map(|design| (design.clone(), reading.running(design))).collect();
        let reading = Arc::new(reading);
        self.reading.store(Some(reading.clone()));
        Ok(reading)
    }
}
