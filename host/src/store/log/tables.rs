//! Writes and reads the blocks of a log.
//!
//! A few records that cannot wait make an *open* block, which costs one insert. Open blocks are later
//! replaced by *sealed* ones, which are larger and indexed. A reader looks at the open ones first, so
//! it may meet a record twice and never misses one.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::block::{self, Block, Record};
use super::index::{self, Entry, Key, Tree};
use crate::store::database::Database;
use crate::store::error::Result;
use crate::store::rows;

/// How many open blocks are sealed in one transaction, at most.
const OPEN_PAGE: i64 = 256;

/// A scan's pages grow from the one to the other, since most searches end early.
const FIRST_PAGE: usize = 4;
const LARGEST_PAGE: usize = 64;

/// One statement, so that it needs no transaction.
pub async fn write_open(connection: &mut AnyConnection, log: &str, block: &Block) -> Result<()> {
    let sql = "INSERT INTO open_blocks (log, position, id, keys, tallies, records)
        VALUES ($1, (SELECT COALESCE(MAX(position), 0) + 1 FROM open_blocks WHERE log = $1), $2, $3, $4, $5)";
    let keys = Vec::from_iter(block.keys.iter().map(|key| key.short())).into_flattened();
    let keys = String::from_utf8(keys).expect("it is hex");
    let query = sqlx::query(sql).bind(log).bind(rows::new_id()).bind(keys);
    query.bind(block.tallies()).bind(block.compressed()).execute(connection).await?;
    Ok(())
}

/// The records of the open blocks, in the order of their writing. With a key, only of those that may have it.
pub async fn read_open<R: Record>(
    connection: &mut AnyConnection,
    key: Option<Key>,
) -> Result<Vec<R>> {
    let sql = "SELECT records FROM open_blocks WHERE log = $1 AND keys LIKE $2 ORDER BY position";
    let pattern = key.map_or("%".into(), |key| format!("%{}%", key.short().escape_ascii()));
    let query = sqlx::query_scalar(sql).bind(R::LOG).bind(pattern);
    let (rows, mut records): (Vec<Vec<u8>>, _) = (query.fetch_all(connection).await?, Vec::new());
    for row in rows {
        records.extend(block::decode(&row)?);
    }
    Ok(records)
}

/// The first few open blocks, on their way to being sealed.
pub struct Open<R> {
    /// Each one's position and id.
    blocks: Vec<(i64, i64)>,
    pub records: Vec<R>,
    /// Whether there may be more.
    pub is_partial: bool,
}

impl<R: Record> Open<R> {
    /// It stops once it has `most` records.
    pub async fn read(database: &Database, most: usize) -> Result<Self> {
        let sql = "SELECT position, id, records FROM open_blocks WHERE log = $1 ORDER BY position, id LIMIT $2";
        let query = sqlx::query_as::<_, (i64, i64, Vec<u8>)>(sql).bind(R::LOG).bind(OPEN_PAGE);
        let mut rows = query.fetch(database.reports().await?);
        let mut open = Self { blocks: Vec::new(), records: Vec::new(), is_partial: false };
        while !open.is_partial
            && let Some((position, id, records)) = rows.try_next().await?
        {
            open.blocks.push((position, id));
            open.records.extend(block::decode(&records)?);
            open.is_partial = open.records.len() >= most || open.blocks.len() as i64 == OPEN_PAGE;
        }
        Ok(open)
    }

    /// The position of its last block, unless no other follows.
    pub fn end(&self) -> Option<i64> {
        self.blocks.last().filter(|_| self.is_partial).map(|(position, _)| *position)
    }

    /// Says whether all were still there. If not, another replica has sealed some, and the transaction must not commit.
    pub async fn delete(&self, connection: &mut AnyConnection) -> Result<bool> {
        let (Some((first, _)), Some((last, _))) = (self.blocks.first(), self.blocks.last()) else {
            return Ok(true);
        };
        // The numbers are written out, since each length of list would otherwise need preparing anyway.
        let ids = Vec::from_iter(self.blocks.iter().map(|(_, id)| id.to_string())).join(",");
        let sql = format!(
            "DELETE FROM open_blocks WHERE log = $1 AND position BETWEEN $2 AND $3 AND id IN ({ids})"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).persistent(false);
        let deleted = query.bind(R::LOG).bind(*first).bind(*last).execute(connection).await?;
        Ok(deleted.rows_affected() == self.blocks.len() as u64)
    }
}

/// Blocks that are ready to be written as sealed ones, so that their transaction has little left to do.
pub struct Sealed {
    log: &'static str,
    rows: Vec<(Block, Vec<u8>)>,
    /// By experiment. An entry's value is the time of its block's newest record.
    entries: BTreeMap<String, Vec<Entry>>,
}

impl Sealed {
    pub fn new(log: &'static str, blocks: Vec<Block>) -> Self {
        let mut sealed = Self { log, rows: Vec::new(), entries: BTreeMap::new() };
        for mut block in blocks {
            block.keys.sort_unstable();
            block.keys.dedup();
            let entries = sealed.entries.entry(block.experiment.clone()).or_default();
            entries.extend(block.keys.iter().map(|key| (*key, block.newest)));
            let compressed = block.compressed();
            sealed.rows.push((block, compressed));
        }
        sealed
    }

    /// Gives the experiments whose trees have grown, which are to be balanced after the transaction.
    pub async fn write(&self, connection: &mut AnyConnection) -> Result<BTreeSet<String>> {
        let into = "blocks (log, newest, oldest, experiment, id, tallies, records)";
        rows::insert(connection, into, "DO NOTHING", &self.rows, |query, (block, records)| {
            let query = query.bind(self.log).bind(block.newest).bind(block.oldest);
            query.bind(&block.experiment).bind(rows::new_id()).bind(block.tallies()).bind(records)
        })
        .await?;
        for (experiment, entries) in &self.entries {
            Tree { log: self.log, experiment }.add(connection, entries.clone()).await?;
        }
        Ok(self.entries.keys().cloned().collect())
    }
}

/// Goes through a log's sealed blocks, newest first.
pub struct Scan {
    log: &'static str,
    /// The times of the blocks that have all the keys, in ascending order. None if there is no key.
    candidates: Option<Vec<i64>>,
    /// The times that the wanted records have, in milliseconds since 1970.
    since: i64,
    until: i64,
    /// No record in the blocks that are left is newer than this.
    pub remaining: i64,
    page: usize,
}

impl Scan {
    pub async fn new(
        connection: &mut AnyConnection,
        log: &'static str,
        keys: &[Key],
        (since, until): (i64, i64),
    ) -> Result<Self> {
        let mut candidates = None::<Vec<i64>>;
        for key in keys {
            let mut times = index::find(connection, log, *key).await?;
            times.dedup();
            times.retain(|time| {
                *time >= since
                    && candidates.as_ref().is_none_or(|it| it.binary_search(time).is_ok())
            });
            candidates = Some(times);
        }
        // Most blocks that end after `until` also start after it, and reading on would take a query for each page of them.
        if let Some(times) =
            candidates.as_mut().filter(|it| it.len() > FIRST_PAGE && it[it.len() - 1] > until)
        {
            let sql = "SELECT newest FROM blocks WHERE log = $1 AND newest > $2 AND oldest <= $2";
            let query = sqlx::query_scalar::<_, i64>(sql).bind(log).bind(until);
            let spanning = BTreeSet::from_iter(query.fetch_all(connection).await?);
            times.retain(|time| *time <= until || spanning.contains(time));
        }
        Ok(Self { log, candidates, since, until, remaining: i64::MAX, page: FIRST_PAGE })
    }

    /// Of the blocks whose newest records have these `times`.
    pub fn of_blocks(log: &'static str, mut times: Vec<i64>) -> Self {
        times.sort_unstable();
        times.dedup();
        let (candidates, until) = (Some(times), i64::MAX);
        Self { log, candidates, since: 0, until, remaining: until, page: FIRST_PAGE }
    }

    /// Some more blocks, still compressed. None at the end.
    pub async fn next(&mut self, connection: &mut AnyConnection) -> Result<Option<Vec<Vec<u8>>>> {
        let times = match &mut self.candidates {
            Some(times) => times.split_off(times.len().saturating_sub(self.page)),
            None => {
                let sql = "SELECT newest FROM blocks WHERE log = $1 AND newest BETWEEN $2 AND $3 AND oldest <= $4
                    ORDER BY newest DESC LIMIT $5";
                let query = sqlx::query_scalar(sql).bind(self.log).bind(self.since);
                let query = query.bind(self.remaining).bind(self.until).bind(self.page as i64);
                query.fetch_all(&mut *connection).await?
            }
        };
        let Some(oldest) = times.iter().min() else { return Ok(None) };
        self.remaining = oldest - 1;
        self.page = LARGEST_PAGE.min(2 * self.page);
        read_sealed(connection, self.log, &times, self.until).await.map(Some)
    }
}

/// The blocks whose newest records have these `times`, and whose oldest are from `until` or before.
pub async fn read_sealed(
    connection: &mut AnyConnection,
    log: &str,
    times: &[i64],
    until: i64,
) -> Result<Vec<Vec<u8>>> {
    let sql = format!(
        "SELECT records FROM blocks WHERE log = $1 AND oldest <= $2 AND newest IN ({})",
        rows::places(3, times.len().next_power_of_two())
    );
    let query = sqlx::query_scalar(AssertSqlSafe(sql)).bind(log).bind(until);
    let times = times.iter().cycle().take(times.len().next_power_of_two());
    Ok(times.fold(query, |query, time| query.bind(*time)).fetch_all(connection).await?)
}
