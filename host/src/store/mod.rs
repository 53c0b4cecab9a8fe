//! The store that replicas share, in SQLite or PostgreSQL, with the same SQL for both.
//!
//! Depends on `a2a`, `config`, `experiment` and `policy`. Nothing here may hold up routing for long: every wait on
//! the request path is bounded, and skipped while the store is known to be down.

mod bindings;
mod commit;
mod database;
mod decision;
mod decisions;
mod experiments;
mod log;
mod owners;
mod policies;
mod probes;
mod recordings;
mod results;
mod retention;
mod rows;

use std::sync::Arc;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

pub use bindings::{Binding, Feedback, Id, TaskState};
pub use commit::Write;
pub use database::{Error, Purpose};
pub use decision::{Decision, Failure, PartDecision, Shadow};
pub use decisions::ShadowReport;
pub use owners::{Listing, Owned, Owner};
pub use recordings::{Recorded, Recordings};

use crate::config::StoreLocation;
use commit::Committer;
use database::Database;
use log::DecisionLog;

pub struct Store {
    database: Arc<Database>,
    pub committer: Committer,
    pub decisions: DecisionLog,
}

impl Store {
    /// Connects only when first used, so a store that is down does not stop the proxy.
    pub fn open(location: &StoreLocation, purpose: Purpose) -> anyhow::Result<Self> {
        let database = Arc::new(Database::open(location, purpose)?);
        Ok(Self {
            committer: Committer::start(&database),
            decisions: DecisionLog::start(&database),
            database,
        })
    }

    /// Waits until everything handed over so far has been written, or has failed to be.
    pub async fn flush(&self) {
        tokio::join!(self.committer.flush(), self.decisions.flush());
    }
}

/// Microseconds since 1970.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

/// An id of someone else's choosing, made fit for an index. PostgreSQL refuses a NUL or a long
/// key, and that would fail every record in the same transaction.
pub fn key(id: &str) -> String {
    match id.len() > 200 || id.contains('\0') || id.starts_with("sha256:") {
        true => format!("sha256:{}", hex::encode(Sha256::digest(id))),
        false => id.to_owned(),
    }
}
