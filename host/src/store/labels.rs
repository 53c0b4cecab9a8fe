//! The labels that plans have given requests, so that feedback on any replica finds them.

use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sqlx::{AnyConnection, AssertSqlSafe};

use super::database::Database;
use super::error::{Result, with_timeout};
use super::rows;
use super::totals::feedback::Feedback;
use super::values::key;
use crate::a2a::ids::Ids;

/// The scope of the label that a message has if its plan was drawn at random. Its feedback is kept for estimates.
pub const DRAWN: &str = "";

/// A request's labels, and whose request it is. Ids of others' choosing must have been through [`key`].
#[derive(Debug, Clone)]
pub struct Labels {
    pub caller: String,
    pub unit: Option<String>,
    /// Each with its policy's scope.
    pub labels: Vec<(Arc<str>, String)>,
}

pub struct Labelled {
    pub request: String,
    pub ids: Ids,
    pub labels: Labels,
}

/// A label that a piece of feedback counts for.
pub struct Target {
    pub scope: String,
    pub label: String,
    pub request: String,
    /// The same for a repeat of that feedback.
    pub subject: i64,
    /// The same for feedback on that message under any of its ids.
    pub message: i64,
}

impl Database {
    /// In each scope, the labels of the latest request that has the feedback's id.
    pub async fn labels_for(
        &self,
        Feedback { about, caller, metric, .. }: &Feedback,
    ) -> Result<Vec<Target>> {
        let (column, id) = (about.0.column(), key(&about.1));
        let sql = format!(
            "SELECT scope, label, request, ROW_NUMBER() OVER (PARTITION BY scope ORDER BY position) FROM (
                 SELECT scope, label, request, position, RANK() OVER (PARTITION BY scope ORDER BY request DESC) AS recency
                 FROM labels WHERE {column} = $1 AND ($2 = '' OR caller = $2)
             ) AS labelled WHERE recency = 1"
        );
        let query = sqlx::query_as::<_, (String, String, String, i64)>(AssertSqlSafe(sql))
            .bind(&id)
            .bind(caller);
        let found =
            with_timeout(async { Ok(query.fetch_all(self.lookups().await?).await?) }).await?;
        let digest =
            |about: Value| i64::from_le_bytes(Sha256::digest(about.to_string()).as_chunks().0[0]);
        let target = |(scope, label, request, nth): (_, _, String, _)| Target {
            scope,
            label,
            subject: digest(json!([column, id, caller, metric, nth])),
            message: digest(json!([request, metric, nth])),
            request,
        };
        Ok(found.into_iter().map(target).collect())
    }
}

/// A request may be written again as its stream goes on, but only once in a call.
pub(super) async fn write(connection: &mut AnyConnection, requests: &[&Labelled]) -> Result<()> {
    let labels = Vec::from_iter(
        requests
            .iter()
            .flat_map(|it| (0..it.labels.labels.len()).map(move |position| (it, position))),
    );
    let into = "labels (request, position, scope, label, caller, context, task, unit)";
    let update =
        "(request, position) DO UPDATE SET context = excluded.context, task = excluded.task";
    rows::insert(connection, into, update, &labels, |query, (it, position)| {
        let (scope, label) = &it.labels.labels[*position];
        let query = query.bind(&it.request).bind(*position as i64).bind(&**scope).bind(label);
        query.bind(&it.labels.caller).bind(&it.ids.context).bind(&it.ids.task).bind(&it.labels.unit)
    })
    .await
}
