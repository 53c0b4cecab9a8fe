//! Writes the decision log in batches, off the request path.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};

use super::database::{Database, Result, promptly};
use super::keys::Keys;
use super::packing::Dictionary;
use super::record::DecisionRecord;
use super::values::key;
use super::{cards, rows};
use crate::a2a::card::Card;
use crate::policy::Recording;

/// Decisions that find this much waiting are dropped.
const QUEUE_BYTES: usize = 32 << 20;

/// Captured content has room of its own. Beyond it, decisions are kept without their content.
const CAPTURED_BYTES: usize = 128 << 20;

const BATCH_BYTES: usize = 2 << 20;

/// How long a decision waits for others to share its transaction.
const GATHER: Duration = Duration::from_millis(200);

/// A decision as the store takes it. It is packed on the thread that made it, where its many small
/// pieces are still in the processor's cache.
struct Row {
    request: String,
    agent: String,
    experiment: Option<String>,
    policy: Option<String>,
    shadow: Option<String>,
    difference: Option<String>,
    record: Vec<u8>,
    recording: Option<Vec<u8>>,
    guard_recordings: Option<Vec<u8>>,
    is_captured: bool,
    cards: Vec<Arc<Card>>,
    keys: Keys,
}

impl Row {
    fn take(from: &mut DecisionRecord) -> Self {
        let record =
            Dictionary::of_record(&from.request_id, &from.agent, from.policy.as_deref()).pack(from);
        let is_captured = from.recordings().any(|it| it.captured_bytes() > 0);
        let cards = from.recordings().flat_map(|it| std::mem::take(&mut it.cards)).collect();
        let guards = Some(&from.guard_recordings).filter(|it| !it.is_empty());
        let guard_recordings = guards.map(|it| Dictionary::of_recording().pack(it));
        let (shadow, difference) = from.shadow.take().map(|it| (it.policy, it.difference)).unzip();
        Self {
            request: std::mem::take(&mut from.request_id),
            agent: std::mem::take(&mut from.agent),
            experiment: from.experiment.take(),
            policy: from.policy.take(),
            shadow,
            difference: difference.flatten(),
            record,
            recording: from.recording.as_ref().map(|it| Dictionary::of_recording().pack(it)),
            guard_recordings,
            is_captured,
            cards,
            keys: Keys {
                ids: Keys::hashes([&from.message_id, &from.task_id, &from.context_id]),
                unit: from.unit.take(),
                caller: from.caller.as_deref().map(key),
                arm: from.arm.take(),
                error: from.error.as_ref().map(|error| error.reason.into()),
            },
        }
    }

    /// Its memory: that of its captured content, and the rest.
    fn bytes(&self) -> (usize, usize) {
        let (recording, rest) = (
            self.recording.iter().chain(&self.guard_recordings).map(Vec::len).sum(),
            2 * size_of::<Self>() + self.record.len(),
        );
        if self.is_captured { (recording, rest) } else { (0, recording + rest) }
    }
}

pub struct DecisionLog(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    /// Told when the queue is no longer empty.
    arrived: Notify,
    /// Told when a batch is full, or someone waits for it.
    hurry: Notify,
    is_failing: AtomicBool,
    lost: AtomicU64,
    uncaptured: AtomicU64,
}

/// A row's bytes count until it has been written.
#[derive(Default)]
struct Queue {
    rows: VecDeque<Row>,
    bytes: usize,
    captured_bytes: usize,
    /// How many rows have ever been queued, and how many of those are done with.
    queued: u64,
    done: u64,
    /// Each waits for the rows that were queued before it.
    flushes: VecDeque<(u64, oneshot::Sender<()>)>,
    /// Whether it has been too full for something since it was last empty.
    has_overflowed: bool,
    /// The least request id that has been written since a sweep last asked.
    oldest_written: Option<String>,
}

impl DecisionLog {
    pub(super) fn start(database: &Arc<Database>) -> Self {
        let shared = Arc::<Shared>::default();
        tokio::spawn(run(database.clone(), shared.clone()));
        Self(shared)
    }

    /// It takes what it needs out of `record`.
    pub fn append(&self, record: &mut DecisionRecord) {
        let captured: usize = record.recordings().map(|it| it.captured_bytes()).sum();
        if captured > 0 {
            let queue = self.0.queue();
            if queue.captured_bytes + captured > CAPTURED_BYTES {
                overflow(queue, &self.0.uncaptured);
                record.recordings().for_each(Recording::drop_content);
            }
        }
        let row = Row::take(record);
        let ((captured, bytes), mut queue) = (row.bytes(), self.0.queue());
        if queue.bytes + bytes > QUEUE_BYTES {
            return overflow(queue, &self.0.lost);
        }
        let (was_empty, was_short) = (queue.rows.is_empty(), !queue.fills_a_batch());
        queue.rows.push_back(row);
        queue.bytes += bytes;
        queue.captured_bytes += captured;
        queue.queued += 1;
        let is_full = queue.fills_a_batch();
        drop(queue);
        if was_empty {
            self.0.arrived.notify_one();
        }
        if was_short && is_full {
            self.0.hurry.notify_one();
        }
    }

    pub fn is_failing(&self) -> bool {
        self.0.is_failing.load(Ordering::Relaxed)
    }

    /// Decisions lost since the process started.
    pub fn lost(&self) -> u64 {
        self.0.lost.load(Ordering::Relaxed)
    }

    /// Decisions that were kept without the content which `capture` asked for.
    pub fn uncaptured(&self) -> u64 {
        self.0.uncaptured.load(Ordering::Relaxed)
    }

    /// Decisions that have yet to be written.
    pub(super) fn pending(&self) -> u64 {
        let queue = self.0.queue();
        queue.queued - queue.done
    }

    pub(super) fn take_oldest_written(&self) -> Option<String> {
        self.0.queue().oldest_written.take()
    }

    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        {
            let mut queue = self.0.queue();
            let last = queue.queued;
            if queue.done == last {
                return;
            }
            queue.flushes.push_back((last, done));
        }
        self.0.hurry.notify_one();
        let _ = flushed.await;
    }
}

fn overflow(mut queue: MutexGuard<'_, Queue>, count: &AtomicU64) {
    count.fetch_add(1, Ordering::Relaxed);
    if !std::mem::replace(&mut queue.has_overflowed, true) {
        drop(queue);
        tracing::error!(
            "decisions come faster than the store takes them, so some are dropped or lose their content"
        );
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    fn fills_a_batch(&self) -> bool {
        self.bytes + self.captured_bytes >= BATCH_BYTES
    }

    fn take_batch(&mut self) -> Vec<Row> {
        let mut total = 0;
        let fitting = self.rows.iter().map(Row::bytes).take_while(|(captured, bytes)| {
            let fits = total < BATCH_BYTES;
            total += captured + bytes;
            fits
        });
        let count = fitting.count();
        self.rows.drain(..count).collect()
    }

    fn finish(&mut self, batch: &[Row]) {
        for (captured, bytes) in batch.iter().map(Row::bytes) {
            (self.captured_bytes, self.bytes) =
                (self.captured_bytes - captured, self.bytes - bytes);
        }
        self.oldest_written =
            batch.iter().map(|row| &row.request).chain(&self.oldest_written).min().cloned();
        self.done += batch.len() as u64;
        while let Some((_, done)) = self.flushes.pop_front_if(|(last, _)| *last <= self.done) {
            let _ = done.send(());
        }
        if self.rows.is_empty() {
            (self.rows, self.has_overflowed) = (VecDeque::new(), false);
        }
    }
}

async fn run(database: Arc<Database>, log: Arc<Shared>) {
    loop {
        while log.queue().rows.is_empty() {
            log.arrived.notified().await;
        }
        let is_urgent =
            |queue: MutexGuard<'_, Queue>| queue.fills_a_batch() || !queue.flushes.is_empty();
        if !is_urgent(log.queue()) {
            let _ = tokio::time::timeout(GATHER, log.hurry.notified()).await;
        }
        let batch = log.queue().take_batch();
        let written = promptly(write(&database, &batch)).await;
        let was_failing = log.is_failing.swap(written.is_err(), Ordering::Relaxed);
        if let Err(error) = written {
            log.lost.fetch_add(batch.len() as u64, Ordering::Relaxed);
            if !was_failing {
                tracing::error!(%error, "decisions are not being recorded");
            }
        }
        log.queue().finish(&batch);
    }
}

async fn write(database: &Database, decisions: &[Row]) -> Result<()> {
    let mut transaction = database.writes().await?.begin().await?;
    let into = "decisions (request, agent, experiment, policy, shadow, difference, record, packed_record, packed_recording, packed_guards, captured, \
        message, task, context, unit, caller, arm, error)";
    rows::insert(&mut transaction, into, "DO NOTHING", decisions, |query, it| {
        let query = query.bind(&it.request).bind(&it.agent).bind(&it.experiment).bind(&it.policy);
        let query = query
            .bind(&it.shadow)
            .bind(&it.difference)
            .bind("")
            .bind(&it.record)
            .bind(&it.recording)
            .bind(&it.guard_recordings)
            .bind(i64::from(it.is_captured));
        it.keys.bind(query)
    })
    .await?;
    let cards =
        decisions.iter().flat_map(|row| row.cards.iter().map(|card| (&**card, &row.request)));
    cards::write(&mut transaction, Vec::from_iter(cards)).await?;
    Ok(transaction.commit().await?)
}
