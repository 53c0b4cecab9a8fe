//! Work that follows a reply, such as a judge's, within a number of bytes.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Backlog {
    room: Arc<Semaphore>,
    bytes: u32,
}

impl Backlog {
    pub(super) fn new(bytes: u32) -> Self {
        Self { room: Arc::new(Semaphore::new(bytes as usize)), bytes }
    }

    /// Room for as long as the answer is held. None if there is too little.
    pub fn reserve(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.room.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    /// Waits for all the work that has room now.
    pub async fn drained(&self) {
        let _ = self.room.acquire_many(self.bytes).await;
    }
}
