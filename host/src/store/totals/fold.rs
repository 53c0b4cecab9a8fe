//! Folds the journal's open blocks into the totals.
//!
//! Any replica may do it. It reads and counts with no lock, and its result stands unless another's has
//! landed meanwhile.

use std::collections::{BTreeSet, HashMap, hash_map};

use sqlx::AnyConnection;

use super::checkpoint::Checkpoint;
use super::count::{Change, Counts};
use super::entry::{Binding, Entry};
use super::latencies;
use crate::store::database::Database;
use crate::store::error::{Result, with_timeout};
use crate::store::handle::Store;
use crate::store::log::block::{Blocks, Record};
use crate::store::log::index::Tree;
use crate::store::log::tables::{Open, Sealed};
use crate::store::upgrade;

/// About this many entries are counted in one transaction, which messages in an experiment may wait for.
const BATCH: usize = 1024;

/// How a round of folding has ended.
enum Round {
    /// It has counted all up to this position in the journal, or else all that was there.
    Counted(Option<i64>),
    /// It has counted the last of an earlier format's rows.
    Upgraded,
    /// It has counted others of those, or lost to another replica.
    Again,
}

/// The entries that one round counts.
struct Batch {
    /// The store's `checkpoint_version` before they were read.
    version: i64,
    source: Source,
}

enum Source {
    OldRows(upgrade::bindings::Page),
    Journal(Open<Entry>),
}

impl Batch {
    /// An earlier format's rows come first, since later entries may be about them.
    async fn read(database: &Database, is_upgraded: bool) -> Result<Self> {
        let version = read_version(&mut *database.reports().await?.acquire().await?).await?;
        let page = if is_upgraded { None } else { upgrade::bindings::Page::read(database).await? };
        let source = match page {
            Some(page) => Source::OldRows(page),
            None => Source::Journal(Open::read(database, BATCH).await?),
        };
        Ok(Self { version, source })
    }

    fn entries(&self) -> &[Entry] {
        match &self.source {
            Source::OldRows(page) => &page.entries,
            Source::Journal(open) => &open.records,
        }
    }

    /// Writes the new totals and seals the batch, unless another replica's round has landed first.
    async fn count(
        &self,
        database: &Database,
        changes: &[(&Binding, Change)],
        checkpoint: &mut Checkpoint,
        grown: &mut BTreeSet<String>,
    ) -> Result<Round> {
        let known = std::mem::take(checkpoint);
        let known = if known.version == self.version { known.totals } else { HashMap::new() };
        let mut connection = database.reports().await?.acquire().await?;
        let counts = Counts::of(&mut connection, changes, known).await;
        // Rows from before and after another replica's round do not fit together.
        if read_version(&mut connection).await? != self.version {
            return Ok(Round::Again);
        }
        drop(connection);
        let Counts { ledger, latencies, totals } = counts?;
        let requests = self.entries().iter().filter(|it| matches!(it, Entry::Request(_)));
        let sealed = Sealed::new(Entry::LOG, Blocks::of(requests));

        let mut transaction = database.begin().await?;
        let sql = "UPDATE checkpoint_version SET version = version + 1 WHERE version = $1";
        let raised = sqlx::query(sql).bind(self.version).execute(&mut *transaction).await?;
        if raised.rows_affected() == 0 {
            return Ok(Round::Again);
        }
        ledger.write(&mut transaction).await?;
        grown.extend(sealed.write(&mut transaction).await?);
        for (experiment, entries) in latencies {
            Tree { log: latencies::LOG, experiment: &experiment }
                .add(&mut transaction, entries)
                .await?;
        }
        let round = match &self.source {
            Source::OldRows(page) => {
                page.delete(&mut transaction).await?;
                if page.is_last() { Round::Upgraded } else { Round::Again }
            }
            Source::Journal(open) if open.delete(&mut transaction).await? => {
                Round::Counted(open.end())
            }
            Source::Journal(_) => return Ok(Round::Again),
        };
        transaction.commit().await?;
        *checkpoint = Checkpoint { version: self.version + 1, totals };
        Ok(round)
    }
}

impl Store {
    /// Returns once the totals count all that was committed before the call.
    pub async fn fold_journal(&self) -> Result<()> {
        // A replica of an earlier release may write more of its rows at any time.
        let sql = "SELECT COALESCE(MAX(position), 0), (SELECT COUNT(*) FROM (SELECT 1 FROM bindings LIMIT 1) AS old)
            FROM open_blocks WHERE log = $1";
        let query = sqlx::query_as::<_, (i64, i64)>(sql).bind(Entry::LOG);
        let found = async { Ok(query.fetch_one(self.database.reports().await?).await?) };
        let (last, old_rows) = with_timeout(found).await?;
        let mut is_upgraded = old_rows == 0;
        let mut is_done = last == 0 && is_upgraded;
        while !is_done {
            let mut grown = BTreeSet::new();
            let mut checkpoint = self.checkpoint.lock().await;
            let round = self.fold_batch(is_upgraded, &mut checkpoint, &mut grown).await?;
            is_upgraded |= matches!(round, Round::Upgraded);
            is_done = matches!(round, Round::Counted(up_to) if up_to.is_none_or(|it| it > last));
            for experiment in &grown {
                for log in [Entry::LOG, latencies::LOG] {
                    Tree { log, experiment }.balance(&self.database).await?;
                }
            }
        }
        Ok(())
    }

    /// Adds to `grown` the experiments whose trees are to be balanced.
    async fn fold_batch(
        &self,
        is_upgraded: bool,
        checkpoint: &mut Checkpoint,
        grown: &mut BTreeSet<String>,
    ) -> Result<Round> {
        let batch = with_timeout(Batch::read(&self.database, is_upgraded)).await?;
        if matches!(&batch.source, Source::Journal(open) if open.records.is_empty()) {
            return Ok(Round::Counted(None));
        }
        // Each of these lookups has its own time limit, since a batch may need a thousand.
        let sealed_tasks = self.requests_of_tasks(batch.entries()).await?;
        let is_upgrade = matches!(batch.source, Source::OldRows(_));
        let changes = changes(batch.entries(), &sealed_tasks, is_upgrade);
        with_timeout(batch.count(&self.database, &changes, checkpoint, grown)).await
    }

    /// By agent and task, the latest sealed request of each task that has an update among `entries`.
    async fn requests_of_tasks<'a>(
        &self,
        entries: &'a [Entry],
    ) -> Result<Tasks<'a, Option<Binding>>> {
        let (mut found, mut written) = (Tasks::new(), BTreeSet::new());
        for entry in entries {
            match entry {
                Entry::Request(Binding { agent, task: Some(task), .. }) => {
                    _ = written.insert((agent, task))
                }
                Entry::Task(update) if !written.contains(&(&update.agent, &update.task)) => {
                    let key @ (agent, task) = (&*update.agent, &*update.task);
                    if let hash_map::Entry::Vacant(place) = found.entry(key) {
                        place
                            .insert(with_timeout(self.database.latest_of_task(agent, task)).await?);
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

type Tasks<'a, T> = HashMap<(&'a str, &'a str), T>;

/// Pairs each entry with the request that it is about. A task's update is about its latest request so far.
fn changes<'a>(
    entries: &'a [Entry],
    sealed: &'a Tasks<'a, Option<Binding>>,
    is_upgrade: bool,
) -> Vec<(&'a Binding, Change)> {
    let has_updates = entries.iter().any(|it| matches!(it, Entry::Task(_)));
    let mut latest =
        Tasks::from_iter(sealed.iter().filter_map(|(key, it)| Some((*key, it.as_ref()?))));
    let change = |entry: &'a Entry| match entry {
        Entry::Request(binding) => {
            if let Some(task) = binding.task.as_ref().filter(|_| has_updates) {
                let known = latest.entry((&binding.agent, task)).or_insert(binding);
                *known = std::cmp::max_by_key(*known, binding, |it| it.order());
            }
            Some((binding, if is_upgrade { Change::Upgraded } else { Change::Written }))
        }
        Entry::Task(update) => {
            let binding = *latest.get(&(&*update.agent, &*update.task))?;
            binding
                .request
                .outcome
                .is_some()
                .then_some((binding, Change::Task(update.state, update.cost)))
        }
        Entry::Rated(binding) => Some((binding, Change::Rated)),
    };
    entries.iter().filter_map(change).collect()
}

async fn read_version(connection: &mut AnyConnection) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT version FROM checkpoint_version").fetch_one(connection).await?)
}
