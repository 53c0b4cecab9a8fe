//! Deletes old records. An experiment goes whole, once no replica has run it for the retention time,
//! but its captured content expires like any other.
//!
//! Rows are deleted a few at a time, so that a message that must be written never waits for long.

use std::time::Duration;

use super::error::Result;
use super::handle::Store;
use super::values::{first_request_at, micros, now};

const CHUNK: usize = 256;

impl Store {
    /// Notes that an experiment is running.
    pub async fn keep(
        &self,
        experiment: &str,
        keeps_decisions: bool,
        retention: Duration,
    ) -> Result<()> {
        let sql = "INSERT INTO experiments (name, kept_until, resumed, keeps_decisions) VALUES ($1, $2, 0, $3)
            ON CONFLICT (name) DO UPDATE SET kept_until = excluded.kept_until, keeps_decisions = excluded.keeps_decisions";
        let query = sqlx::query(sql).bind(experiment).bind(now().saturating_add(micros(retention)));
        let query = query.bind(i64::from(keeps_decisions));
        Ok(query.execute(self.database.writes().await?).await.map(drop)?)
    }

    pub async fn sweep(&self, retention: Duration) -> Result<()> {
        let database = &self.database;
        // Feedback may have come for an experiment that no replica runs.
        // If either fails, what does not depend on it still expires.
        let folded = self.fold_journal().await;
        let upgraded = database.upgrade_decisions().await;

        let (began, pool) = (now(), database.reports().await?);
        let cutoff = began.saturating_sub(micros(retention)).max(0);
        let sql = "SELECT name FROM experiments WHERE kept_until >= $1 AND keeps_decisions <> 0";
        let kept: Vec<String> = sqlx::query_scalar(sql).bind(began).fetch_all(pool).await?;
        database.expire_decisions(cutoff / 1000, &kept).await?;
        while database.expire_owners(cutoff, CHUNK).await? == CHUNK {}
        let old = format!("SELECT request FROM labels WHERE request < $1 LIMIT {CHUNK}");
        let sql = format!("DELETE FROM labels WHERE request IN ({old})");
        database.delete_all(&sql, &[first_request_at(cutoff / 1000)]).await?;
        let old = format!(
            "SELECT request FROM feedback WHERE experiment = '' AND request < $1 LIMIT {CHUNK}"
        );
        let sql = format!("DELETE FROM feedback WHERE request IN ({old})");
        database.delete_all(&sql, &[first_request_at(cutoff / 1000)]).await?;
        database.expire_charged_tasks(cutoff).await?;
        database.expire_webhooks(cutoff).await?;
        database.merge_usage().await?;

        folded?;
        let lapsed = "SELECT DISTINCT experiment FROM phases JOIN experiments ON experiment = name WHERE kept_until < $1
            UNION SELECT experiment FROM experiment_events JOIN experiments ON experiment = name WHERE kept_until < $1
            UNION SELECT experiment FROM stops JOIN experiments ON experiment = name WHERE kept_until < $1";
        let lapsed: Vec<String> = sqlx::query_scalar(lapsed).bind(began).fetch_all(pool).await?;
        for experiment in lapsed {
            self.expire_experiment(&experiment, cutoff).await?;
        }
        upgraded
    }
}
