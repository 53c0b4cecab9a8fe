//! Pushed components, and the history that says which of them are active.

use super::database::{Error, Result, promptly};
use super::handle::Store;
use crate::policy::Event;

impl Store {
    /// The events after the first `known`.
    pub async fn policy_events(&self, known: usize) -> Result<Vec<Event>> {
        let sql = "SELECT event FROM policy_events WHERE position >= $1 ORDER BY position";
        let query = sqlx::query_scalar(sql).bind(known as i64);
        let events: Vec<String> =
            promptly(async { Ok(query.fetch_all(self.database.lookups().await?).await?) }).await?;
        let read = |event: &String| {
            serde_json::from_str(event)
                .map_err(|it| Error(format!("a policy's history is damaged: {it}")))
        };
        events.iter().map(read).collect()
    }

    /// Appends to a history of `known` events. False means that another change came first.
    pub async fn add_policy_event(&self, known: usize, event: &Event) -> Result<bool> {
        let sql =
            "INSERT INTO policy_events (position, event) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(known as i64).bind(serde_json::json!(event).to_string());
        promptly(async {
            Ok(query.execute(self.database.writes().await?).await?.rows_affected() == 1)
        })
        .await
    }

    pub async fn add_component(&self, sha256: &str, bytes: &[u8]) -> Result<()> {
        let sql = "INSERT INTO components (sha256, bytes) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(sha256).bind(bytes);
        Ok(query.execute(self.database.writes().await?).await.map(drop)?)
    }

    pub async fn component(&self, sha256: &str) -> Result<Vec<u8>> {
        let query =
            sqlx::query_scalar("SELECT bytes FROM components WHERE sha256 = $1").bind(sha256);
        Ok(query.fetch_one(self.database.reports().await?).await?)
    }
}
