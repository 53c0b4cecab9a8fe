//! The results of `modalgate probe`, by agent and card.

use crate::store::error::Result;
use crate::store::handle::Store;
use crate::store::values::now;

pub struct SavedProbe {
    pub agent: String,
    pub card_digest: String,
    pub at: i64,
    /// JSON.
    pub report: String,
}

impl Store {
    pub async fn save_probe(&self, agent: &str, card_digest: &str, report: &str) -> Result<()> {
        let sql = "INSERT INTO probes (agent, card, at, report) VALUES ($1, $2, $3, $4)
            ON CONFLICT (agent, card) DO UPDATE SET at = excluded.at, report = excluded.report";
        let query = sqlx::query(sql).bind(agent).bind(card_digest).bind(now()).bind(report);
        query.execute(self.database.writes().await?).await?;
        Ok(())
    }

    /// Newest first.
    pub async fn probes(&self) -> Result<Vec<SavedProbe>> {
        let query = sqlx::query_as("SELECT agent, card, at, report FROM probes ORDER BY at DESC");
        let rows = query.fetch_all(self.database.reports().await?).await?.into_iter();
        Ok(rows
            .map(|(agent, card_digest, at, report)| SavedProbe { agent, card_digest, at, report })
            .collect())
    }
}
