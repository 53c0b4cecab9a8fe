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
    /// It has counted an earlier format's rows, or lost to another replica.
    Again,
}

impl Store {
    /// Returns once the totals count all that was committed before the call.
    pub async fn fold_journal(&self) -> Result<()> {
        let sql = "SELECT COALESCE(MAX(position), 0) FROM open_blocks WHERE log = $1";
        let query = sqlx::query_scalar::<_, i64>(sql).bind(Entry::LOG);
        let last =
            with_timeout(async { Ok(query.fetch_one(self.database.reports().await?).await?) });
        let last = last.await?;
        let mut is_done = last == 0 && !self.database.may_have_old_bindings();
        while !is_done {
            let mut grown = BTreeSet::new();
            let mut checkpoint = self.checkpoint.lock().await;
            let round = self.fold_batch(&mut checkpoint, &mut grown).await?;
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
        checkpoint: &mut Checkpoint,
        grown: &mut BTreeSet<String>,
    ) -> Result<Round> {
        let database = &*self.database;
        let (version, old, open) = with_timeout(async {
            let version = read_version(&mut *database.reports().await?.acquire().await?).await?;
            // An earlier format's rows come first, since later entries may be about them.
            Ok(match upgrade::bindings::Page::read(database).await? {
                Some(old) => (version, Some(old), None),
                None => (version, None, Some(Open::<Entry>::read(database, BATCH).await?)),
            })
        })
        .await?;
        let entries = old.as_ref().map(|it| &it.entries).or(open.as_ref().map(|it| &it.records));
        let entries = entries.expect("it has read one or the other");
        if entries.is_empty() && old.is_none() {
            return Ok(Round::Counted(None));
        }

        // Each of these lookups has its own time limit, since a batch may need a thousand.
        let sealed_tasks = self.requests_of_tasks(entries).await?;
        let changes = changes(entries, &sealed_tasks, old.is_some());
        with_timeout(async {
            let known = std::mem::take(checkpoint);
            let known = if known.version == version { known.totals } else { HashMap::new() };
            let mut connection = database.reports().await?.acquire().await?;
            let counts = Counts::of(&mut connection, &changes, known).await;
            // Rows from before and after another replica's round do not fit together.
            if read_version(&mut connection).await? != version {
                return Ok(Round::Again);
            }
            drop(connection);
            let Counts { ledger, latencies, totals } = counts?;
            let requests = entries.iter().filter(|it| matches!(it, Entry::Request(_)));
            let sealed = Sealed::new(Entry::LOG, Blocks::of(requests));

            let mut transaction = database.begin().await?;
            let sql = "UPDATE checkpoint_version SET version = version + 1 WHERE version = $1";
            if sqlx::query(sql).bind(version).execute(&mut *transaction).await?.rows_affected() == 0
            {
                return Ok(Round::Again);
            }
            ledger.write(&mut transaction).await?;
            grown.extend(sealed.write(&mut transaction).await?);
            for (experiment, entries) in latencies {
                Tree { log: latencies::LOG, experiment: &experiment }
                    .add(&mut transaction, entries)
                    .await?;
            }
            if let Some(old) = &old {
                old.delete(&mut transaction).await?;
            }
            if let Some(open) = &open
                && !open.delete(&mut transaction).await?
            {
                return Ok(Round::Again);
            }
            transaction.commit().await?;
            *checkpoint = Checkpoint { version: version + 1, totals };
            Ok(open.as_ref().map_or(Round::Again, |open| Round::Counted(open.end())))
        })
        .await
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
            binding.request.outcome.is_some().then_some((binding, Change::Task(update.state)))
        }
        Entry::Rated(binding) => Some((binding, Change::Rated)),
    };
    entries.iter().filter_map(change).collect()
}

async fn read_version(connection: &mut AnyConnection) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT version FROM checkpoint_version").fetch_one(connection).await?)
}
