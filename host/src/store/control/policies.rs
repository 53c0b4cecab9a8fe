//! Pushed components, the history that says which of them are active, and the last good pulled
//! and overriding ones.

use crate::config::Reference;
use crate::policy::{Event, History};
use crate::store::error::{Result, damaged, with_timeout};
use crate::store::handle::Store;

impl Store {
    /// The events after the first `known`.
    pub async fn policy_events(&self, known: usize) -> Result<Vec<Event>> {
        let sql = "SELECT event FROM policy_events WHERE position >= $1 ORDER BY position";
        let query = sqlx::query_scalar(sql).bind(known as i64);
        let events: Vec<String> =
            with_timeout(async { Ok(query.fetch_all(self.database.lookups().await?).await?) })
                .await?;
        let read =
            |event: &String| serde_json::from_str(event).map_err(damaged("event of a policy"));
        events.iter().map(read).collect()
    }

    /// Appends to a history of `known` events. False means that another change came first.
    pub async fn add_policy_event(&self, known: usize, event: &Event) -> Result<bool> {
        let sql =
            "INSERT INTO policy_events (position, event) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(known as i64).bind(serde_json::json!(event).to_string());
        with_timeout(async {
            Ok(query.execute(self.database.writes().await?).await?.rows_affected() == 1)
        })
        .await
    }

    pub async fn add_component(&self, sha256: &str, bytes: &[u8]) -> Result<()> {
        let sql = "INSERT INTO components (sha256, bytes) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(sha256).bind(bytes);
        Ok(query.execute(self.database.writes().await?).await.map(drop)?)
    }

    pub async fn has_component(&self, sha256: &str) -> Result<bool> {
        let query = sqlx::query("SELECT sha256 FROM components WHERE sha256 = $1").bind(sha256);
        Ok(query.fetch_optional(self.database.writes().await?).await?.is_some())
    }

    /// Deletes the components that `history` cannot return to, unless it is out of date.
    pub async fn free_components(&self, history: &History) -> Result<()> {
        let (pool, kept) = (self.database.writes().await?, history.all_versions());
        let all: Vec<String> =
            sqlx::query_scalar("SELECT sha256 FROM components").fetch_all(pool).await?;
        let sql = "DELETE FROM components WHERE sha256 = $1
            AND NOT EXISTS (SELECT 1 FROM policy_events WHERE position >= $2)";
        for sha256 in all.iter().filter(|sha256| !kept.contains(*sha256)) {
            sqlx::query(sql).bind(sha256).bind(history.0.len() as i64).execute(pool).await?;
        }
        Ok(())
    }

    pub async fn save_pulled(&self, name: &str, reference: &Reference, bytes: &[u8]) -> Result<()> {
        let sql = "INSERT INTO pulled_policies (name, reference, bytes) VALUES ($1, $2, $3)
            ON CONFLICT (name) DO UPDATE SET reference = excluded.reference, bytes = excluded.bytes";
        let query = sqlx::query(sql).bind(name).bind(reference.to_string()).bind(bytes);
        with_timeout(async { Ok(query.execute(self.database.writes().await?).await.map(drop)?) })
            .await
    }

    /// The reference that it was pulled from, and the component.
    pub async fn pulled(&self, name: &str) -> Result<Option<(String, Vec<u8>)>> {
        let query = sqlx::query_as("SELECT reference, bytes FROM pulled_policies WHERE name = $1")
            .bind(name);
        with_timeout(async { Ok(query.fetch_optional(self.database.reports().await?).await?) })
            .await
    }

    pub async fn forget_pulled(&self, name: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM pulled_policies WHERE name = $1").bind(name);
        Ok(query.execute(self.database.writes().await?).await.map(drop)?)
    }

    /// Each file that has overridden a bundled policy, by that policy's name.
    pub async fn overrides(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let query = sqlx::query_as("SELECT name, bytes FROM overrides");
        let read =
            with_timeout(async { Ok(query.fetch_all(self.database.reports().await?).await?) });
        // A check does not migrate the store, which may so lack the table.
        read.await
            .or_else(|error| if self.database.is_checked() { Ok(Vec::new()) } else { Err(error) })
    }

    pub async fn save_override(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let sql = "INSERT INTO overrides (name, bytes) VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET bytes = excluded.bytes";
        let query = sqlx::query(sql).bind(name).bind(bytes);
        with_timeout(async { Ok(query.execute(self.database.writes().await?).await.map(drop)?) })
            .await
    }

    pub async fn forget_override(&self, name: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM overrides WHERE name = $1").bind(name);
        Ok(query.execute(self.database.writes().await?).await.map(drop)?)
    }

    pub async fn component(&self, sha256: &str) -> Result<Vec<u8>> {
        let query =
            sqlx::query_scalar("SELECT bytes FROM components WHERE sha256 = $1").bind(sha256);
        Ok(query.fetch_one(self.database.reports().await?).await?)
    }
}
