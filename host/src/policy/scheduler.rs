//! Shares the processors among policies, and charges each call for its own time alone.
//!
//! A call starts on its caller's thread, where most end within microseconds. One that runs on moves
//! to the scheduler's threads, and there gets a slice of about a millisecond at a time.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{self, Handle};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

/// The most that is charged for the time on the caller's thread. That is read from the wall clock,
/// which needs no system call but also runs while the thread does not.
const FIRST_SLICE: Duration = Duration::from_millis(3);

/// How long a shadow waits for live policies to leave it a slice.
const SHADOW_PATIENCE: Duration = Duration::from_secs(1);

/// Whether a caller is waiting for the decision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Urgency {
    Live,
    Shadow,
}

pub struct Job {
    /// The same for all the calls that share one policy's time.
    pub policy: usize,
    pub urgency: Urgency,
    /// How long the guest may run and sleep.
    pub budget: Duration,
    /// Set once the budget is spent. A running guest then traps itself, which gives a backtrace.
    pub is_expired: Arc<AtomicBool>,
}

pub enum Abandoned {
    /// Its budget ran out while it slept.
    Asleep,
    /// A shadow was given no slice.
    Starved,
}

pub struct Scheduler {
    threads: Handle,
    queue: Arc<Queue>,
}

impl Scheduler {
    pub fn start(threads: usize) -> std::io::Result<Self> {
        let mut runtime = runtime::Builder::new_multi_thread();
        let runtime =
            runtime.worker_threads(threads).thread_name("policy").enable_time().build()?;
        // A process has one scheduler, and a runtime cannot be dropped from within another.
        let handle = Box::leak(Box::new(runtime)).handle().clone();
        Ok(Self { threads: handle, queue: Queue::new(threads) })
    }

    /// `call` must yield at the end of each slice.
    pub async fn run<T: Send + 'static>(
        &self,
        mut job: Job,
        call: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Abandoned> {
        let mut call = Box::pin(call);
        if job.urgency == Urgency::Live {
            let started = Instant::now();
            if let Poll::Ready(result) = futures_util::poll!(&mut call) {
                return Ok(result);
            }
            job.budget = job.budget.saturating_sub(started.elapsed().min(FIRST_SLICE));
        }
        let task = self.threads.spawn(run_in_slices(self.queue.clone(), job, call));
        let ended = AbortOnDropHandle::new(task).await;
        ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

async fn run_in_slices<T>(
    queue: Arc<Queue>,
    Job { policy, urgency, mut budget, is_expired }: Job,
    mut call: Pin<Box<impl Future<Output = T>>>,
) -> Result<T, Abandoned> {
    let woken = Arc::new(Woken::default());
    let (waker, mut turn) = (Waker::from(woken.clone()), None);
    loop {
        // It queues before it lets go of its turn, or a shadow would get every other one.
        let next = queue.join(policy, urgency);
        drop(turn);
        turn = match urgency {
            Urgency::Live => next.await,
            Urgency::Shadow => {
                timeout(SHADOW_PATIENCE, next).await.map_err(|_| Abandoned::Starved)?
            }
        }
        .ok();

        is_expired.store(budget.is_zero(), Ordering::Relaxed);
        let started = processor_time();
        if let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(result);
        }
        budget = budget.saturating_sub(processor_time().saturating_sub(started));

        if woken.0.notified().now_or_never().is_some() {
            // Lets new calls join the queue, and timers fire.
            tokio::task::yield_now().await;
        } else {
            turn = None;
            let fell_asleep = Instant::now();
            timeout(budget, woken.0.notified()).await.map_err(|_| Abandoned::Asleep)?;
            budget = budget.saturating_sub(fell_asleep.elapsed());
        }
    }
}

/// This thread's, so that time which the system gave to others is not counted.
fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Turns go round the policies, and round each policy's calls. Shadows get those that are left over.
struct Queue(Mutex<Waiting>);

struct Waiting {
    free_turns: usize,
    /// By urgency: each policy that has calls waiting, with those calls.
    policies: [VecDeque<(usize, VecDeque<oneshot::Sender<Turn>>)>; 2],
}

/// The right to run one slice. Dropping it passes it on.
struct Turn(Arc<Queue>);

impl Queue {
    fn new(turns: usize) -> Arc<Self> {
        Arc::new(Self(Waiting { free_turns: turns, policies: Default::default() }.into()))
    }

    fn join(self: &Arc<Self>, policy: usize, urgency: Urgency) -> oneshot::Receiver<Turn> {
        let ((call, turn), mut waiting) = (oneshot::channel(), self.waiting());
        if waiting.free_turns > 0 {
            waiting.free_turns -= 1;
            let _ = call.send(Turn(self.clone()));
            return turn;
        }
        let policies = &mut waiting.policies[urgency as usize];
        match policies.iter_mut().find(|(it, _)| *it == policy) {
            Some((_, calls)) => {
                // Shadows that gave up would pile up for as long as they are given no turn.
                calls.retain(|call| !call.is_closed());
                calls.push_back(call);
            }
            None => policies.push_back((policy, [call].into())),
        }
        turn
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Waiting {
    fn next(&mut self) -> Option<oneshot::Sender<Turn>> {
        let policies = self.policies.iter_mut().find(|it| !it.is_empty())?;
        let (policy, mut calls) = policies.pop_front()?;
        let call = calls.pop_front();
        if !calls.is_empty() {
            policies.push_back((policy, calls));
        }
        call
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut waiting = self.0.waiting();
        let Some(call) = waiting.next() else { return waiting.free_turns += 1 };
        drop(waiting);
        // If that call has left, the turn is dropped again.
        let _ = call.send(Self(self.0.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::Urgency::{Live, Shadow};
    use super::*;

    #[test]
    fn turns_go_round_the_policies_however_many_calls_each_has_and_shadows_come_last() {
        let queue = Queue::new(1);
        let mut turn = queue.join(0, Live).try_recv().ok();
        let calls = [(9, Shadow), (1, Live), (1, Live), (1, Live), (3, Live), (2, Live), (2, Live)];
        let mut calls =
            Vec::from(calls.map(|(policy, urgency)| (policy, queue.join(policy, urgency))));
        calls.retain(|(policy, _)| *policy != 3);
        let order = std::iter::from_fn(|| {
            turn = None;
            calls.iter_mut().find_map(|(policy, call)| {
                turn = call.try_recv().ok();
                turn.as_ref().map(|_| *policy)
            })
        });
        assert_eq!(Vec::from_iter(order), [1, 2, 1, 2, 1, 9]);
        assert_eq!(queue.waiting().free_turns, 1);
    }
}
