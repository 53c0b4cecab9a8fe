//! Bindings, outcomes and feedback: what ties a reply's ids to a unit, and what came of it.

use std::sync::Arc;

use sqlx::{AnyConnection, AssertSqlSafe};

use super::database::Database;
use super::database::Result;
use super::rows;
use super::values::{key, now};
use crate::experiment::{Design, Enrolment, Outcome};

/// How many values one request may have, since all are read whenever one changes.
pub const MAX_FEEDBACK: usize = 512;

/// Ids of others' choosing must have been through [`key`].
#[derive(Debug, Clone)]
pub struct Binding {
    pub request: String,
    pub at: i64,
    pub agent: String,
    pub caller: String,
    pub context: Option<String>,
    pub task: Option<String>,
    pub design: Arc<Design>,
    pub arm: String,
    pub unit: String,
    pub enrolment: Enrolment,
    /// As JSON.
    pub segments: Option<Arc<str>>,
    pub outcome: Option<Outcome>,
}

/// How a conversation's first recorded message was served.
#[derive(Debug, Clone)]
pub struct Origin {
    pub unit: String,
    pub phase: String,
    pub arm: String,
    pub enrolment: Enrolment,
}

/// A kind of id that a binding can be found by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Id {
    Request,
    Context,
    Task,
    Unit,
}

impl Id {
    pub(super) fn column(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Context => "context",
            Self::Task => "task",
            Self::Unit => "unit",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Feedback {
    pub about: (Id, String),
    /// Unless it is empty, only this caller's requests count.
    pub caller: String,
    pub metric: String,
    pub value: f64,
}

/// A state that a later call, such as `GetTask`, has shown.
#[derive(Debug)]
pub struct TaskState {
    pub agent: String,
    pub task: String,
    pub state: &'static str,
}

impl Database {
    /// Of the first request that had this context or task.
    pub async fn origin(&self, agent: &str, kind: Id, id: &str) -> Result<Option<Origin>> {
        let column = kind.column();
        let sql = format!(
            "SELECT unit, phase, arm, enrolment FROM bindings WHERE {column} = $1 AND agent = $2 AND unit IS NOT NULL
             ORDER BY at LIMIT 1"
        );
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(agent);
        let row: Option<(_, _, _, String)> = query.fetch_optional(self.lookups().await?).await?;
        Ok(row.map(|(unit, phase, arm, enrolment)| Origin {
            unit,
            phase,
            arm,
            enrolment: Enrolment::named(&enrolment),
        }))
    }
}

/// A request may be written again as its stream goes on, but only once in a call.
pub(super) async fn write(connection: &mut AnyConnection, bindings: &[&Binding]) -> Result<()> {
    let into = "bindings (request, at, agent, context, task, experiment, phase, arm, unit, enrolment, caller, segments)";
    let update = "(request) DO UPDATE SET context = excluded.context, task = excluded.task";
    rows::insert(connection, into, update, bindings, |query, it| {
        let query =
            query.bind(&it.request).bind(it.at).bind(&it.agent).bind(&it.context).bind(&it.task);
        query
            .bind(&it.design.name)
            .bind(&it.design.phase)
            .bind(&it.arm)
            .bind(&it.unit)
            .bind(it.enrolment.name())
            .bind(&it.caller)
            .bind(it.segments.as_deref())
    })
    .await?;

    let outcomes: Vec<_> =
        bindings.iter().filter_map(|it| Some((&it.request, it.outcome.as_ref()?))).collect();
    let into = "outcomes (request, failed, abandoned, used_fallback, state, latency_us, transcoding_us, \
        bytes_received, bytes_forwarded, bytes_replied, profile)";
    let update = "(request) DO UPDATE SET failed = excluded.failed, abandoned = excluded.abandoned, \
        state = excluded.state, latency_us = excluded.latency_us, bytes_replied = excluded.bytes_replied";
    rows::insert(connection, into, update, &outcomes, |query, (request, it)| {
        let flags = [it.failed, it.abandoned, it.used_fallback].map(i64::from);
        let query = flags.into_iter().fold(query.bind(*request), rows::Query::bind).bind(&it.state);
        let numbers = [it.latency_us, it.transcoding_us].into_iter().chain(it.bytes);
        numbers.fold(query, rows::Query::bind).bind(&it.profile)
    })
    .await
}

impl Feedback {
    /// Counts it against the latest such request in each experiment, and gives those.
    pub(super) async fn write(&self, connection: &mut AnyConnection) -> Result<Vec<String>> {
        let (column, id) = (self.about.0.column(), key(&self.about.1));
        let sql = format!(
            "INSERT INTO feedback (experiment, phase, subject, metric, request, value, at)
             SELECT experiment, phase, $2, $3, request, $4, $5 FROM (
                 SELECT experiment, phase, request,
                     ROW_NUMBER() OVER (PARTITION BY experiment ORDER BY at DESC) AS recency
                 FROM bindings WHERE {column} = $1 AND experiment IS NOT NULL AND ($6 = '' OR caller = $6)
             ) AS requests WHERE recency = 1 AND (
                 SELECT COUNT(*) FROM feedback WHERE feedback.request = requests.request AND (subject <> $2 OR metric <> $3)
             ) < {MAX_FEEDBACK}
             ON CONFLICT (experiment, phase, subject, metric)
             DO UPDATE SET request = excluded.request, value = excluded.value, at = excluded.at
             RETURNING request"
        );
        let subject = serde_json::json!([column, id, self.caller]).to_string();
        let query = sqlx::query_scalar(AssertSqlSafe(sql)).bind(&id).bind(subject);
        Ok(query
            .bind(&self.metric)
            .bind(self.value)
            .bind(now())
            .bind(&self.caller)
            .fetch_all(connection)
            .await?)
    }
}

impl TaskState {
    /// Gives the request that it has changed, if any.
    pub(super) async fn write(&self, connection: &mut AnyConnection) -> Result<Vec<String>> {
        let sql = "UPDATE outcomes SET state = $1, failed = CASE WHEN $1 = 'failed' THEN 1 ELSE failed END
            WHERE request = (SELECT request FROM bindings WHERE task = $2 AND agent = $3 ORDER BY at DESC LIMIT 1)
            AND state IS DISTINCT FROM $1 RETURNING request";
        let query = sqlx::query_scalar(sql).bind(self.state).bind(&self.task).bind(&self.agent);
        Ok(query.fetch_all(connection).await?)
    }
}
