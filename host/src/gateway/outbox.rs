//! What a replica knows of the notifications that wait in the store.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Outbox {
    /// As they were last counted, with what this replica has added since.
    bytes: AtomicU64,
    /// Whether it has added any since the sender last looked, which a count may have missed.
    has_news: AtomicBool,
    added: Notify,
}

impl Outbox {
    pub fn add(&self, bytes: usize) {
        self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        self.has_news.store(true, Ordering::Relaxed);
        self.added.notify_one();
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    pub(super) fn count(&self, bytes: u64) {
        self.bytes.store(bytes, Ordering::Relaxed);
    }

    pub(super) fn may_have_any(&self) -> bool {
        self.has_news.swap(false, Ordering::Relaxed) || self.waiting_bytes() > 0
    }

    pub(super) async fn addition(&self) {
        self.added.notified().await;
    }
}
