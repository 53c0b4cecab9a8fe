//! Whether the store is up. Whoever meets a failure reports it, and the committer then tries the
//! store until it is back.

use std::sync::atomic::{AtomicU8, Ordering};

use tokio::sync::Notify;

use super::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Status {
    Up,
    /// It answers lookups and takes no writes, as when its disk is full.
    ReadOnly,
    Down,
}

#[derive(Default)]
pub struct Health {
    status: AtomicU8,
    /// Told when the store stops being up.
    pub(super) failed: Notify,
}

impl Health {
    pub fn status(&self) -> Status {
        [Status::Up, Status::ReadOnly, Status::Down][self.status.load(Ordering::Relaxed) as usize]
    }

    pub fn is_up(&self) -> bool {
        self.status() == Status::Up
    }

    /// If `result` says that the store is unavailable, it is taken to be no better than `status`.
    pub fn observe<T>(&self, result: Result<T>, status: Status) -> Result<T> {
        if let Err(error @ Error::Unavailable(_)) = &result
            && self.status.fetch_max(status as u8, Ordering::Relaxed) == Status::Up as u8
        {
            tracing::error!(%error, "routing goes on without records");
            self.failed.notify_one();
        }
        result
    }

    /// Takes in the result of trying the store.
    pub(super) fn set(&self, status: Status) {
        let before = self.status.swap(status as u8, Ordering::Relaxed);
        if status == Status::Up && before != Status::Up as u8 {
            tracing::info!("the store takes writes again");
        }
    }
}
