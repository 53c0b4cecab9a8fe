//! Writes the decision log in batches, off the request path.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::database::{Database, Result, promptly};
use super::{Decision, recordings, rows};
use crate::a2a::card::Card;

const QUEUE: usize = 65_536;
const BATCH: usize = 4096;

/// Captured content beyond this much in the queue is dropped, and its decisions are kept.
const CAPTURED_BYTES: usize = 128 << 20;

/// How long a decision waits for others to share its transaction.
const GATHER: Duration = Duration::from_millis(200);

/// A decision as the store takes it. It is written out on the thread that made it, where its many
/// small pieces are still in the processor's cache.
struct Row {
    request: String,
    agent: String,
    experiment: Option<String>,
    policy: Option<String>,
    shadow: Option<String>,
    difference: Option<String>,
    record: String,
    recording: Option<String>,
    cards: Vec<Arc<Card>>,
    /// Of [`CAPTURED_BYTES`].
    _share: Option<OwnedSemaphorePermit>,
}

impl Row {
    fn new(decision: Decision, share: Option<OwnedSemaphorePermit>) -> Self {
        let (record, recording) = (json(&decision), decision.recording.as_ref().map(json));
        let Decision { request_id: request, agent, experiment, policy, shadow, .. } = decision;
        let (shadow, difference) = shadow.map(|it| (it.policy, it.difference)).unzip();
        let (difference, cards) =
            (difference.flatten(), decision.recording.map(|it| it.cards).unwrap_or_default());
        Self {
            request,
            agent,
            experiment,
            policy,
            shadow,
            difference,
            record,
            recording,
            cards,
            _share: share,
        }
    }
}

fn json(value: &impl Serialize) -> String {
    let mut json = Vec::with_capacity(960);
    serde_json::to_writer(&mut json, value).expect("it is plain data");
    String::from_utf8(json).expect("JSON is text")
}

#[expect(clippy::large_enum_variant, reason = "nearly every entry is a row")]
enum Entry {
    Row(Row),
    Flush(oneshot::Sender<()>),
}

pub struct DecisionLog {
    entries: mpsc::Sender<Entry>,
    hurry: Arc<Notify>,
    captured: Arc<Semaphore>,
    health: Arc<Health>,
}

#[derive(Default)]
struct Health {
    failing: AtomicBool,
    lost: AtomicU64,
}

impl DecisionLog {
    pub(super) fn start(database: &Arc<Database>) -> Self {
        let (entries, queue) = mpsc::channel(QUEUE);
        let captured = Semaphore::new(CAPTURED_BYTES).into();
        let log = Self { entries, captured, hurry: Arc::default(), health: Arc::default() };
        tokio::spawn(run(database.clone(), queue, log.hurry.clone(), log.health.clone()));
        log
    }

    pub fn append(&self, mut decision: Decision) {
        let share = decision.recording.as_mut().filter(|it| it.captured_bytes() > 0).and_then(
            |recording| {
                let share =
                    self.captured.clone().try_acquire_many_owned(recording.captured_bytes() as u32);
                share.inspect_err(|_| recording.drop_content()).ok()
            },
        );
        if self.entries.try_send(Entry::Row(Row::new(decision, share))).is_err() {
            self.health.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn is_failing(&self) -> bool {
        self.health.failing.load(Ordering::Relaxed)
    }

    /// Decisions lost since the process started.
    pub fn lost(&self) -> u64 {
        self.health.lost.load(Ordering::Relaxed)
    }

    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.entries.send(Entry::Flush(done)).await.is_ok() {
            self.hurry.notify_one();
            let _ = flushed.await;
        }
    }
}

async fn run(
    database: Arc<Database>,
    mut queue: mpsc::Receiver<Entry>,
    hurry: Arc<Notify>,
    health: Arc<Health>,
) {
    while let Some(first) = queue.recv().await {
        if queue.len() < BATCH {
            let _ = tokio::time::timeout(GATHER, hurry.notified()).await;
        }
        let (mut decisions, mut flushes) = (Vec::new(), Vec::new());
        for entry in
            [first].into_iter().chain(std::iter::from_fn(|| queue.try_recv().ok())).take(BATCH)
        {
            match entry {
                Entry::Row(row) => decisions.push(row),
                Entry::Flush(done) => flushes.push(done),
            }
        }
        if !decisions.is_empty() {
            let written = promptly(write(&database, &decisions)).await;
            if let Err(error) = &written {
                health.lost.fetch_add(decisions.len() as u64, Ordering::Relaxed);
                if !health.failing.load(Ordering::Relaxed) {
                    tracing::error!(%error, "decisions are not being recorded");
                }
            }
            health.failing.store(written.is_err(), Ordering::Relaxed);
        }
        flushes.into_iter().for_each(|done| _ = done.send(()));
    }
}

async fn write(database: &Database, decisions: &[Row]) -> Result<()> {
    let mut transaction = database.writes().await?.begin().await?;
    let into =
        "decisions (request, agent, experiment, policy, shadow, difference, record, recording)";
    rows::insert(&mut transaction, into, "DO NOTHING", decisions, |query, it| {
        let query = query.bind(&it.request).bind(&it.agent).bind(&it.experiment).bind(&it.policy);
        query.bind(&it.shadow).bind(&it.difference).bind(&it.record).bind(&it.recording)
    })
    .await?;
    let cards =
        decisions.iter().flat_map(|row| row.cards.iter().map(|card| (&**card, &row.request)));
    recordings::write_cards(&mut transaction, Vec::from_iter(cards)).await?;
    Ok(transaction.commit().await?)
}
