//! Group commit: whatever arrives while one transaction is being written goes into the next.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::bindings::{self, Binding, Feedback, TaskState};
use super::database::{Database, Error, Result, promptly};
use super::experiments;
use super::owners::{self, Owner};
use crate::experiment::Design;

const QUEUE: usize = 65_536;
const BATCH: usize = 1024;

/// How long a reply waits for its binding.
const PATIENCE: Duration = Duration::from_secs(2);

/// How often a store that is down is tried again when nothing else is being written.
const PROBE: Duration = Duration::from_millis(250);

pub enum Write {
    /// The flag says whether losing this write leaves its request unrecorded.
    Binding(Box<Binding>, bool),
    Feedback(Feedback),
    TaskState(TaskState),
    /// Held while the store is down, since their callers could never reach those tasks again.
    Owners(Vec<Owner>),
    Claim(Owner),
    Nothing,
}

/// The answer is the number of rows that the write changed.
type Job = (Write, Option<oneshot::Sender<Result<u64>>>);

/// By experiment and phase: its design, and how many of its requests went unrecorded.
type Losses = BTreeMap<(String, String), (Arc<Design>, u64)>;

pub struct Committer {
    jobs: mpsc::Sender<Job>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    down: AtomicBool,
    /// Held here until the store can be told.
    losses: Mutex<Losses>,
    lost: AtomicU64,
}

impl Committer {
    pub(super) fn start(database: &Arc<Database>) -> Self {
        let (jobs, queue) = mpsc::channel(QUEUE);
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

    /// Lost requests that the store has yet to be told of.
    pub(super) fn untold(&self, design: &Design) -> u64 {
        self.state.losses().get(&phase_of(design)).map_or(0, |(_, count)| *count)
    }

    fn enqueue(&self, job: Job) {
        if let Err(refused) = self.jobs.try_send(job) {
            self.state.lose_write(&refused.into_inner().0);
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
        if let Write::Binding(binding, true) = write {
            self.lose(&binding.design);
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

async fn run(database: Arc<Database>, mut queue: mpsc::Receiver<Job>, state: Arc<State>) {
    let (mut jobs, mut held, mut failing) = (Vec::new(), Vec::new(), false);
    loop {
        let has_news = failing || !state.losses().is_empty();
        tokio::select! {
            received = queue.recv_many(&mut jobs, BATCH) => if received == 0 { return },
            () = tokio::time::sleep(PROBE), if has_news => {}
        }
        let losses = state.losses().clone();
        let mut written = promptly(write(&database, &jobs, &held, &losses)).await;
        if written.is_err() && !failing {
            // Once more, for a deadlock between replicas or a connection that has just been cut.
            written = promptly(write(&database, &jobs, &held, &losses)).await;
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
                held = Vec::new();
            }
        }
        for (index, (write, done)) in jobs.drain(..).enumerate() {
            if let Write::Owners(owners) = write
                && failing
                && held.len() < QUEUE
            {
                held.extend(owners);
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
) -> Result<Vec<u64>> {
    let mut phases = losses.clone();
    let mut latest = HashMap::new();
    for (write, _) in jobs {
        if let Write::Binding(binding, _) = write {
            phases.entry(phase_of(&binding.design)).or_insert_with(|| (binding.design.clone(), 0));
            latest.insert(&binding.request, &**binding);
        }
    }

    let mut transaction = database.writes().await?.begin().await?;
    for (design, unrecorded) in phases.values() {
        experiments::write_phase(&mut transaction, design, *unrecorded).await?;
    }
    // Bindings first, since feedback in the same batch may be about them.
    bindings::write(&mut transaction, &latest.into_values().collect::<Vec<_>>()).await?;
    let new = jobs
        .iter()
        .flat_map(|(write, _)| if let Write::Owners(new) = write { &new[..] } else { &[] });
    owners::write(&mut transaction, held.iter().chain(new)).await?;
    let mut rows = Vec::with_capacity(jobs.len());
    for (write, _) in jobs {
        rows.push(match write {
            Write::Feedback(feedback) => feedback.write(&mut transaction).await?,
            Write::TaskState(state) => state.write(&mut transaction).await?,
            Write::Claim(owner) => owner.claim(&mut transaction).await?,
            Write::Binding(..) | Write::Owners(_) | Write::Nothing => 0,
        });
    }
    transaction.commit().await?;
    Ok(rows)
}
