//! What replicas must agree on about an experiment: its phases and its stops.

use std::collections::BTreeMap;

use sqlx::AnyConnection;

use super::database::Database;
use super::database::{Result, promptly};
use super::values::now;
use crate::experiment::{Design, Stops};

impl Database {
    /// By experiment.
    pub async fn stops(&self) -> Result<BTreeMap<String, Stops>> {
        let query = sqlx::query_as("SELECT experiment, arm, reason FROM stops");
        let rows: Vec<(String, String, String)> =
            promptly(async { Ok(query.fetch_all(self.lookups().await?).await?) }).await?;
        let mut stops = BTreeMap::<String, Stops>::new();
        for (experiment, arm, reason) in rows {
            let stops = stops.entry(experiment).or_default();
            match arm.is_empty() {
                true => stops.whole = Some(reason),
                false => _ = stops.arms.insert(arm, reason),
            }
        }
        Ok(stops)
    }

    /// Stops one arm, or with none the whole experiment. An earlier reason stands.
    pub async fn stop(&self, experiment: &str, arm: Option<&str>, reason: &str) -> Result<()> {
        let sql = "INSERT INTO stops (experiment, arm, reason) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(experiment).bind(arm.unwrap_or_default()).bind(reason);
        promptly(async { Ok(query.execute(self.writes().await?).await.map(drop)?) }).await
    }

    /// Lifts every stop. The guardrail starts afresh, or it would trip again on the same errors.
    pub async fn resume(&self, experiment: &str) -> Result<()> {
        let note = "INSERT INTO experiments (name, kept_until, resumed) VALUES ($1, $2, $2)
            ON CONFLICT (name) DO UPDATE SET resumed = excluded.resumed";
        promptly(async {
            let mut transaction = self.writes().await?.begin().await?;
            sqlx::query(note).bind(experiment).bind(now()).execute(&mut *transaction).await?;
            sqlx::query("DELETE FROM stops WHERE experiment = $1")
                .bind(experiment)
                .execute(&mut *transaction)
                .await?;
            Ok(transaction.commit().await?)
        })
        .await
    }
}

/// Notes that a phase exists, and adds to its count of unrecorded requests.
pub(super) async fn write_phase(
    connection: &mut AnyConnection,
    design: &Design,
    unrecorded: u64,
) -> Result<()> {
    let Design { name, phase, .. } = design;
    let sql = "INSERT INTO phases (experiment, phase, started, design, unrecorded) VALUES ($1, $2, $3, $4, 0)
        ON CONFLICT DO NOTHING";
    let json = serde_json::to_string(design).expect("a design is plain data");
    sqlx::query(sql)
        .bind(name)
        .bind(phase)
        .bind(now())
        .bind(json)
        .execute(&mut *connection)
        .await?;
    // Apart from the insert, which then locks no row that every replica needs.
    if unrecorded > 0 {
        let sql =
            "UPDATE phases SET unrecorded = unrecorded + $3 WHERE experiment = $1 AND phase = $2";
        sqlx::query(sql).bind(name).bind(phase).bind(unrecorded as i64).execute(connection).await?;
    }
    Ok(())
}
