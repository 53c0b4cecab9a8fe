//! Bounds the calls that one service has open, and keeps shadows from taking the room of live policies.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::failure::Failure;

const SLOTS: usize = 256;

pub struct Slots {
    free: Semaphore,
    /// A shadow gets none while this many are taken.
    busy_from: usize,
}

impl Slots {
    pub fn new(busy_from: usize) -> Self {
        Self { free: Semaphore::new(SLOTS), busy_from }
    }

    pub fn take(&self, is_shadow: bool) -> Result<SemaphorePermit<'_>, Failure> {
        let is_busy = SLOTS - self.free.available_permits() >= self.busy_from;
        let slot = self.free.try_acquire().ok().filter(|_| !(is_shadow && is_busy));
        slot.ok_or(Failure::Busy)
    }
}
