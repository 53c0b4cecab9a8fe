//! Policies' state as replicas share it: each writes its own changes, and reads what is new of the others'.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::database::Database;
use super::error::Result;
use super::rows;
use super::secrets::Secrets;
use super::values::{micros, now};
use crate::state::{Changes, Key, LATEST, Observation, Row, Scope, State};

/// An expired row may have replaced a longer-lived one, so replicas get this long to read it.
const GRACE: i64 = 60_000_000;

/// A value's row has no use for its amount, so this one says that the value is sealed.
const SEALED: f64 = 1.0;

/// The last version that a replica has read, once it has read any.
pub type Cursor = Option<i64>;

type StoredRow = (String, Vec<u8>, i64, i64, Option<Vec<u8>>, f64, i64, i64);

impl Database {
    pub async fn read_state(&self, state: &State, cursor: &mut Cursor) -> Result<()> {
        let mut connection = self.lookups().await?.acquire().await?;
        let query = sqlx::query_scalar("SELECT version FROM state_version");
        let version = query.fetch_one(&mut *connection).await?;
        read(&mut connection, &self.secrets, state, cursor, version).await
    }

    /// Changes that may not have been written are kept for the next time, even if this is cut short.
    pub async fn write_state(&self, state: &State, cursor: &mut Cursor) -> Result<()> {
        let mut transaction = self.begin().await?;
        let version = next_version(&mut transaction).await?;
        // Under the lock, so that nothing is written back which an operator has just cleared.
        read(&mut transaction, &self.secrets, state, cursor, version - 1).await?;
        let taken = state.scopes().into_iter().map(|scope| (scope.take_changes(), scope));
        let mut unwritten = Unwritten(taken.collect());
        for (changes, scope) in &unwritten.0 {
            write(&mut transaction, &self.secrets, &scope.name, changes, version).await?;
        }
        transaction.commit().await?;
        unwritten.0.clear();
        *cursor = Some(version);
        Ok(())
    }

    /// Deletes one key's value and counts, or else all of the scope. Replicas follow as they next read.
    pub async fn clear_state(&self, scope: &str, key: Option<&str>) -> Result<()> {
        let (mut transaction, key) = (self.begin().await?, key.map(Vec::from));
        let version = next_version(&mut transaction).await?;
        let query = sqlx::query(
            "INSERT INTO state_clears (version, scope, name, at) VALUES ($1, $2, $3, $4)",
        );
        query
            .bind(version)
            .bind(scope)
            .bind(key.clone())
            .bind(now())
            .execute(&mut *transaction)
            .await?;
        let queries = match key {
            Some(key) => vec![
                sqlx::query("DELETE FROM state WHERE scope = $1 AND name = $2")
                    .bind(scope)
                    .bind(key),
            ],
            None => Vec::from(["state", "observations"].map(|table| {
                sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE scope = $1")))
                    .bind(scope)
            })),
        };
        for query in queries {
            query.execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Deletes what has expired, the outcomes that later ones have pushed out, and those older than `retention`.
    pub async fn sweep_state(&self, retention: Duration) -> Result<()> {
        let oldest = now().saturating_sub(micros(retention));
        let pushed_out = "DELETE FROM observations WHERE (scope, subject) IN (SELECT scope, subject FROM (
                SELECT scope, subject, ROW_NUMBER() OVER (PARTITION BY scope, label, metric ORDER BY at DESC) AS recency
                FROM observations
            ) AS ranked WHERE recency > $1)";
        for (sql, bound) in [
            ("DELETE FROM state WHERE expires < $1", now() - GRACE),
            ("DELETE FROM state_clears WHERE at < $1", oldest.min(now() - GRACE)),
            ("DELETE FROM observations WHERE at < $1", oldest),
            (pushed_out, LATEST as i64),
        ] {
            sqlx::query(sql).bind(bound).execute(self.writes().await?).await?;
        }
        Ok(())
    }
}

struct Unwritten(Vec<(Changes, Arc<Scope>)>);

impl Drop for Unwritten {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|(changes, scope)| scope.restore(changes));
    }
}

async fn next_version(connection: &mut AnyConnection) -> Result<i64> {
    let sql = "UPDATE state_version SET version = version + 1 RETURNING version";
    Ok(sqlx::query_scalar(sql)
        .fetch_all(connection)
        .await?
        .pop()
        .ok_or(sqlx::Error::RowNotFound)?)
}

/// Takes in the changes up to version `until`.
async fn read(
    connection: &mut AnyConnection,
    secrets: &Secrets,
    state: &State,
    cursor: &mut Cursor,
    until: i64,
) -> Result<()> {
    // A store that has gone back, as to a backup, is read afresh.
    let since = match cursor.filter(|cursor| *cursor <= until) {
        Some(since) if since == until => return Ok(()),
        since => since,
    };
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();

    let sql = "SELECT scope, name FROM state_clears WHERE version > $1 AND version <= $2";
    let query = sqlx::query_as::<_, (String, Option<Vec<u8>>)>(sql)
        .bind(since.unwrap_or(until))
        .bind(until);
    for (scope, key) in query.fetch_all(&mut *connection).await? {
        state.scope(&scope).clear(key.map(text).as_deref());
    }

    let sql = "SELECT scope, name, seconds, replica, value, amount, changed, expires FROM state
        WHERE version > $1 AND version <= $2 AND replica <> $3";
    let query = sqlx::query_as::<_, StoredRow>(sql)
        .bind(since.unwrap_or(0))
        .bind(until)
        .bind(state.replica());
    let (mut rows, mut unopened) = (query.fetch(&mut *connection), 0);
    while let Some((scope, name, seconds, replica, value, amount, changed, expires)) =
        rows.try_next().await?
    {
        let key = Key { name: text(name), seconds: seconds as u32 };
        let is_secret = seconds == 0 && amount == SEALED;
        let value = match value {
            Some(sealed) if is_secret => secrets.open(&scope, &key.name, sealed)?,
            plain => plain,
        };
        unopened += usize::from(is_secret && value.is_none());
        state.scope(&scope).merge_row(Row {
            key,
            is_secret,
            replica,
            value: value.map(text),
            amount,
            changed,
            expires,
        });
    }
    drop(rows);
    if unopened > 0 {
        tracing::error!(
            unopened,
            "secrets in policies' state were sealed with another key; give every replica the same store.key"
        );
    }

    let sql = "SELECT scope, subject, message, label, metric, value, at FROM observations WHERE version > $1 AND version <= $2";
    let query = sqlx::query_as::<_, (String, i64, Option<i64>, String, String, f64, i64)>(sql)
        .bind(since.unwrap_or(0))
        .bind(until);
    let mut rows = query.fetch(&mut *connection);
    while let Some((scope, subject, message, label, metric, value, at)) = rows.try_next().await? {
        state.scope(&scope).merge_observation(Observation {
            subject,
            message,
            label,
            metric,
            value,
            at,
        });
    }
    *cursor = Some(until);
    Ok(())
}

async fn write(
    connection: &mut AnyConnection,
    secrets: &Secrets,
    scope: &str,
    changes: &Changes,
    version: i64,
) -> Result<()> {
    let into = "state (scope, name, seconds, replica, value, amount, changed, expires, version)";
    let update = "(scope, name, seconds, replica) DO UPDATE SET value = excluded.value, amount = excluded.amount, \
        changed = excluded.changed, expires = excluded.expires, version = excluded.version";
    let stored = |row: &Row| -> Result<_> {
        match &row.value {
            Some(value) if row.is_secret => {
                Ok((Some(secrets.seal(scope, &row.key.name, value)?), SEALED))
            }
            plain => Ok((plain.as_deref().map(Vec::from), row.amount)),
        }
    };
    let rows =
        changes.rows.iter().map(|row| Ok((row, stored(row)?))).collect::<Result<Vec<_>>>()?;
    rows::insert(connection, into, update, &rows, |query, (it, (value, amount))| {
        let query = query
            .bind(scope)
            .bind(Vec::from(&*it.key.name))
            .bind(i64::from(it.key.seconds))
            .bind(it.replica);
        query.bind(value.clone()).bind(*amount).bind(it.changed).bind(it.expires).bind(version)
    })
    .await?;

    let into = "observations (scope, subject, message, label, metric, value, at, version)";
    let update = "(scope, subject) DO UPDATE SET message = excluded.message, label = excluded.label, value = excluded.value, at = excluded.at, \
        version = excluded.version";
    rows::insert(connection, into, update, &changes.observations, |query, it| {
        query
            .bind(scope)
            .bind(it.subject)
            .bind(it.message)
            .bind(&it.label)
            .bind(&it.metric)
            .bind(it.value)
            .bind(it.at)
            .bind(version)
    })
    .await
}
