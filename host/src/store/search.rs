//! Finds decisions in the log, newest first.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::database::{Result, promptly};
use super::handle::Store;
use super::keys::Keys;
use super::packing::Dictionary;
use super::rows::{self, Query};
use super::values::{first_request_at, hash, key};

const RECORD: &str = "SELECT request, agent, policy, record, packed_record, unit FROM decisions";

/// All that is given must hold.
pub struct Search {
    /// A request's, a message's, a task's or a context's id, or a unit.
    pub id: Option<String>,
    pub agent: Option<String>,
    pub caller: Option<String>,
    /// `NAME`, or that with `@` and the start of a digest.
    pub policy: Option<String>,
    pub experiment: Option<String>,
    pub arm: Option<String>,
    pub error: Option<ErrorFilter>,
    /// That request, and older ones.
    pub from: Option<String>,
    /// In milliseconds since 1970, both included.
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub most: u32,
}

pub enum ErrorFilter {
    Any,
    None,
    Reason(String),
}

impl Store {
    /// As they were written.
    pub async fn decisions(&self, search: &Search) -> Result<Vec<Box<RawValue>>> {
        self.decisions.flush().await;
        if search.id.is_some()
            || search.caller.is_some()
            || search.arm.is_some()
            || search.error.is_some()
        {
            self.index_old_decisions().await?;
        }
        let (sql, values) = search.statement();
        let query = search
            .id
            .iter()
            .fold(sqlx::query(AssertSqlSafe(sql)), |query, id| query.bind(hash(&key(id))));
        let rows = values
            .into_iter()
            .fold(query, Query::bind)
            .fetch_all(self.database.reports().await?)
            .await?;
        let records = rows.iter().map(record).collect::<sqlx::Result<Vec<_>>>()?;
        Ok(records.into_iter().filter_map(|record| RawValue::from_string(record?).ok()).collect())
    }

    /// Fills in the keys of those that were written before the store had them.
    pub async fn index_old_decisions(&self) -> Result<()> {
        loop {
            let _turn = self.database.indexing.lock().await;
            if !promptly(self.index_page()).await? {
                return Ok(());
            }
        }
    }

    /// Says whether there was a page.
    async fn index_page(&self) -> Result<bool> {
        let Some(page) = self.database.next_backfill("decisions").await? else { return Ok(false) };
        let mut connection = self.database.reports().await?.acquire().await?;
        let units = rows::among(
            &mut connection,
            "SELECT request, unit FROM bindings WHERE request",
            &page.requests,
        )
        .await?;
        let units = units.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        let mut units = units.collect::<sqlx::Result<HashMap<String, Option<String>>>>()?;
        let mut found = Vec::new();
        for row in
            rows::among(&mut connection, &format!("{RECORD} WHERE request"), &page.requests).await?
        {
            let (request, old): (String, _) = (row.try_get(0)?, record(&row)?);
            let old = old.and_then(|json| serde_json::from_str::<OldRecord>(&json).ok());
            found.extend(old.map(|old| (old.keys(units.remove(&request).flatten()), request)));
        }
        drop(connection);

        let mut transaction = self.database.writes().await?.begin().await?;
        // An insert, as that can change many rows at once. One that a sweep has just deleted comes back empty.
        let into =
            "decisions (request, agent, record, message, task, context, unit, caller, arm, error)";
        let update = "(request) DO UPDATE SET task = excluded.task, context = excluded.context, unit = excluded.unit, \
            caller = excluded.caller, arm = excluded.arm, error = excluded.error";
        rows::insert(&mut transaction, into, update, &found, |query, (keys, request)| {
            keys.bind(query.bind(request).bind("").bind(""))
        })
        .await?;
        rows::among(
            &mut transaction,
            "DELETE FROM decisions WHERE agent = '' AND request",
            &page.requests,
        )
        .await?;
        page.finish(&mut transaction).await?;
        Ok(transaction.commit().await.map(|()| true)?)
    }
}

impl Search {
    /// With an `id`, its hash is the first value, and is not among these.
    fn statement(&self) -> (String, Vec<String>) {
        // As an expression, so that the database starts from the id's indexes, and not from the newest row.
        let request = if self.id.is_some() { "request || ''" } else { "request" };
        let (mut conditions, mut values) = (vec!["TRUE".to_owned()], Vec::new());
        let mut require =
            |condition: &str, value: Option<String>| {
                if let Some(value) = value {
                    values.push(key(&value));
                    conditions.push(condition.replace(
                        '?',
                        &format!("${}", values.len() + usize::from(self.id.is_some())),
                    ));
                }
            };
        require(
            "(message = $1 OR task = $1 OR context = $1 OR request = ? OR unit = ?)",
            self.id.clone(),
        );
        require("agent = ?", self.agent.clone());
        require("caller = ?", self.caller.clone());
        require("experiment = ?", self.experiment.clone());
        require("arm = ?", self.arm.clone());
        let policy = self.policy.clone().map(|it| if it.contains('@') { it } else { it + "@" });
        require("SUBSTR(policy, 1, LENGTH(?)) = ?", policy);
        require(&format!("{request} <= ?"), self.from.clone());
        require(&format!("{request} >= ?"), self.since.map(first_request_at));
        require(
            &format!("{request} < ?"),
            self.until.map(|it| first_request_at(it.saturating_add(1))),
        );
        match &self.error {
            Some(ErrorFilter::Reason(reason)) => require("error = ?", Some(reason.to_uppercase())),
            Some(ErrorFilter::Any) => conditions.push("error IS NOT NULL".into()),
            Some(ErrorFilter::None) => conditions.push("error IS NULL".into()),
            None => {}
        }
        (
            format!(
                "{RECORD} WHERE {} ORDER BY {request} DESC LIMIT {}",
                conditions.join(" AND "),
                self.most
            ),
            values,
        )
    }
}

/// None if it is damaged.
fn record(row: &AnyRow) -> sqlx::Result<Option<String>> {
    let (request, agent, policy): (&str, &str, Option<&str>) =
        (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    Ok(match row.try_get::<Option<Vec<u8>>, _>(4)? {
        Some(packed) => Dictionary::of_record(request, agent, policy).unpack(&packed),
        // One of format 1, which had neither of these.
        None => {
            let unit = serde_json::json!(row.try_get::<Option<&str>, _>(5)?);
            row.try_get::<&str, _>(3)?
                .strip_suffix('}')
                .map(|it| format!(r#"{it},"message_id":null,"unit":{unit}}}"#))
        }
    })
}

#[derive(Deserialize)]
struct OldRecord {
    task_id: Option<String>,
    context_id: Option<String>,
    caller: Option<String>,
    arm: Option<String>,
    error: Option<OldError>,
}

#[derive(Deserialize)]
struct OldError {
    reason: String,
}

impl OldRecord {
    fn keys(self, unit: Option<String>) -> Keys {
        let (ids, caller) = (
            Keys::hashes([&None, &self.task_id, &self.context_id]),
            self.caller.as_deref().map(key),
        );
        Keys { ids, unit, caller, arm: self.arm, error: self.error.map(|it| it.reason) }
    }
}
