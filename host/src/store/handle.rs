//! The store as the rest of the program holds it.

use std::sync::Arc;

use super::commit::Committer;
use super::database::{Database, Purpose};
use super::log::writer::DecisionLog;
use super::totals::checkpoint::Checkpoint;
use super::usage::UsageLog;
use crate::config::StoreConfig;

pub struct Store {
    /// For what needs neither of the two queues.
    pub database: Arc<Database>,
    pub committer: Committer,
    pub decisions: DecisionLog,
    pub usage: UsageLog,
    /// Held while the journal is folded into the totals.
    pub(super) checkpoint: tokio::sync::Mutex<Checkpoint>,
}

impl Store {
    /// Connects only when first used, so a store that is down does not stop the proxy.
    pub fn open(config: &StoreConfig, purpose: Purpose) -> anyhow::Result<Self> {
        let database = Arc::new(Database::open(config, purpose)?);
        Ok(Self {
            committer: Committer::start(&database),
            decisions: DecisionLog::start(&database),
            usage: UsageLog::default(),
            checkpoint: Default::default(),
            database,
        })
    }

    /// Logs what is about to be lost, as the process exits.
    pub fn log_unwritten(&self) {
        let (owners, decisions) = (self.committer.pending_owners(), self.decisions.pending());
        if owners > 0 || decisions > 0 {
            tracing::error!(owners, decisions, "records that the store did not take are lost");
        }
        if !self.usage.is_written() {
            tracing::error!("usage that the store did not take is lost");
        }
    }

    /// Waits until everything handed over so far has been written, or has failed to be.
    pub async fn flush(&self) {
        let usage = self.usage.write(&self.database);
        let _ = tokio::join!(self.committer.flush(), self.decisions.flush(), usage);
    }
}
