//! Deletes old decisions. Most blocks go whole, and one that is only partly old is written again.

use sqlx::AssertSqlSafe;

use super::block::{self, Block, Record};
use super::event::Event;
use super::index::Tree;
use super::writer;
use crate::store::database::Database;
use crate::store::error::Result;
use crate::store::rows::places;
use crate::store::values::first_request_at;

/// How many blocks, rows of the index or captures go in one statement.
const CHUNK: usize = 16;

impl Database {
    /// `cutoff` is in milliseconds since 1970. The experiments in `kept` lose only their captured content.
    pub async fn expire_decisions(&self, cutoff: i64, kept: &[String]) -> Result<()> {
        for experiment in &writer::seal(self).await? {
            Tree { log: Event::LOG, experiment }.balance(self).await?;
        }
        let old = format!("SELECT request FROM captures WHERE request < $1 LIMIT {CHUNK}");
        let sql = format!("DELETE FROM captures WHERE request IN ({old})");
        self.delete_all(&sql, &[first_request_at(cutoff)]).await?;

        let unkept = match kept.len() {
            0 => "log = $1".into(),
            count => format!("log = $1 AND experiment NOT IN ({})", places(3, count)),
        };
        let old = async |sql: String| {
            let query = sqlx::query_as(AssertSqlSafe(sql)).bind(Event::LOG).bind(cutoff);
            let query = kept.iter().fold(query, |query, it| query.bind(it));
            Result::<Vec<(i64, i64)>>::Ok(query.fetch_all(self.reports().await?).await?)
        };
        let blocks =
            format!("SELECT newest, id FROM blocks WHERE {unkept} AND oldest < $2 ORDER BY newest");
        let (whole, partial): (Vec<_>, Vec<_>) =
            old(blocks).await?.into_iter().partition(|(newest, _)| *newest < cutoff);
        self.delete_rows("blocks", "newest", &whole).await?;
        for (newest, id) in partial {
            self.trim_block(newest, id, cutoff).await?;
        }
        let nodes = format!("SELECT node, id FROM index_nodes WHERE {unkept} AND greatest < $2");
        self.delete_rows("index_nodes", "node", &old(nodes).await?).await?;

        let query =
            sqlx::query_scalar("SELECT MIN(oldest) FROM blocks WHERE log = $1").bind(Event::LOG);
        let oldest: Option<i64> = query.fetch_one(self.reports().await?).await?;
        let unused = first_request_at(oldest.unwrap_or(cutoff).min(cutoff));
        self.delete_all("DELETE FROM cards WHERE last_request < $1", &[unused]).await
    }

    /// Each of `rows` is a value of `column`, and an id.
    async fn delete_rows(&self, table: &str, column: &str, rows: &[(i64, i64)]) -> Result<()> {
        let (values, ids) = (places(2, CHUNK), places(2 + CHUNK, CHUNK));
        let sql = format!(
            "DELETE FROM {table} WHERE log = $1 AND {column} IN ({values}) AND id IN ({ids})"
        );
        for rows in rows.chunks(CHUNK) {
            let rows = rows.iter().cycle().take(CHUNK);
            let numbers = rows.clone().map(|it| it.0).chain(rows.map(|it| it.1));
            let query = sqlx::query(AssertSqlSafe(&*sql)).bind(Event::LOG);
            numbers.fold(query, |query, it| query.bind(it)).execute(self.writes().await?).await?;
        }
        Ok(())
    }

    /// Its newest record stays, so the index still leads to it.
    async fn trim_block(&self, newest: i64, id: i64, cutoff: i64) -> Result<()> {
        let sql = "SELECT records FROM blocks WHERE log = $1 AND newest = $2 AND id = $3";
        let query = sqlx::query_scalar::<_, Vec<u8>>(sql).bind(Event::LOG).bind(newest).bind(id);
        let Some(records) = query.fetch_optional(self.reports().await?).await? else {
            return Ok(());
        };
        let mut trimmed = Block::default();
        for event in block::decode::<Event>(&records)?.iter().filter(|it| it.at_ms() >= cutoff) {
            trimmed.push(event);
        }
        let sql = "UPDATE blocks SET oldest = $4, tallies = $5, records = $6 WHERE log = $1 AND newest = $2 AND id = $3";
        let query = sqlx::query(sql).bind(Event::LOG).bind(newest).bind(id).bind(trimmed.oldest);
        let query = query.bind(trimmed.tallies()).bind(trimmed.compressed());
        Ok(query.execute(self.writes().await?).await.map(drop)?)
    }
}
