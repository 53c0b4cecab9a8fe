//! Deletes an experiment that has lapsed.

use super::entry::Entry;
use super::latencies;
use super::ledger::{Kind, Prefix};
use crate::store::error::Result;
use crate::store::handle::Store;
use crate::store::log::block::Record;

impl Store {
    /// It waits until every request is older than `cutoff`, in microseconds since 1970, since a part of them would mislead.
    pub async fn expire_experiment(&self, experiment: &str, cutoff: i64) -> Result<()> {
        let (database, mut phases) = (&self.database, self.phases().await?);
        phases.retain(|it| it.design.name == experiment);
        for phase in &phases {
            if self.totals(&phase.design).await?.last_at >= cutoff {
                return Ok(());
            }
        }
        let own = "WHERE log = $1 AND experiment = $2";
        for (table, column, log) in [
            ("index_nodes", "node", Entry::LOG),
            ("index_nodes", "node", latencies::LOG),
            ("blocks", "newest", Entry::LOG),
        ] {
            let some = format!("SELECT {column} FROM {table} {own} LIMIT 16");
            let sql = format!("DELETE FROM {table} {own} AND {column} IN ({some})");
            database.delete_all(&sql, &[log, experiment].map(String::from)).await?;
        }
        let some = "SELECT request FROM feedback WHERE experiment = $1 LIMIT 256";
        database
            .delete_all(
                &format!("DELETE FROM feedback WHERE request IN ({some})"),
                &[experiment.to_owned()],
            )
            .await?;
        for phase in &phases {
            let some =
                "SELECT name FROM totals WHERE name >= $1 AND name < $2 ORDER BY name LIMIT 256";
            let range =
                Prefix::new(experiment, &phase.design.phase).range(Kind::Totals, Kind::Unit);
            database
                .delete_all(&format!("DELETE FROM totals WHERE name IN ({some})"), &range)
                .await?;
        }
        // No replica may go on from the totals that it remembers.
        sqlx::query("UPDATE checkpoint_version SET version = version + 1")
            .execute(database.writes().await?)
            .await?;
        for table in ["stops", "experiment_events", "phases"] {
            database
                .delete_all(
                    &format!("DELETE FROM {table} WHERE experiment = $1"),
                    &[experiment.to_owned()],
                )
                .await?;
        }
        Ok(())
    }
}
