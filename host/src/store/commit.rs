//! Group commit: whatever arrives while one transaction is being written goes into the next.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::bindings::{self, Binding, Feedback, TaskState};
use super::database::{Database, Error, Result, promptly};
use super::labels::{self, Labelled};
use super::owners::{self, Owner};
use super::{counting, phases};
use crate::experiment::Design;

/// Writes that find this much waiting are dropped.
const QUEUE_BYTES: usize = 32 << 20;

/// For the owners that wait for a store that is down.
const HELD_BYTES: usize = 32 << 20;

const BATCH: usize = 1024;

/// How long a reply waits for its binding.
const PATIENCE: Duration = Duration::from_secs(2);

/// How often a store that is down is tried again when nothing else is being written.
const PROBE: Duration = Duration::from_millis(250);

/// How long a phase that has been written is trusted to be there.
const PHASE_REFRESH: Duration = Duration::from_secs(1);

pub enum Write {
    /// The flag says whether losing this write leaves its request unrecorded.
    Binding(Box<Binding>, bool),
    Labels(Box<Labelled>),
    Feedback(Feedback),
    TaskState(TaskState),
    /// Held while the store is down, since their callers could never reach those tasks again.
    Owners(Vec<Owner>),
    Claim(Owner),
    /// Takes back the claim of a message that its agent did not take.
    Release(Owner),
    Nothing,
}

impl Write {
    /// Its memory. Only owners' ids have no limit on their length.
    fn bytes(&self) -> usize {
        let labels = if let Self::Labels(it) = self { it.labels.labels.len() } else { 0 };
        let segments = if let Self::Binding(it, _) = self {
            it.segments.as_deref().map_or(0, str::len)
        } else {
            0
        };
        1024 + 512 * labels + segments + self.owners().iter().map(Owner::bytes).sum::<usize>()
    }

    fn owners(&self) -> &[Owner] {
        if let Self::Owners(owners) = self { owners } else { &[] }
    }
}

/// The answer is the number of rows that the write changed.
type Job = (Write, Option<oneshot::Sender<Result<u64>>>);

/// By experiment and phase: its design, and how many of its requests went unrecorded.
type Losses = BTreeMap<(String, String), (Arc<Design>, u64)>;

/// By experiment and phase, what was last written in its row, and when.
type KnownPhases = HashMap<(String, String), (Arc<Design>, Instant)>;

pub struct Committer {
    jobs: mpsc::UnboundedSender<Job>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    down: AtomicBool,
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
        tokio::spawn(run(database.clone(), queue, state.clone()));
        Self { jobs, state }
    }

    /// Returns once the write is durable.
    pub async fn commit(&self, write: Write) -> Result<u64> {
        let (done, answer) = oneshot::channel();
        self.enqueue((write, Some(done)));
        promptly(async {
            answer.await.unwrap_or_else(|_| Err(Error("too many writes are waiting".into())))
        })
        .await
    }

    /// Waits for the write while the store is well, and never for long.
    pub async fn commit_if_up(&self, write: Write) {
        if self.is_down() {
            self.defer(write);
        } else if timeout(PATIENCE, self.commit(write)).await.is_err() {
            self.state.down.store(true, Ordering::Relaxed);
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

    pub fn is_down(&self) -> bool {
        self.state.down.load(Ordering::Relaxed)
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

    /// Lost requests that the store has yet to be told of.
    pub(super) fn untold(&self, design: &Design) -> u64 {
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
            Write::Binding(binding, true) => self.lose(&binding.design),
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

    fn told(&self, told: &Losses) {
        self.losses().retain(|phase, (_, count)| {
            *count -= told.get(phase).map_or(0, |(_, told)| *told);
            *count > 0
        });
    }
}

fn phase_of(design: &Design) -> (String, String) {
    (design.name.clone(), design.phase.clone())
}

async fn run(database: Arc<Database>, mut queue: mpsc::UnboundedReceiver<Job>, state: Arc<State>) {
    let (mut jobs, mut held, mut failing) = (Vec::new(), Vec::new(), false);
    let (mut held_bytes, mut known) = (0, KnownPhases::new());
    loop {
        let has_news = failing || !state.losses().is_empty();
        tokio::select! {
            received = queue.recv_many(&mut jobs, BATCH) => if received == 0 { return },
            () = tokio::time::sleep(PROBE), if has_news => {}
        }
        let losses = state.losses().clone();
        known.retain(|_, (_, written)| written.elapsed() < PHASE_REFRESH);
        let mut written = promptly(write(&database, &jobs, &held, &losses, &mut known)).await;
        if written.is_err() && !failing {
            // Once more, for a deadlock between replicas or a connection that has just been cut.
            written = promptly(write(&database, &jobs, &held, &losses, &mut known)).await;
        }
        match &written {
            Ok(_) if failing => tracing::info!("the store takes writes again"),
            Err(error) if !failing => tracing::error!(%error, "routing goes on without records"),
            _ => {}
        }
        failing = written.is_err();
        state.down.store(failing, Ordering::Relaxed);
        match failing {
            true => jobs.iter().for_each(|(write, _)| state.lose_write(write)),
            false => {
                state.told(&losses);
                let owners =
                    held.len() + jobs.iter().map(|(it, _)| it.owners().len()).sum::<usize>();
                state.pending_owners.fetch_sub(owners as u64, Ordering::Relaxed);
                state.is_losing_owners.store(false, Ordering::Relaxed);
                (held, held_bytes) = (Vec::new(), 0);
            }
        }
        for (index, (write, done)) in jobs.drain(..).enumerate() {
            state.queued_bytes.fetch_sub(write.bytes(), Ordering::Relaxed);
            if failing && let Write::Owners(owners) = write {
                let bytes = held_bytes + owners.iter().map(Owner::bytes).sum::<usize>();
                if bytes <= HELD_BYTES {
                    held_bytes = bytes;
                    held.extend(owners);
                } else {
                    state.lose_owners(owners.len());
                }
            }
            let _ = done.map(|done| {
                done.send(written.as_ref().map(|rows| rows[index]).map_err(Error::clone))
            });
        }
    }
}

async fn write(
    database: &Database,
    jobs: &[Job],
    held: &[Owner],
    losses: &Losses,
    known: &mut KnownPhases,
) -> Result<Vec<u64>> {
    let mut phases = losses.clone();
    let (mut latest, mut labelled) = (HashMap::new(), HashMap::new());
    for (write, _) in jobs {
        if let Write::Binding(binding, _) = write {
            let phase = phase_of(&binding.design);
            if !known.get(&phase).is_some_and(|(design, _)| *design == binding.design) {
                phases.entry(phase).or_insert_with(|| (binding.design.clone(), 0));
            }
            latest.insert(&binding.request, &**binding);
        } else if let Write::Labels(request) = write {
            labelled.insert(&request.request, &**request);
        }
    }

    let mut transaction = database.writes().await?.begin().await?;
    for (design, unrecorded) in phases.values() {
        phases::write_phase(&mut transaction, design, *unrecorded).await?;
    }
    let mut changed = Vec::from_iter(latest.keys().map(|request| request.to_string()));
    // Bindings first, since feedback in the same batch may be about them.
    bindings::write(&mut transaction, &latest.into_values().collect::<Vec<_>>()).await?;
    labels::write(&mut transaction, &Vec::from_iter(labelled.into_values())).await?;
    let new = jobs.iter().flat_map(|(write, _)| write.owners());
    owners::write(&mut transaction, held.iter().chain(new)).await?;
    let mut rows = Vec::with_capacity(jobs.len());
    let mut note = |requests: Vec<String>| {
        changed.extend_from_slice(&requests);
        requests.len() as u64
    };
    for (write, _) in jobs {
        rows.push(match write {
            Write::Feedback(feedback) => note(feedback.write(&mut transaction).await?),
            Write::TaskState(state) => note(state.write(&mut transaction).await?),
            Write::Claim(owner) => owner.claim(&mut transaction).await?,
            Write::Release(owner) => owner.release(&mut transaction).await?,
            Write::Binding(..) | Write::Labels(_) | Write::Owners(_) | Write::Nothing => 0,
        });
    }
    counting::note(&mut transaction, &changed).await?;
    transaction.commit().await?;
    known.extend(phases.into_iter().map(|(phase, (design, _))| (phase, (design, Instant::now()))));
    Ok(rows)
}
