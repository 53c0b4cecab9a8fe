//! Where the records of subrequests go, in place of the decision log.

use std::sync::{Arc, Mutex, PoisonError};

use crate::store::DecisionRecord;

#[derive(Clone, Default)]
pub struct Collector(Arc<Mutex<Vec<DecisionRecord>>>);

impl Collector {
    pub fn take(&self) -> Vec<DecisionRecord> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn add(&self, record: DecisionRecord) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(record);
    }
}
