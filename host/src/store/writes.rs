//! What a caller must not hear of before it is durable, and how a batch of that is written.

use std::collections::HashMap;
use std::sync::Arc;

use sqlx::AnyConnection;

use super::error::Result;
use super::labels::{self, Labelled};
use super::log::block::{Block, Record};
use super::log::tables;
use super::owners::{self, Owner};
use super::rows;
use super::totals::entry::{Binding, Entry, Id, TaskUpdate};
use super::totals::feedback::{Feedback, Rating};
use crate::experiment::{Design, metric};

#[expect(clippy::large_enum_variant, reason = "a box would cost most writes an allocation")]
pub enum Write {
    /// A message in an experiment. `is_first_outcome` if losing this write leaves it unrecorded.
    Request {
        binding: Binding,
        design: Arc<Design>,
        is_first_outcome: bool,
    },
    Task(TaskUpdate),
    Labels(Box<Labelled>),
    Feedback(Rating),
    /// Held while the store is down, since their callers could never reach those tasks again.
    Owners(Vec<Owner>),
    Claim(Owner),
    /// Takes back the claim of a message that its agent did not take.
    Release(Owner),
    Nothing,
}

impl Write {
    /// Keeps for estimates what a later call has added to a request's cost.
    pub fn later_cost(request: &str, cost: f64) -> Self {
        let (about, metric) = ((Id::Request, rows::new_id().to_string()), metric::COST.into());
        let feedback = Feedback { about, caller: String::new(), metric, value: cost };
        Self::Feedback(Rating { feedback, requests: Vec::new(), drawn: Some(request.into()) })
    }

    /// About its memory.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Request { binding, .. } => {
                let profile = binding.request.outcome.as_ref().map_or(0, |it| it.profile.len());
                1024 + 256 * binding.request.segments.len() + profile
            }
            Self::Feedback(it) => 1024 * (1 + it.requests.len()) + it.feedback.about.1.len(),
            Self::Labels(it) => 1024 + 512 * it.labels.labels.len(),
            _ => 1024 + self.owners().iter().map(Owner::bytes).sum::<usize>(),
        }
    }

    pub(super) fn owners(&self) -> &[Owner] {
        if let Self::Owners(owners) = self { owners } else { &[] }
    }
}

/// Writes that share a commit.
pub(super) struct Batch<'a> {
    writes: Vec<&'a Write>,
    journal: Block,
    owners: Vec<&'a Owner>,
}

impl<'a> Batch<'a> {
    /// `held` are owners from earlier batches that failed.
    pub fn new(writes: Vec<&'a Write>, held: &'a [Owner]) -> Self {
        let mut journal = Block::default();
        for write in &writes {
            match write {
                Write::Request { binding, .. } => {
                    _ = journal.push(&Entry::Request(binding.clone()))
                }
                Write::Task(update) => _ = journal.push(&Entry::Task(update.clone())),
                Write::Feedback(rating) => {
                    for request in &rating.requests {
                        journal.push(&Entry::Rated(request.clone()));
                    }
                }
                _ => {}
            }
        }
        let owners = held.iter().chain(writes.iter().flat_map(|it| it.owners())).collect();
        Self { writes, journal, owners }
    }

    /// Most batches are one statement, which spares them the round trips of a transaction.
    pub fn is_one_statement(&self) -> bool {
        let is_shared = |it: &&Write| {
            matches!(it, Write::Request { .. } | Write::Task(_) | Write::Owners(_) | Write::Nothing)
        };
        self.writes.iter().all(is_shared)
            && (self.owners.is_empty()
                || (self.journal.count == 0 && self.owners.len() <= rows::FEW_ROWS))
    }

    /// Gives for each write the number of rows that it changed, if it is feedback, a claim or a release.
    pub async fn write(&self, connection: &mut AnyConnection) -> Result<Vec<u64>> {
        if self.journal.count > 0 {
            tables::write_open(connection, Entry::LOG, &self.journal).await?;
        }
        let labelled = self.writes.iter().filter_map(|write| match write {
            Write::Labels(labelled) => Some((&labelled.request, &**labelled)),
            _ => None,
        });
        labels::write(
            connection,
            &Vec::from_iter(HashMap::<_, _>::from_iter(labelled).into_values()),
        )
        .await?;
        owners::write(connection, &self.owners).await?;
        let mut changed = Vec::with_capacity(self.writes.len());
        for write in &self.writes {
            changed.push(match write {
                Write::Feedback(rating) => rating.write(connection).await?,
                Write::Claim(owner) => owner.claim(connection).await?,
                Write::Release(owner) => owner.release(connection).await?,
                _ => 0,
            });
        }
        Ok(changed)
    }
}
