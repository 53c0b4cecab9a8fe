//! Deletes old records. An experiment goes whole, once no replica has run it for the retention time.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use super::database::Result;
use super::handle::Store;
use super::values::{micros, now};

/// Rows are deleted a few at a time, so that other writes get their turn.
const CHUNK: u64 = 2000;

const KEPT: &str = "(SELECT name FROM experiments WHERE kept_until >= $1)";

impl Store {
    /// Notes that these experiments are running.
    pub async fn keep(
        &self,
        running: impl Iterator<Item = &String>,
        retention: Duration,
    ) -> Result<()> {
        let sql = "INSERT INTO experiments (name, kept_until, resumed) VALUES ($1, $2, 0)
            ON CONFLICT (name) DO UPDATE SET kept_until = excluded.kept_until";
        for name in running {
            sqlx::query(sql)
                .bind(name)
                .bind(now().saturating_add(micros(retention)))
                .execute(self.database.writes().await?)
                .await?;
        }
        Ok(())
    }

    pub async fn sweep(&self, retention: Duration) -> Result<()> {
        let began = now();
        let cutoff = began.saturating_sub(micros(retention)).max(0);
        // A request id starts with its time in milliseconds, so its index finds the old rows.
        let oldest_kept = format!("{:08x}-{:04x}", (cutoff / 1000) >> 16, (cutoff / 1000) & 0xffff);
        let is_old = format!("request < $2 AND (experiment IS NULL OR experiment NOT IN {KEPT})");
        for (table, dependants) in [("decisions", &[][..]), ("bindings", &["outcomes"])] {
            let old = format!(
                "SELECT request FROM {table} WHERE {is_old} ORDER BY request LIMIT {CHUNK}"
            );
            loop {
                let mut transaction = self.database.writes().await?.begin().await?;
                let mut deleted = 0;
                for table in dependants.iter().chain([&table]) {
                    let query = sqlx::query(AssertSqlSafe(format!(
                        "DELETE FROM {table} WHERE request IN ({old})"
                    )));
                    deleted = query
                        .bind(began)
                        .bind(&oldest_kept)
                        .execute(&mut *transaction)
                        .await?
                        .rows_affected();
                }
                transaction.commit().await?;
                if deleted < CHUNK {
                    break;
                }
            }
        }
        for table in ["feedback", "stops", "phases"] {
            let sql = format!(
                "DELETE FROM {table} WHERE experiment IN (SELECT name FROM experiments WHERE kept_until < $1
                    AND NOT EXISTS (SELECT 1 FROM bindings WHERE bindings.experiment = name))"
            );
            sqlx::query(AssertSqlSafe(sql))
                .bind(began)
                .execute(self.database.writes().await?)
                .await?;
        }
        let old = format!("SELECT id, kind, agent FROM owners WHERE used < $1 LIMIT {CHUNK}");
        loop {
            let query = sqlx::query(AssertSqlSafe(format!(
                "DELETE FROM owners WHERE (id, kind, agent) IN ({old})"
            )));
            if query.bind(cutoff).execute(self.database.writes().await?).await?.rows_affected()
                < CHUNK
            {
                break;
            }
        }
        let old = format!(
            "DELETE FROM labels WHERE request IN (SELECT request FROM labels WHERE request < $1 LIMIT {CHUNK})"
        );
        while sqlx::query(AssertSqlSafe(&*old))
            .bind(&oldest_kept)
            .execute(self.database.writes().await?)
            .await?
            .rows_affected()
            >= CHUNK
        {}
        let sql = "DELETE FROM cards WHERE last_request < COALESCE((SELECT MIN(request) FROM decisions), $1)";
        sqlx::query(sql).bind(&oldest_kept).execute(self.database.writes().await?).await?;
        Ok(())
    }
}
