//! Reads back what an experiment has recorded.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::database::{Error, Result};
use super::handle::Store;
use crate::experiment::{Design, Enrolment, Moments, Outcome, Request, Tally};

pub struct Phase {
    pub design: Design,
    /// When its first request was recorded, in microseconds since 1970.
    pub started: i64,
    unrecorded: u64,
}

impl Store {
    /// Of every experiment, newest first.
    pub async fn phases(&self) -> Result<Vec<Phase>> {
        let query =
            sqlx::query_as("SELECT design, started, unrecorded FROM phases ORDER BY started DESC");
        let rows: Vec<(String, i64, i64)> = query.fetch_all(self.database.reports().await?).await?;
        let phase = |(design, started, unrecorded): (String, i64, i64)| {
            let design = serde_json::from_str(&design)
                .map_err(|error| Error(format!("a phase is corrupt: {error}")))?;
            Ok(Phase { design, started, unrecorded: unrecorded as u64 })
        };
        rows.into_iter().map(phase).collect()
    }

    /// A phase's unrecorded requests: those that `phases` knows of, and those only this replica does.
    pub fn unrecorded(&self, design: &Design, phases: &[Phase]) -> u64 {
        let stored = phases
            .iter()
            .find(|it| (&it.design.name, &it.design.phase) == (&design.name, &design.phase));
        stored.map_or(0, |phase| phase.unrecorded) + self.committer.untold(design)
    }

    pub async fn tally(&self, design: &Design) -> Result<Tally> {
        let mut connection = self.database.reports().await?.acquire().await?;
        let mut tally = Tally::new(design.clone());

        let sql = "SELECT unit, arm, at, enrolment, agent || '/' || task, failed, abandoned, used_fallback, state,
                latency_us, transcoding_us, bytes_received, bytes_forwarded, bytes_replied, profile
            FROM bindings LEFT JOIN outcomes USING (request) WHERE experiment = $1 AND phase = $2 ORDER BY at";
        let mut rows =
            sqlx::query(sql).bind(&design.name).bind(&design.phase).fetch(&mut *connection);
        while let Some(row) = rows.try_next().await? {
            tally.add_request(request(&row)?);
            tokio::task::consume_budget().await;
        }
        drop(rows);

        let sql = "SELECT unit, metric, value FROM feedback JOIN bindings USING (request)
            WHERE feedback.experiment = $1 AND feedback.phase = $2 AND enrolment <> $3 ORDER BY feedback.at";
        let query = sqlx::query_as(sql)
            .bind(&design.name)
            .bind(&design.phase)
            .bind(Enrolment::Diverted.name());
        let mut rows = query.fetch(&mut *connection);
        while let Some::<(String, String, f64)>((unit, metric, value)) = rows.try_next().await? {
            tally.add_feedback(&unit, metric, value);
            tokio::task::consume_budget().await;
        }
        Ok(tally)
    }

    /// By arm, the units' error rates since the experiment was last resumed.
    pub async fn error_rates(&self, design: &Design) -> Result<BTreeMap<String, Moments>> {
        let sql = "SELECT arm, COUNT(*), SUM(rate), SUM(rate * rate) FROM (
                SELECT arm, AVG(CAST(failed AS DOUBLE PRECISION)) AS rate FROM bindings JOIN outcomes USING (request)
                WHERE experiment = $1 AND phase = $2 AND enrolment <> $3
                    AND at >= COALESCE((SELECT resumed FROM experiments WHERE name = $1), 0)
                GROUP BY arm, unit
            ) AS units GROUP BY arm";
        let query = sqlx::query_as(sql)
            .bind(&design.name)
            .bind(&design.phase)
            .bind(Enrolment::Diverted.name());
        let arms: Vec<(String, i64, f64, f64)> =
            query.fetch_all(self.database.reports().await?).await?;
        Ok(arms
            .into_iter()
            .map(|(arm, n, sum, squares)| (arm, Moments::from_sums(n as u64, sum, squares)))
            .collect())
    }
}

fn request(row: &AnyRow) -> sqlx::Result<Request> {
    let number = |column: usize| row.try_get::<i64, _>(column);
    let outcome = |failed: i64| -> sqlx::Result<Outcome> {
        Ok(Outcome {
            failed: failed != 0,
            abandoned: number(6)? != 0,
            used_fallback: number(7)? != 0,
            state: row.try_get(8)?,
            latency_us: number(9)?,
            transcoding_us: number(10)?,
            bytes: [number(11)?, number(12)?, number(13)?],
            profile: row.try_get(14)?,
        })
    };
    Ok(Request {
        unit: row.try_get(0)?,
        arm: row.try_get(1)?,
        at: number(2)?,
        enrolment: Enrolment::named(row.try_get(3)?),
        task: row.try_get(4)?,
        outcome: row.try_get::<Option<i64>, _>(5)?.map(outcome).transpose()?,
    })
}
