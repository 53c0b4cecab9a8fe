//! Writes the decision log. Each worker encodes its events into blocks of its own, and a task takes
//! those to the store a few times a second.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sqlx::AnyConnection;
use tokio::sync::{Notify, mpsc, oneshot};

use super::block::{Block, Blocks, Record};
use super::cards::Leases;
use super::event::Event;
use super::index::Tree;
use super::tables::{self, Open, Sealed};
use crate::a2a::card::Card;
use crate::net::workers;
use crate::policy::Recording;
use crate::store::database::Database;
use crate::store::error::{Error, Result, with_timeout};
use crate::store::health::Status;
use crate::store::rows;
use crate::store::values::RequestUuid;

/// Events that find this much waiting are dropped.
const QUEUE_BYTES: usize = 32 << 20;

/// Captured content has room of its own. Beyond it, events are kept without their content.
const CAPTURED_BYTES: usize = 128 << 20;

/// About this much goes into one transaction, and is written at once when it waits.
const BATCH_BYTES: usize = 4 << 20;

/// How long an event waits for others to share its transaction.
const GATHER: Duration = Duration::from_millis(200);

/// Open blocks are sealed once this replica has written this many events to them. Every search reads them all.
const OPEN_EVENTS: u64 = 256;

/// A message's recordings with their content.
pub type Capture = (RequestUuid, Vec<u8>);

pub struct DecisionLog {
    shared: Arc<Shared>,
    flushes: mpsc::UnboundedSender<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Shared {
    /// By [`workers::current`].
    buffers: Box<[Mutex<Buffer>]>,
    /// What is in the buffers or being written.
    bytes: AtomicUsize,
    captured_bytes: AtomicUsize,
    /// Told when the first event waits, and when a whole batch does.
    arrived: Notify,
    filled: Notify,
    /// Whether something has been dropped since the buffers were last empty.
    has_overflowed: AtomicBool,
    being_written: AtomicU64,
    lost: AtomicU64,
    uncaptured: AtomicU64,
}

/// Aligned, so that no two workers write to one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Buffer {
    blocks: Blocks,
    captures: Vec<Capture>,
    /// Those that the events' recordings name.
    cards: Vec<Arc<Card>>,
}

impl DecisionLog {
    pub fn start(database: &Arc<Database>) -> Self {
        let buffers = (0..=*workers::COUNT).map(|_| Mutex::default()).collect();
        let shared = Arc::new(Shared { buffers, ..Shared::default() });
        let (flushes, asked) = mpsc::unbounded_channel();
        let (database, grown) = (database.clone(), balance(database.clone()));
        let writer = Writer { database, grown, cards: Leases::default(), open_events: 0 };
        tokio::spawn(writer.run(shared.clone(), asked));
        Self { shared, flushes }
    }

    /// It leaves the event without captured content.
    pub fn append(&self, event: &mut Event) {
        let shared = &*self.shared;
        if shared.bytes.load(Relaxed) > QUEUE_BYTES {
            return shared.overflow(&shared.lost);
        }
        let captured: usize = event.recordings.iter_mut().map(|it| it.captured_bytes()).sum();
        if captured > 0 && shared.captured_bytes.load(Relaxed) + captured > CAPTURED_BYTES {
            shared.overflow(&shared.uncaptured);
            event.recordings.iter_mut().for_each(Recording::drop_content);
        }
        let capture = event.recordings.take_capture();

        let mut buffer = lock(&shared.buffers[workers::current()]);
        for card in event.recordings.iter_mut().flat_map(|it| &it.cards) {
            if !buffer.cards.iter().any(|it| Arc::ptr_eq(it, card) || it.digest() == card.digest())
            {
                buffer.cards.push(card.clone());
            }
        }
        if let Some(capture) = capture {
            if shared.captured_bytes.fetch_add(capture.len(), Relaxed) + capture.len() > BATCH_BYTES
            {
                shared.filled.notify_one();
            }
            buffer.captures.push((event.decision.request_id, capture));
        }
        let bytes = buffer.blocks.push(event);
        let before = shared.bytes.fetch_add(bytes, Relaxed);
        drop(buffer);
        if before == 0 {
            shared.arrived.notify_one();
        }
        if (before..before + bytes).contains(&BATCH_BYTES) {
            shared.filled.notify_one();
        }
    }

    /// Decisions lost since the process started.
    pub fn lost(&self) -> u64 {
        self.shared.lost.load(Relaxed)
    }

    /// Decisions that were kept without the content which `capture` asked for.
    pub fn uncaptured(&self) -> u64 {
        self.shared.uncaptured.load(Relaxed)
    }

    /// Decisions that have yet to be written.
    pub fn pending(&self) -> u64 {
        let waiting = self.shared.buffers.iter().map(|buffer| {
            let Blocks { full, filling } = &lock(buffer).blocks;
            full.iter().chain(filling).map(|block| block.count).sum::<u64>()
        });
        waiting.sum::<u64>() + self.shared.being_written.load(Relaxed)
    }

    /// Waits until the events so far have been written, or have failed to be.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.shared.bytes.load(Relaxed) > 0 && self.flushes.send(done).is_ok() {
            let _ = flushed.await;
        }
    }
}

fn lock(buffer: &Mutex<Buffer>) -> MutexGuard<'_, Buffer> {
    buffer.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn overflow(&self, count: &AtomicU64) {
        count.fetch_add(1, Relaxed);
        if !self.has_overflowed.swap(true, Relaxed) {
            tracing::error!(
                "decisions come faster than the store takes them, so some are dropped or lose their content"
            );
        }
    }

    /// Empties all the buffers into one.
    fn take(&self) -> Buffer {
        let mut all = Buffer::default();
        for buffer in &self.buffers {
            let Buffer { blocks, captures, cards } = std::mem::take(&mut *lock(buffer));
            all.blocks.full.extend(blocks.full);
            all.blocks.filling.extend(blocks.filling);
            all.captures.extend(captures);
            all.cards.extend(cards);
        }
        all
    }
}

struct Writer {
    database: Arc<Database>,
    /// Takes the experiments whose trees are to be balanced.
    grown: mpsc::UnboundedSender<BTreeSet<String>>,
    cards: Leases,
    /// How many it has written to open blocks since it last sealed them.
    open_events: u64,
}

impl Writer {
    async fn run(
        mut self,
        log: Arc<Shared>,
        mut asked: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    ) {
        loop {
            let gathered = async {
                while log.bytes.load(Relaxed) == 0 {
                    log.has_overflowed.store(false, Relaxed);
                    log.arrived.notified().await;
                }
                if log.bytes.load(Relaxed) < BATCH_BYTES {
                    let _ = tokio::time::timeout(GATHER, log.filled.notified()).await;
                }
            };
            let mut flushes = Vec::new();
            tokio::select! {
                () = gathered => {}
                count = asked.recv_many(&mut flushes, usize::MAX) => if count == 0 { return },
            }
            self.write(&log).await;
            for done in flushes {
                let _ = done.send(());
            }
            if self.open_events >= OPEN_EVENTS {
                self.open_events = 0;
                // If it fails, the next time or a sweep does it.
                let _ = seal(&self.database).await.map(|grown| self.grown.send(grown));
            }
        }
    }

    /// Writes all that waits, a batch at a time. Once the store is unavailable, the rest is dropped untried.
    async fn write(&mut self, log: &Shared) {
        let Buffer { blocks, mut captures, mut cards } = log.take();
        let mut blocks = Vec::from_iter(blocks.filling.into_iter().chain(blocks.full));
        log.being_written.store(blocks.iter().map(|it| it.count).sum(), Relaxed);
        let mut is_failing = false;
        while !blocks.is_empty() || !captures.is_empty() {
            let (captures, captured) = split_off(&mut captures, |(_, it)| it.len(), BATCH_BYTES);
            let room = BATCH_BYTES.saturating_sub(captured);
            let (blocks, bytes) = split_off(&mut blocks, Block::bytes, room);
            let count = blocks.iter().map(|it| it.count).sum();
            let mut is_written = false;
            if !is_failing {
                let written = with_timeout(self.write_batch(&mut cards, &captures, blocks)).await;
                match self.database.health.observe(written, Status::ReadOnly) {
                    Ok(()) => is_written = true,
                    Err(Error::Unavailable(_)) => is_failing = true,
                    Err(error) => tracing::error!(%error, count, "decisions were not recorded"),
                }
            }
            log.lost.fetch_add(if is_written { 0 } else { count }, Relaxed);
            log.being_written.fetch_sub(count, Relaxed);
            log.captured_bytes.fetch_sub(captured, Relaxed);
            log.bytes.fetch_sub(bytes, Relaxed);
        }
    }

    async fn write_batch(
        &mut self,
        cards: &mut Vec<Arc<Card>>,
        captures: &[Capture],
        blocks: Vec<Block>,
    ) -> Result<()> {
        for card in cards.drain(..) {
            self.cards.renew(&self.database, &card).await?;
        }
        // A block that is half full is worth no second writing.
        let (large, mut small): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|it| it.bytes() >= Event::BLOCK_BYTES / 2);
        // Searches read every open block of this log, so they need no keys.
        small.iter_mut().for_each(|block| block.keys.clear());
        let sealed = Sealed::new(Event::LOG, large);
        let grown = match commit(&self.database, captures, &sealed, &small).await {
            Err(Error::Conflict(_)) => commit(&self.database, captures, &sealed, &small).await?,
            other => other?,
        };
        self.open_events +=
            small.iter().map(|it| it.count.max(it.bytes() as u64 / 1024)).sum::<u64>();
        let _ = self.grown.send(grown);
        Ok(())
    }
}

/// Gives the experiments whose trees have grown.
async fn commit(
    database: &Database,
    captures: &[Capture],
    sealed: &Sealed,
    open: &[Block],
) -> Result<BTreeSet<String>> {
    let mut transaction = database.begin().await?;
    write_captures(&mut transaction, captures).await?;
    let grown = sealed.write(&mut transaction).await?;
    for block in open {
        tables::write_open(&mut transaction, Event::LOG, block).await?;
    }
    transaction.commit().await?;
    Ok(grown)
}

/// The first items, until they have `room` bytes, and their size.
fn split_off<T>(items: &mut Vec<T>, bytes: impl Fn(&T) -> usize, room: usize) -> (Vec<T>, usize) {
    let (mut count, mut total) = (0, 0);
    while count < items.len() && total < room {
        total += bytes(&items[count]);
        count += 1;
    }
    (items.drain(..count).collect(), total)
}

pub async fn write_captures(connection: &mut AnyConnection, captures: &[Capture]) -> Result<()> {
    let into = "captures (request, recordings)";
    rows::insert(connection, into, "DO NOTHING", captures, |query, (request, recordings)| {
        query.bind(request.to_string()).bind(lz4_flex::compress_prepend_size(recordings))
    })
    .await
}

/// Merges the open blocks into sealed ones. Gives the experiments whose trees have grown.
pub async fn seal(database: &Database) -> Result<BTreeSet<String>> {
    let mut grown = BTreeSet::new();
    loop {
        let page = async {
            let open = Open::<Event>::read(database, 4 * OPEN_EVENTS as usize).await?;
            if open.records.is_empty() {
                return Ok(false);
            }
            let sealed = Sealed::new(Event::LOG, Blocks::of(&open.records));
            let mut transaction = database.begin().await?;
            if open.delete(&mut transaction).await? {
                grown.extend(sealed.write(&mut transaction).await?);
                transaction.commit().await?;
            }
            Ok(open.is_partial)
        };
        if !with_timeout(page).await? {
            return Ok(grown);
        }
    }
}

/// Balances trees in a task of its own, since that takes seconds now and then in a large store.
fn balance(database: Arc<Database>) -> mpsc::UnboundedSender<BTreeSet<String>> {
    let (sender, mut grown) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut lists = Vec::new();
        while grown.recv_many(&mut lists, usize::MAX).await > 0 {
            for experiment in BTreeSet::<String>::from_iter(lists.drain(..).flatten()) {
                // A tree that is left unbalanced is as correct, and is tried again when it next grows.
                let _ = Tree { log: Event::LOG, experiment: &experiment }.balance(&database).await;
            }
        }
    });
    sender
}
