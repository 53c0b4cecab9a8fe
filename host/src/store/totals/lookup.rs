//! Finds requests in the journal by their ids.

use std::collections::BTreeMap;

use compact_str::CompactString;
use sqlx::AnyConnection;

use super::entry::{Binding, Entry, Id, Origin};
use crate::store::database::Database;
use crate::store::error::Result;
use crate::store::log::block::{self, Record};
use crate::store::log::index;
use crate::store::log::tables::{self, Scan};
use crate::store::upgrade;

/// How many blocks are read at a time in the search for a conversation's first request.
const PAGE: usize = 4;

impl Database {
    /// Of the first request to `agent` that had this context or task.
    pub async fn origin(&self, agent: &str, kind: Id, id: &str) -> Result<Option<Origin>> {
        let mut connection = self.lookups().await?.acquire().await?;
        let mut unsealed = self.unsealed(&mut connection, kind, id).await?;
        unsealed.retain(|it| it.agent == agent);
        let mut times = index::find(&mut connection, Entry::LOG, kind.key(id)).await?;
        times.dedup();
        let mut sealed = Vec::new();
        for times in times.chunks(PAGE) {
            let blocks = tables::read_sealed(&mut connection, Entry::LOG, times, i64::MAX).await?;
            sealed
                .extend(bindings_in(&blocks, kind, id)?.into_iter().filter(|it| it.agent == agent));
            if !sealed.is_empty() {
                break;
            }
        }
        Ok(sealed.iter().chain(&unsealed).min_by_key(|it| it.order()).map(Binding::origin))
    }

    /// In each experiment, the latest request with this id. Unless `caller` is empty, only its requests count.
    pub(super) async fn latest_requests(
        &self,
        kind: Id,
        id: &str,
        caller: &str,
    ) -> Result<Vec<Binding>> {
        let mut connection = self.lookups().await?.acquire().await?;
        let (mut latest, is_callers) =
            (Latest::default(), |it: &Binding| caller.is_empty() || it.caller == caller);
        latest
            .extend(self.unsealed(&mut connection, kind, id).await?.into_iter().filter(is_callers));
        let key = kind.key(id);
        for (experiment, times) in
            index::find_by_experiment(&mut connection, Entry::LOG, key).await?
        {
            let mut scan = Scan::of_blocks(Entry::LOG, times);
            while latest.0.get(&*experiment).is_none_or(|it| it.request.at / 1000 <= scan.remaining)
                && let Some(blocks) = scan.next(&mut connection).await?
            {
                latest.extend(bindings_in(&blocks, kind, id)?.into_iter().filter(is_callers));
            }
        }
        Ok(latest.0.into_values().collect())
    }

    /// The latest counted request to `agent` that had this task.
    pub(super) async fn latest_of_task(&self, agent: &str, task: &str) -> Result<Option<Binding>> {
        let mut connection = self.reports().await?.acquire().await?;
        let keys = [Id::Task.key(task)];
        let mut scan = Scan::new(&mut connection, Entry::LOG, &keys, (0, i64::MAX)).await?;
        let mut latest = None::<Binding>;
        while latest.as_ref().is_none_or(|it| it.request.at / 1000 <= scan.remaining)
            && let Some(blocks) = scan.next(&mut connection).await?
        {
            let found = bindings_in(&blocks, Id::Task, task)?.into_iter();
            latest = found.filter(|it| it.agent == agent).chain(latest).max_by_key(Binding::order);
        }
        Ok(latest)
    }

    /// Those that the index does not lead to yet. They are read before it, as they move towards it.
    async fn unsealed(
        &self,
        connection: &mut AnyConnection,
        kind: Id,
        id: &str,
    ) -> Result<Vec<Binding>> {
        let mut found = upgrade::bindings::find(connection, kind, id).await?;
        found.extend(having(tables::read_open(connection, Some(kind.key(id))).await?, kind, id));
        Ok(found)
    }
}

/// By experiment.
#[derive(Default)]
struct Latest(BTreeMap<CompactString, Binding>);

impl Latest {
    fn extend(&mut self, bindings: impl Iterator<Item = Binding>) {
        for binding in bindings {
            if self.0.get(&binding.experiment).is_none_or(|it| it.order() < binding.order()) {
                self.0.insert(binding.experiment.clone(), binding);
            }
        }
    }
}

fn bindings_in(blocks: &[Vec<u8>], kind: Id, id: &str) -> Result<Vec<Binding>> {
    // A request's id is stored as bytes, and may stand for its unit.
    let needle = if matches!(kind, Id::Context | Id::Task) { id } else { "" };
    let mut found = Vec::new();
    for block in blocks {
        found.extend(having(block::decode_with(block, needle.as_bytes())?, kind, id));
    }
    Ok(found)
}

fn having(entries: Vec<Entry>, kind: Id, id: &str) -> impl Iterator<Item = Binding> {
    entries.into_iter().filter_map(move |entry| match entry {
        Entry::Request(binding) if binding.has(kind, id) => Some(binding),
        _ => None,
    })
}
