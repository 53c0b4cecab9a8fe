//! The reported usage that has been charged for a task that has outlasted a call, so that any replica charges only what is new.

use serde::{Deserialize, Serialize};

use super::database::Database;
use super::error::{Result, damaged};
use super::usage::Account;
use super::values::{key, now};
use crate::a2a::usage::Usage;

/// A policy's counter that a message's cost is added to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub scope: String,
    pub key: String,
    pub seconds: u32,
}

/// Those of a task's latest message.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Payer {
    pub request: String,
    pub account: Account,
    pub budgets: Vec<Budget>,
}

/// What one call has shown of a task.
pub struct TaskReport {
    pub agent: String,
    pub task: String,
    pub usage: Usage,
    /// None for a call with no message, which pays nothing for a task that is not on record.
    pub payer: Option<Payer>,
}

impl Database {
    /// Gives the cost of what is new in the report, and who pays it.
    pub async fn charge_task(&self, report: &TaskReport) -> Result<Option<(f64, Payer)>> {
        let (agent, task) = (&report.agent, key(&report.task));
        loop {
            let read = "SELECT charged FROM charged_tasks WHERE agent = $1 AND task = $2";
            let read = sqlx::query_scalar::<_, String>(read).bind(agent).bind(&task);
            let before = read.fetch_optional(self.lookups().await?).await?;
            let known = before.as_deref().map(serde_json::from_str::<(Usage, Payer)>);
            let (usage, payer) = known.transpose().map_err(damaged("task's charges"))?.unzip();
            let Some(payer) = report.payer.clone().or(payer) else { return Ok(None) };
            let mut usage = usage.unwrap_or_default();
            let cost = usage.absorb(&report.usage);
            let after = serde_json::to_string(&(usage, &payer)).expect("it is plain data");

            // Each changes nothing if another call has come between.
            let write = match &before {
                Some(before) if *before == after => return Ok(Some((cost, payer))),
                Some(before) => sqlx::query(
                    "UPDATE charged_tasks SET at = $1, charged = $2 WHERE charged = $3 AND agent = $4 AND task = $5",
                )
                .bind(now())
                .bind(after)
                .bind(before),
                None => sqlx::query(
                    "INSERT INTO charged_tasks (at, charged, agent, task) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                )
                .bind(now())
                .bind(after),
            };
            if write.bind(agent).bind(&task).execute(self.writes().await?).await?.rows_affected()
                > 0
            {
                return Ok(Some((cost, payer)));
            }
        }
    }

    pub(super) async fn expire_charged_tasks(&self, cutoff: i64) -> Result<()> {
        let old = "DELETE FROM charged_tasks WHERE at IN (SELECT at FROM charged_tasks WHERE at < $1 LIMIT 256)";
        self.delete_all(old, &[cutoff]).await
    }
}
