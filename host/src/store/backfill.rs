//! Goes through the rows that a store had before it was migrated, a page at a time, across restarts.

use sqlx::{AnyConnection, AssertSqlSafe};

use super::database::{Database, Result};

/// A page holds the writer for some tens of milliseconds.
const PAGE: usize = 1000;

pub struct Page {
    table: &'static str,
    /// Oldest first.
    pub requests: Vec<String>,
}

impl Database {
    /// None once the table is done.
    pub(super) async fn next_backfill(&self, table: &'static str) -> Result<Option<Page>> {
        let (pool, sql) =
            (self.reports().await?, "SELECT after, until FROM backfills WHERE name = $1");
        let range: Option<(String, String)> =
            sqlx::query_as(sql).bind(table).fetch_optional(pool).await?;
        let Some((after, until)) = range else { return Ok(None) };
        let sql =
            format!("SELECT request FROM {table} WHERE request > $1 ORDER BY request LIMIT {PAGE}");
        let mut requests: Vec<String> =
            sqlx::query_scalar(AssertSqlSafe(sql)).bind(after).fetch_all(pool).await?;
        requests.retain(|request| *request <= until);
        Ok(Some(Page { table, requests }))
    }
}

impl Page {
    pub async fn finish(&self, connection: &mut AnyConnection) -> Result<()> {
        let query = match self.requests.get(PAGE - 1) {
            Some(last) => {
                let sql = "UPDATE backfills SET after = $2 WHERE name = $1 AND after < $2";
                sqlx::query(sql).bind(self.table).bind(last)
            }
            None => sqlx::query("DELETE FROM backfills WHERE name = $1").bind(self.table),
        };
        Ok(query.execute(connection).await.map(drop)?)
    }
}
