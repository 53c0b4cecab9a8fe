//! Deletes old records. An experiment goes whole, once no replica has run it for the retention time,
//! but its captured content expires like any other.
//!
//! What is to go is found on a reader's connection, and deleted a little at a time, so that a message
//! that must be written never waits for long.

use std::collections::BTreeSet;
use std::time::Duration;

use sqlx::{Any, AssertSqlSafe, Encode, Type};

use super::database::Result;
use super::handle::Store;
use super::ledger::{Kind, Prefix};
use super::rows;
use super::values::{first_request_at, micros, now};

const CHUNK: usize = 256;

/// How far a replica's sweeps have read the decision log.
#[derive(Default)]
pub struct Swept {
    /// Up to this request, only the decisions of the experiments in `kept` are left.
    until: String,
    kept: BTreeSet<String>,
}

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
        Ok(query
            .bind(i64::from(keeps_decisions))
            .execute(self.database.writes().await?)
            .await
            .map(drop)?)
    }

    pub async fn sweep(&self, retention: Duration, swept: &mut Swept) -> Result<()> {
        let (began, pool) = (now(), self.database.reports().await?);
        let cutoff = began.saturating_sub(micros(retention)).max(0);
        let oldest_kept = first_request_at(cutoff / 1000);
        let running =
            sqlx::query_as("SELECT name, keeps_decisions FROM experiments WHERE kept_until >= $1");
        let running: Vec<(String, i64)> = running.bind(began).fetch_all(pool).await?;
        let kept = running.iter().filter(|(_, keeps)| *keeps != 0).map(|(name, _)| name.clone());
        self.sweep_decisions(&oldest_kept, kept.collect(), swept).await?;

        let lapsed = "SELECT DISTINCT experiment FROM phases JOIN experiments ON experiment = name WHERE kept_until < $1
            UNION SELECT experiment FROM experiment_events JOIN experiments ON experiment = name WHERE kept_until < $1
            UNION SELECT experiment FROM stops JOIN experiments ON experiment = name WHERE kept_until < $1";
        for experiment in
            sqlx::query_scalar::<_, String>(lapsed).bind(began).fetch_all(pool).await?
        {
            self.sweep_experiment(&experiment, cutoff).await?;
        }
        while self.database.expire_owners(cutoff, CHUNK).await? == CHUNK {}
        let old = format!("SELECT request FROM labels WHERE request < $1 LIMIT {CHUNK}");
        self.delete_all(&format!("DELETE FROM labels WHERE request IN ({old})"), &[&oldest_kept])
            .await?;
        let sql = "DELETE FROM cards WHERE last_request < COALESCE((SELECT MIN(request) FROM decisions), $1)";
        self.delete_all(sql, &[&oldest_kept]).await
    }

    async fn sweep_decisions(
        &self,
        oldest_kept: &str,
        kept: BTreeSet<String>,
        swept: &mut Swept,
    ) -> Result<()> {
        if !kept.is_superset(&swept.kept) {
            swept.until.clear();
        }
        swept.kept = kept;
        // A long call's decision is written late, under the time at which it began.
        if let Some(mut oldest) =
            self.decisions.take_oldest_written().filter(|it| *it <= swept.until)
        {
            oldest.pop();
            swept.until = oldest;
        }
        let sql = "SELECT request, experiment, captured FROM decisions WHERE request > $1 ORDER BY request LIMIT 2000";
        loop {
            let query = sqlx::query_as(sql).bind(&swept.until);
            let mut old: Vec<(String, Option<String>, Option<i64>)> =
                query.fetch_all(self.database.reports().await?).await?;
            old.retain(|(request, ..)| **request < *oldest_kept);
            let Some((last, ..)) = old.last().cloned() else { return Ok(()) };
            let (kept, expired): (Vec<_>, Vec<_>) =
                old.into_iter().partition(|(_, experiment, _)| {
                    experiment.as_ref().is_some_and(|it| swept.kept.contains(it))
                });
            self.delete_requests(
                &["decisions"],
                &Vec::from_iter(expired.into_iter().map(|it| it.0)),
            )
            .await?;
            for (request, ..) in kept.iter().filter(|(.., captured)| *captured != Some(0)) {
                self.drop_captured(request).await?;
            }
            swept.until = last;
        }
    }

    /// It waits until every request is older than `cutoff`, since a part of them would mislead.
    async fn sweep_experiment(&self, experiment: &str, cutoff: i64) -> Result<()> {
        let pool = self.database.reports().await?;
        let phases =
            sqlx::query_scalar("SELECT phase FROM phases WHERE experiment = $1").bind(experiment);
        let phases: Vec<String> = phases.fetch_all(pool).await?;
        let sql = "SELECT request, at FROM bindings WHERE experiment = $1 AND phase = $2 ORDER BY at DESC LIMIT $3";
        let newest = async |phase: &str, most: i64| {
            sqlx::query_as::<_, (String, i64)>(sql)
                .bind(experiment)
                .bind(phase)
                .bind(most)
                .fetch_all(pool)
                .await
        };
        for phase in &phases {
            if newest(phase, 1).await?.iter().any(|(_, at)| *at >= cutoff) {
                return Ok(());
            }
        }
        for phase in &phases {
            while let old @ [_, ..] = &newest(phase, CHUNK as i64).await?[..] {
                let requests = Vec::from_iter(old.iter().map(|it| it.0.clone()));
                self.delete_requests(&["feedback", "outcomes", "bindings"], &requests).await?;
            }
            let old = format!(
                "SELECT name FROM totals WHERE name >= $1 AND name < $2 ORDER BY name LIMIT {CHUNK}"
            );
            let range = Prefix::new(experiment, phase).range(Kind::Totals, Kind::Unit);
            self.delete_all(&format!("DELETE FROM totals WHERE name IN ({old})"), &range).await?;
        }
        for table in ["stops", "experiment_events", "phases"] {
            self.delete_all(
                &format!("DELETE FROM {table} WHERE experiment = $1"),
                &[experiment.to_owned()],
            )
            .await?;
        }
        Ok(())
    }

    async fn delete_requests(&self, tables: &[&str], requests: &[String]) -> Result<()> {
        for requests in requests.chunks(CHUNK) {
            let mut transaction = self.database.writes().await?.begin().await?;
            for table in tables {
                rows::among(
                    &mut transaction,
                    &format!("DELETE FROM {table} WHERE request"),
                    requests,
                )
                .await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Runs a statement for as long as it deletes a whole chunk.
    async fn delete_all<T: for<'q> Encode<'q, Any> + Type<Any>>(
        &self,
        sql: &str,
        values: &[T],
    ) -> Result<()> {
        loop {
            let query =
                values.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, it| query.bind(it));
            if query.execute(self.database.writes().await?).await?.rows_affected() < CHUNK as u64 {
                return Ok(());
            }
        }
    }
}
