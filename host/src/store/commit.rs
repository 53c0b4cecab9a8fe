//! Group commit: whatever arrives while one transaction is being written goes into the next.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::database::Database;
use super::error::{Error, Result, with_timeout};
use super::health::Status;
use super::owners::Owner;
use super::totals::phases;
use super::writes::{Batch, Write};
use crate::experiment::Design;

/// Writes that find this much waiting are dropped.
const QUEUE_BYTES: usize = 32 << 20;

/// For the owners that wait for a store that is down.
const HELD_BYTES: usize = 32 << 20;

const BATCH: usize = 1024;

/// How long a reply waits for its writes.
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);

/// Under load, a write waits this long for others, since a commit costs far more than a write in it.
/// Load is when the last commit was shared.
const GATHER: Duration = Duration::from_millis(1);

/// How often a store that is down is tried again when nothing else is being written.
const PROBE: Duration = Duration::from_millis(250);

/// How long a phase that has been written is trusted to be there.
const PHASE_REFRESH: Duration = Duration::from_secs(1);

/// The answer is the number of rows that the write changed, where that matters.
type Job = (Write, Option<oneshot::Sender<Result<u64>>>);

/// By experiment and phase: its design, and how many of its requests went unrecorded.
type Losses = BTreeMap<(String, String), (Arc<Design>, u64)>;

pub struct Committer {
    jobs: mpsc::UnboundedSender<Job>,
    database: Arc<Database>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// Held here until the store can be told.
    losses: Mutex<Losses>,
    lost: AtomicU64,
    lost_labels: AtomicU64,
    queued_bytes: AtomicUsize,
    /// Those that are queued or held.
    pending_owners: AtomicU64,
    lost_owners: AtomicU64,
    /// Whether that has been logged since the last write that succeeded.
    is_losing_owners: AtomicBool,
}

impl Committer {
    pub(super) fn start(database: &Arc<Database>) -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        let state = Arc::<State>::default();
        let (database, held) = (database.clone(), Vec::new());
        let writer = Writer {
            database: database.clone(),
            state: state.clone(),
            held,
            held_bytes: 0,
            phases: Vec::new(),
        };
        tokio::spawn(writer.run(queue));
        Self { jobs, database, state }
    }

    /// Returns once the write is durable.
    pub async fn commit(&self, write: Write) -> Result<u64> {
        with_timeout(self.enqueue_and_wait(write)).await
    }

    /// Waits for the writes while the store is up, and never for long.
    pub async fn commit_if_up(&self, mut writes: impl DoubleEndedIterator<Item = Write>) {
        let Some(last) = writes.next_back() else { return };
        // Writes commit in order, so it is enough to wait for the last.
        writes.for_each(|write| self.defer(write));
        let health = &self.database.health;
        if !health.is_up() {
            self.defer(last);
        } else if timeout(REPLY_TIMEOUT, self.enqueue_and_wait(last)).await.is_err() {
            let late = Error::Unavailable(format!("no commit within {REPLY_TIMEOUT:?}"));
            let _ = health.observe::<()>(Err(late), Status::ReadOnly);
        }
    }

    fn enqueue_and_wait(&self, write: Write) -> impl Future<Output = Result<u64>> {
        let (done, answer) = oneshot::channel();
        self.enqueue((write, Some(done)));
        async {
            answer
                .await
                .unwrap_or_else(|_| Err(Error::Unavailable("too many writes are waiting".into())))
        }
    }

    /// For when nobody is left to wait.
    pub fn defer(&self, write: Write) {
        self.enqueue((write, None));
    }

    /// Waits for the writes that came before.
    pub async fn flush(&self) {
        let _ = self.commit(Write::Nothing).await;
    }

    /// Counts a request that cannot be recorded.
    pub fn lose(&self, design: &Arc<Design>) {
        self.state.lose(design);
    }

    /// Requests lost since the process started.
    pub fn lost(&self) -> u64 {
        self.state.lost.load(Ordering::Relaxed)
    }

    /// Writes of labels that were lost since the process started.
    pub fn lost_labels(&self) -> u64 {
        self.state.lost_labels.load(Ordering::Relaxed)
    }

    /// Owners that have yet to be written.
    pub fn pending_owners(&self) -> u64 {
        self.state.pending_owners.load(Ordering::Relaxed)
    }

    /// Owners lost since the process started.
    pub fn lost_owners(&self) -> u64 {
        self.state.lost_owners.load(Ordering::Relaxed)
    }

    /// Lost requests that the store has yet to count.
    pub(super) fn unreported_losses(&self, design: &Design) -> u64 {
        self.state.losses().get(&phase_of(design)).map_or(0, |(_, count)| *count)
    }

    fn enqueue(&self, job: Job) {
        let (state, bytes) = (&self.state, job.0.bytes());
        state.pending_owners.fetch_add(job.0.owners().len() as u64, Ordering::Relaxed);
        if state.queued_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > QUEUE_BYTES {
            state.queued_bytes.fetch_sub(bytes, Ordering::Relaxed);
            state.lose_write(&job.0);
            state.lose_owners(job.0.owners().len());
        } else {
            // It fails only while the process exits.
            let _ = self.jobs.send(job);
        }
    }
}

impl State {
    fn losses(&self) -> MutexGuard<'_, Losses> {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lose(&self, design: &Arc<Design>) {
        self.lost.fetch_add(1, Ordering::Relaxed);
        self.losses().entry(phase_of(design)).or_insert_with(|| (design.clone(), 0)).1 += 1;
    }

    fn lose_write(&self, write: &Write) {
        match write {
            Write::Request { design, is_first_outcome: true, .. } => self.lose(design),
            Write::Labels(_) => _ = self.lost_labels.fetch_add(1, Ordering::Relaxed),
            _ => {}
        }
    }

    fn lose_owners(&self, count: usize) {
        self.pending_owners.fetch_sub(count as u64, Ordering::Relaxed);
        self.lost_owners.fetch_add(count as u64, Ordering::Relaxed);
        if count > 0 && !self.is_losing_owners.swap(true, Ordering::Relaxed) {
            tracing::error!(
                "owners are being dropped, since too many wait for the store; their callers cannot reach those tasks again"
            );
        }
    }

    fn reported(&self, design: &Design, reported: u64) {
        self.losses().retain(|phase, (_, count)| {
            *count -= if *phase == phase_of(design) { reported } else { 0 };
            *count > 0
        });
    }
}

fn phase_of(design: &Design) -> (String, String) {
    (design.name.clone(), design.phase.clone())
}

struct Writer {
    database: Arc<Database>,
    state: Arc<State>,
    /// The owners of batches that failed.
    held: Vec<Owner>,
    held_bytes: usize,
    /// The designs whose rows have been written lately, and when.
    phases: Vec<(Arc<Design>, Instant)>,
}

impl Writer {
    /// It also finds out when a store that has failed is back.
    async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Job>) {
        let (database, mut jobs, mut was_shared) = (self.database.clone(), Vec::new(), false);
        let health = &database.health;
        loop {
            let has_backlog =
                !health.is_up() || !self.held.is_empty() || !self.state.losses().is_empty();
            tokio::select! {
                biased;
                received = queue.recv_many(&mut jobs, BATCH) => if received == 0 { return },
                () = health.failed.notified() => {}
                () = sleep(PROBE), if has_backlog => {}
            }
            if was_shared && jobs.len() < BATCH {
                sleep(GATHER).await;
                let room = BATCH - jobs.len();
                jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));
            }
            was_shared = jobs.len() > 1;

            let mut is_sent = false;
            let written = with_timeout(async {
                match self.write(&jobs, &mut is_sent).await {
                    // A commit that was sent may have been made, and must not be counted twice.
                    Err(error) if !is_sent || matches!(error, Error::Conflict(_)) => {
                        self.write(&jobs, &mut is_sent).await
                    }
                    other => other,
                }
            })
            .await;
            let written = health.observe(written, Status::ReadOnly);
            let is_proof =
                written.is_ok() && jobs.iter().any(|(it, _)| !matches!(it, Write::Nothing));
            let has_failed = written.is_err();
            if is_proof {
                health.set(Status::Up);
            }
            self.answer(&mut jobs, written);
            if !health.is_up() && queue.is_empty() {
                health.set(match has_failed || database.check_writable().await.is_err() {
                    false => Status::Up,
                    true if database.check_readable().await.is_ok() => Status::ReadOnly,
                    true => Status::Down,
                });
            }
        }
    }

    /// Sets `is_sent` once the database may commit the batch.
    async fn write(&mut self, jobs: &[Job], is_sent: &mut bool) -> Result<Vec<u64>> {
        self.write_phases(jobs).await?;
        let batch = Batch::new(jobs.iter().map(|(write, _)| write).collect(), &self.held);
        let pool = self.database.commits().await?;
        if batch.is_one_statement() {
            let mut connection = pool.acquire().await?;
            *is_sent = true;
            return batch.write(&mut connection).await;
        }
        let mut transaction = self.database.begin_on(pool).await?;
        let changed = batch.write(&mut transaction).await?;
        *is_sent = true;
        transaction.commit().await?;
        Ok(changed)
    }

    /// A request is counted only if its phase has a row, so those come first.
    async fn write_phases(&mut self, jobs: &[Job]) -> Result<()> {
        self.phases.retain(|(_, written)| written.elapsed() < PHASE_REFRESH);
        let mut due = self.state.losses().clone();
        for (write, _) in jobs {
            if let Write::Request { design, .. } = write
                && !self.phases.iter().any(|(it, _)| Arc::ptr_eq(it, design) || it == design)
            {
                due.entry(phase_of(design)).or_insert_with(|| (design.clone(), 0));
            }
        }
        for (design, unrecorded) in due.into_values() {
            let mut connection = self.database.commits().await?.acquire().await?;
            phases::write(&mut connection, &design, unrecorded).await?;
            self.state.reported(&design, unrecorded);
            self.phases.retain(|(it, _)| phase_of(it) != phase_of(&design));
            self.phases.push((design, Instant::now()));
        }
        Ok(())
    }

    /// Tells each job's caller how it went. Of a batch that has failed, the owners are held.
    fn answer(&mut self, jobs: &mut Vec<Job>, written: Result<Vec<u64>>) {
        let state = &self.state;
        if written.is_ok() {
            let owners =
                self.held.len() + jobs.iter().map(|(it, _)| it.owners().len()).sum::<usize>();
            state.pending_owners.fetch_sub(owners as u64, Ordering::Relaxed);
            state.is_losing_owners.store(false, Ordering::Relaxed);
            (self.held, self.held_bytes) = (Vec::new(), 0);
        }
        for (index, (write, done)) in jobs.drain(..).enumerate() {
            state.queued_bytes.fetch_sub(write.bytes(), Ordering::Relaxed);
            match write {
                _ if written.is_ok() => {}
                Write::Owners(owners) => {
                    let bytes = self.held_bytes + owners.iter().map(Owner::bytes).sum::<usize>();
                    if bytes <= HELD_BYTES {
                        self.held_bytes = bytes;
                        self.held.extend(owners);
                    } else {
                        state.lose_owners(owners.len());
                    }
                }
                other => state.lose_write(&other),
            }
            if let Some(done) = done {
                let _ =
                    done.send(written.as_ref().map(|changed| changed[index]).map_err(Error::clone));
            }
        }
    }
}
