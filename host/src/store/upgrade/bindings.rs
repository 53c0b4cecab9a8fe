//! Reads the tables `bindings` and `outcomes` as entries of the journal.

use std::collections::HashMap;

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use crate::experiment::{Enrolment, Outcome, Request};
use crate::store::database::Database;
use crate::store::error::{Result, damaged};
use crate::store::rows;
use crate::store::totals::entry::{Binding, Entry, Id};

const COLUMNS: &str = "SELECT request, at, agent, context, task, experiment, phase, arm, unit, enrolment, caller, segments FROM bindings";

const PAGE: usize = 1024;

pub struct Page {
    requests: Vec<String>,
    /// Oldest first.
    pub entries: Vec<Entry>,
}

impl Page {
    /// None if no row is left.
    pub async fn read(database: &Database) -> Result<Option<Self>> {
        let mut connection = database.reports().await?.acquire().await?;
        let sql = format!("{COLUMNS} ORDER BY request LIMIT {PAGE}");
        let rows = sqlx::query(AssertSqlSafe(sql)).fetch_all(&mut *connection).await?;
        if rows.is_empty() {
            return Ok(None);
        }
        let requests =
            rows.iter().map(|row| row.try_get(0)).collect::<sqlx::Result<Vec<String>>>()?;
        let sql = "SELECT request, failed, abandoned, used_fallback, state, latency_us, transcoding_us, \
            bytes_received, bytes_forwarded, bytes_replied, profile FROM outcomes WHERE request";
        let outcomes = rows::among(&mut connection, sql, &requests).await?;
        let mut outcomes = outcomes.iter().map(outcome).collect::<Result<HashMap<_, _>>>()?;
        let mut bindings = Vec::new();
        for (row, request) in rows.iter().zip(&requests) {
            bindings.extend(binding(row, outcomes.remove(request))?);
        }
        bindings.sort_by_key(|it| it.request.at);
        Ok(Some(Self { requests, entries: bindings.into_iter().map(Entry::Request).collect() }))
    }

    pub fn is_last(&self) -> bool {
        self.requests.len() < PAGE
    }

    pub async fn delete(&self, connection: &mut AnyConnection) -> Result<()> {
        for table in ["outcomes", "bindings"] {
            rows::delete_among(
                connection,
                &format!("DELETE FROM {table} WHERE request"),
                &self.requests,
            )
            .await?;
        }
        Ok(())
    }
}

/// The rows with this id that have yet to be moved, without their outcomes.
pub async fn find(connection: &mut AnyConnection, kind: Id, id: &str) -> Result<Vec<Binding>> {
    let rows =
        rows::among(connection, &format!("{COLUMNS} WHERE {}", kind.column()), &[id.to_owned()])
            .await?;
    rows.iter().filter_map(|row| binding(row, None).transpose()).collect()
}

/// None for a row that is in no experiment.
fn binding(row: &AnyRow, outcome: Option<Outcome>) -> Result<Option<Binding>> {
    let text = |column: usize| Result::Ok(row.try_get::<Option<&str>, _>(column)?.map(Into::into));
    let (Some(experiment), Some(phase), Some(arm)) = (text(5)?, text(6)?, text(7)?) else {
        return Ok(None);
    };
    let segments =
        text(11)?.and_then(|json: compact_str::CompactString| serde_json::from_str(&json).ok());
    let request = Request {
        arm,
        at: row.try_get(1)?,
        enrolment: Enrolment::named(row.try_get(9)?),
        segments: segments.unwrap_or_default(),
        outcome,
    };
    Ok(Some(Binding {
        id: row.try_get::<&str, _>(0)?.parse().map_err(damaged("binding"))?,
        agent: text(2)?.unwrap_or_default(),
        context: text(3)?,
        task: text(4)?,
        unit: text(8)?,
        caller: text(10)?.unwrap_or_default(),
        revision: 0,
        is_only: false,
        experiment,
        phase,
        request,
    }))
}

fn outcome(row: &AnyRow) -> Result<(String, Outcome)> {
    let number = |column: usize| row.try_get::<i64, _>(column);
    let outcome = Outcome {
        failed: number(1)? != 0,
        abandoned: number(2)? != 0,
        used_fallback: number(3)? != 0,
        state: row.try_get::<Option<&str>, _>(4)?.map(Into::into),
        latency_us: number(5)?,
        transcoding_us: number(6)?,
        bytes: [number(7)?, number(8)?, number(9)?],
        profile: row.try_get::<&str, _>(10)?.into(),
        cost: None,
    };
    Ok((row.try_get(0)?, outcome))
}
