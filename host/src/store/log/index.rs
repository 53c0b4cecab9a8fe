//! An index from keys to numbers that costs a fraction of a row for each entry: a buffer tree.
//!
//! Each log and experiment has a tree. A node stands for the keys with one prefix, and holds their
//! entries in a few rows. New entries go to the root, as one row. A node that has grown too large passes
//! its entries on to its 16 children, a row for each. A lookup reads the nodes on its key's path.

use std::collections::BTreeMap;

use sqlx::{AnyConnection, AssertSqlSafe, Row};

use crate::store::database::Database;
use crate::store::error::{Result, with_timeout};
use crate::store::rows::{self, places};

const ROOT: i64 = 1;
const BITS_PER_LEVEL: u32 = 4;
const DEPTH: u32 = 8;

/// A key and a value have 48 bits each.
const HALF_BITS: u32 = 48;
const ENTRY_BYTES: usize = 12;

/// A node beyond either is merged into one row or, if that would be over half full, passed on.
const NODE_BYTES: usize = 32 << 10;
const NODE_ROWS: usize = 24;

/// A hash. Two texts may share one, so what a lookup finds has to be checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(u64);

/// What a key is made of. Stored keys depend on these numbers.
#[derive(Clone, Copy)]
pub enum Field {
    Id = 1,
    Agent = 2,
    Caller = 3,
    Policy = 4,
    Experiment = 5,
    Arm = 6,
    Error = 7,
    Recording = 8,
    Latency = 9,
    Context = 10,
    Task = 11,
}

impl Key {
    pub fn of(field: Field, value: impl AsRef<[u8]>) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64_with_seed(value.as_ref(), field as u64) >> (64 - HALF_BITS))
    }

    /// Its start, in hex.
    pub fn short(self) -> [u8; 8] {
        std::array::from_fn(|at| b"0123456789abcdef"[(self.0 >> (44 - 4 * at)) as usize & 15])
    }

    /// The node at this depth on its path: the key's prefix, after a bit that is set.
    fn node(self, depth: u32) -> i64 {
        ((1 << HALF_BITS | self.0) >> (HALF_BITS - BITS_PER_LEVEL * depth)) as i64
    }
}

/// The value is not negative, and has at most 48 bits.
pub type Entry = (Key, i64);

/// One log's index for one experiment.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    pub log: &'static str,
    pub experiment: &'a str,
}

impl Tree<'_> {
    /// Whoever adds entries calls [`Self::balance`] after the transaction.
    pub async fn add(self, connection: &mut AnyConnection, entries: Vec<Entry>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.write(connection, BTreeMap::from([(ROOT, entries)])).await
    }

    async fn write(
        self,
        connection: &mut AnyConnection,
        nodes: BTreeMap<i64, Vec<Entry>>,
    ) -> Result<()> {
        let row = |(node, mut entries): (i64, Vec<Entry>)| {
            entries.sort_unstable();
            let greatest = entries.iter().map(|(_, value)| *value).max().unwrap_or_default();
            (node, greatest, Vec::from_iter(entries.iter().map(encode)).into_flattened())
        };
        let into = "index_nodes (log, node, experiment, id, greatest, entries)";
        let rows = Vec::from_iter(nodes.into_iter().map(row));
        rows::insert(connection, into, "DO NOTHING", &rows, |query, (node, greatest, entries)| {
            let query = query.bind(self.log).bind(*node).bind(self.experiment);
            query.bind(rows::new_id()).bind(*greatest).bind(entries)
        })
        .await
    }

    /// Passes on the entries of each node that is too large, in a short transaction for each.
    pub async fn balance(self, database: &Database) -> Result<()> {
        let sql = "SELECT node FROM index_nodes WHERE log = $1 AND node BETWEEN $2 AND $3 AND experiment = $4
            GROUP BY node HAVING COUNT(*) > $5 OR SUM(LENGTH(entries)) > $6";
        let mut ranges = vec![(ROOT, ROOT)];
        while let Some((first, last)) = ranges.pop() {
            let query = sqlx::query_scalar(sql).bind(self.log).bind(first).bind(last);
            let query = query.bind(self.experiment).bind(NODE_ROWS as i64).bind(NODE_BYTES as i64);
            let found = async { Ok(query.fetch_all(database.reports().await?).await?) };
            for node in with_timeout::<Vec<i64>>(found).await? {
                let has_passed_on = with_timeout(self.relieve(database, node)).await?;
                if has_passed_on && depth_of(node) + 1 < DEPTH {
                    ranges.push((node << BITS_PER_LEVEL, ((node + 1) << BITS_PER_LEVEL) - 1));
                }
            }
        }
        Ok(())
    }

    /// Says whether the node's children have got its entries.
    async fn relieve(self, database: &Database, node: i64) -> Result<bool> {
        let sql = "SELECT id, entries FROM index_nodes WHERE log = $1 AND node = $2 AND experiment = $3 LIMIT 256";
        let query = sqlx::query_as(sql).bind(self.log).bind(node).bind(self.experiment);
        let old: Vec<(i64, Vec<u8>)> = query.fetch_all(database.reports().await?).await?;
        let entries = Vec::from_iter(old.iter().flat_map(|(_, row)| row.as_chunks().0).map(decode));
        if entries.is_empty() {
            return Ok(false);
        }
        let passes_on = entries.len() * ENTRY_BYTES > NODE_BYTES / 2;
        let nodes = if passes_on { children(node, entries) } else { [(node, entries)].into() };

        let sql = format!(
            "DELETE FROM index_nodes WHERE log = $1 AND node = $2 AND experiment = $3 AND id IN ({})",
            places(4, old.len())
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(self.log).bind(node).bind(self.experiment);
        let query = old.iter().fold(query, |query, (id, _)| query.bind(*id));
        let mut transaction = database.begin().await?;
        // Otherwise another replica has done the same meanwhile.
        if query.execute(&mut *transaction).await?.rows_affected() != old.len() as u64 {
            return Ok(false);
        }
        self.write(&mut transaction, nodes).await?;
        transaction.commit().await?;
        Ok(passes_on)
    }
}

/// The values under a key in all of a log's trees, in ascending order.
pub async fn find(connection: &mut AnyConnection, log: &str, key: Key) -> Result<Vec<i64>> {
    let found = find_by_experiment(connection, log, key).await?;
    let mut values = Vec::from_iter(found.into_values().flatten());
    values.sort_unstable();
    Ok(values)
}

/// The values under a key in each of a log's trees that has any, in no order.
pub async fn find_by_experiment(
    connection: &mut AnyConnection,
    log: &str,
    key: Key,
) -> Result<BTreeMap<String, Vec<i64>>> {
    let sql = "SELECT experiment, entries FROM index_nodes
        WHERE log = $1 AND node IN ($2, $3, $4, $5, $6, $7, $8, $9, $10)";
    let query =
        (0..=DEPTH).fold(sqlx::query(sql).bind(log), |query, depth| query.bind(key.node(depth)));
    let mut found = BTreeMap::<String, Vec<i64>>::new();
    for row in query.fetch_all(connection).await? {
        let entries = row.try_get::<&[u8], _>(1)?.as_chunks().0;
        let first = entries.partition_point(|entry| decode(entry).0 < key);
        let count = entries[first..].partition_point(|entry| decode(entry).0 == key);
        if count > 0 {
            let values = entries[first..first + count].iter().map(|entry| decode(entry).1);
            found.entry(row.try_get(0)?).or_default().extend(values);
        }
    }
    Ok(found)
}

fn depth_of(node: i64) -> u32 {
    node.ilog2() / BITS_PER_LEVEL
}

/// Entries that all have one key cannot be told apart further down, so they go straight to their leaf.
fn children(node: i64, mut entries: Vec<Entry>) -> BTreeMap<i64, Vec<Entry>> {
    let depth = depth_of(node) + 1;
    entries.sort_unstable();
    let shares = entries.chunk_by(|a, b| a.0.node(depth) == b.0.node(depth));
    let place = |share: &[Entry]| {
        let (first, last) = (share[0].0, share[share.len() - 1].0);
        (first.node(if first == last { DEPTH } else { depth }), share.to_vec())
    };
    shares.map(place).collect()
}

fn encode(&(Key(key), value): &Entry) -> [u8; ENTRY_BYTES] {
    let bits = u128::from(key) << HALF_BITS | value.clamp(0, (1 << HALF_BITS) - 1) as u128;
    *bits.to_be_bytes().last_chunk().expect("an entry is shorter")
}

fn decode(entry: &[u8; ENTRY_BYTES]) -> Entry {
    let [key, value] = [0, 6].map(|at| {
        let mut bytes = [0; 8];
        bytes[2..].copy_from_slice(&entry[at..at + 6]);
        u64::from_be_bytes(bytes)
    });
    (Key(key), value as i64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{StoreConfig, StoreLocation};
    use crate::store::Purpose;

    #[test]
    fn a_key_is_the_one_that_stores_hold() {
        assert_eq!(&Key::of(Field::Id, "task-1").short(), b"b53db576");
    }

    #[tokio::test]
    async fn every_entry_is_found_however_deep_it_has_gone_and_no_node_stays_too_large() {
        let folder = tempfile::tempdir().unwrap();
        let mut config = StoreConfig::default();
        config.location = StoreLocation::Sqlite(folder.path().join("store.db"));
        let database = Database::open(&config, Purpose::Serve).unwrap();
        let (tree, mut random) =
            (Tree { log: "log", experiment: "" }, fastrand::Rng::with_seed(24));
        let (mut expected, mut value) = (BTreeMap::<Key, Vec<i64>>::new(), 0);
        for round in 0..90 {
            let count = if round % 3 == 0 { 4000 } else { random.usize(..40) };
            let entries = Vec::from_iter((0..count).map(|_| {
                let name = if random.u8(..10) == 0 { 0 } else { random.u32(..30_000) };
                value += 1;
                (Key::of(Field::Id, name.to_string()), value)
            }));
            entries.iter().for_each(|(key, value)| expected.entry(*key).or_default().push(*value));
            let mut transaction = database.begin().await.unwrap();
            tree.add(&mut transaction, entries).await.unwrap();
            transaction.commit().await.unwrap();
            tree.balance(&database).await.unwrap();
        }

        let mut connection = database.reports().await.unwrap().acquire().await.unwrap();
        let hot = Key::of(Field::Id, "0");
        for key in expected.keys().step_by(97).chain([&hot]) {
            assert_eq!(find(&mut connection, "log", *key).await.unwrap(), expected[key]);
        }
        assert_eq!(find(&mut connection, "other", hot).await.unwrap(), [0; 0]);
        let sql = "SELECT node, SUM(LENGTH(entries)) FROM index_nodes GROUP BY node";
        let nodes: Vec<(i64, i64)> = sqlx::query_as(sql).fetch_all(&mut *connection).await.unwrap();
        assert!(nodes.iter().any(|(node, _)| depth_of(*node) == 2));
        assert!(nodes.iter().all(|(node, bytes)| depth_of(*node) == DEPTH || *bytes <= 32 << 10));
    }
}
