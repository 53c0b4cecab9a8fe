//! What replicas must agree on about an experiment: its stops, and its steps in the order they were taken.

use std::collections::BTreeMap;

use crate::experiment::{Event, History, What};
use crate::store::database::Database;
use crate::store::error::{Result, damaged, with_timeout};
use crate::store::values::now;

/// An event that has yet to reach its webhook.
pub struct Unsent {
    pub experiment: String,
    pub position: i64,
    pub event: Event,
    /// In microseconds since 1970.
    pub send_at: i64,
}

impl Database {
    /// By experiment.
    pub async fn histories(&self) -> Result<BTreeMap<String, History>> {
        // One statement, so that it sees a resume whole or not at all.
        let sql = "SELECT experiment, position, '', event FROM experiment_events
            UNION ALL SELECT experiment, -1, arm, reason FROM stops ORDER BY 2";
        let rows: Vec<(String, i64, String, String)> =
            with_timeout(async { Ok(sqlx::query_as(sql).fetch_all(self.lookups().await?).await?) })
                .await?;
        let mut histories = BTreeMap::<String, History>::new();
        for (experiment, position, arm, text) in rows {
            let History { stops, events } = histories.entry(experiment).or_default();
            match (position, arm.is_empty()) {
                (0.., _) => events.push(read(&text)?),
                (_, true) => stops.whole = Some(text),
                (_, false) => _ = stops.arms.insert(arm, text),
            }
        }
        Ok(histories)
    }

    /// Adds events that follow from `history`. It changes nothing, and says so, if that is no longer the latest.
    pub async fn append(
        &self,
        experiment: &str,
        history: &History,
        events: &[Event],
        has_webhook: bool,
    ) -> Result<bool> {
        let add = "INSERT INTO experiment_events (experiment, position, event, send_at) VALUES ($1, $2, $3, $4)
            ON CONFLICT DO NOTHING";
        with_timeout(async {
            let mut transaction = self.begin().await?;
            for (position, event) in (history.events.len() as i64..).zip(events) {
                let query = sqlx::query(add)
                    .bind(experiment)
                    .bind(position)
                    .bind(serde_json::json!(event).to_string());
                if query
                    .bind(has_webhook.then_some(0_i64))
                    .execute(&mut *transaction)
                    .await?
                    .rows_affected()
                    == 0
                {
                    return Ok(false);
                }
                for query in effects(experiment, event) {
                    query.execute(&mut *transaction).await?;
                }
            }
            Ok(transaction.commit().await.map(|()| true)?)
        })
        .await
    }

    /// The oldest of each experiment, since they go in order.
    pub async fn unsent(&self) -> Result<Vec<Unsent>> {
        let sql = "SELECT experiment, position, event, send_at FROM experiment_events WHERE send_at IS NOT NULL
            ORDER BY experiment, position";
        let mut rows: Vec<(String, i64, String, i64)> =
            with_timeout(async { Ok(sqlx::query_as(sql).fetch_all(self.lookups().await?).await?) })
                .await?;
        rows.dedup_by(|later, first| later.0 == first.0);
        rows.retain(|row| row.3 <= now());
        let unsent = |(experiment, position, event, send_at): (String, i64, String, i64)| {
            Ok(Unsent { experiment, position, event: read(&event)?, send_at })
        };
        rows.into_iter().map(unsent).collect()
    }

    /// Sets the time of its next sending, or with none notes that there is to be none. Of the replicas
    /// that do so at once, one succeeds.
    pub async fn reschedule(&self, unsent: &Unsent, from: i64, to: Option<i64>) -> Result<bool> {
        let sql = "UPDATE experiment_events SET send_at = $4 WHERE experiment = $1 AND position = $2 AND send_at = $3";
        let query =
            sqlx::query(sql).bind(&unsent.experiment).bind(unsent.position).bind(from).bind(to);
        with_timeout(async { Ok(query.execute(self.writes().await?).await?.rows_affected() == 1) })
            .await
    }
}

/// What an event does to the stops that hold in every phase.
fn effects<'q>(experiment: &str, event: &Event) -> Vec<crate::store::rows::Query<'q>> {
    let query = |sql: &'static str| sqlx::query(sql).bind(experiment);
    match (event.what, &event.arm) {
        (What::Stopped, Some(_)) if event.is_rollout => Vec::new(),
        (What::Stopped, arm) => {
            let stop = query(
                "INSERT INTO stops (experiment, arm, reason) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            );
            vec![stop.bind(arm.as_deref().unwrap_or_default()).bind(&event.why)]
        }
        (What::Promoted, _) => vec![query("DELETE FROM stops WHERE experiment = $1 AND arm = ''")],
        // The guardrail starts afresh, or it would trip again on the same errors.
        (What::Resumed, _) => {
            let note = "INSERT INTO experiments (name, kept_until, resumed) VALUES ($1, $2, $2)
                ON CONFLICT (name) DO UPDATE SET resumed = excluded.resumed";
            vec![
                query(note).bind(event.at_ms * 1000),
                query("DELETE FROM stops WHERE experiment = $1"),
            ]
        }
        _ => Vec::new(),
    }
}

fn read(json: &str) -> Result<Event> {
    serde_json::from_str(json).map_err(damaged("event of an experiment"))
}
