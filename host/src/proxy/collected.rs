//! Where the decisions about the proxy's own messages go, in place of the log.

use std::sync::{Mutex, PoisonError};

use crate::store::Decision;

/// The decisions of records that have ended.
#[derive(Default)]
pub struct Collected(Mutex<Vec<Decision>>);

impl Collected {
    pub fn take(&self) -> Vec<Decision> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn add(&self, decision: Decision) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(decision);
    }
}
