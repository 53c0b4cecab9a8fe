//! One version of a policy, and calls into it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use wasmtime::{Store, Trap, UpdateDeadline};

use super::bindings::{self, PolicyPre};
use super::guest::Guest;
use super::interface::Interface;
use super::output::Output;
use super::plan::{self, Decision};
use super::question::{Ask, Question};
use super::run::{Failure, MAX_TRANSCRIPTS, Run};
use super::sandbox::Sandbox;
use crate::a2a::error::excerpt;
use crate::config::PolicyUse;

/// A running guest traps itself at its deadline, which gives a backtrace. One that is asleep
/// cannot, and is abandoned this much later.
const TRAP_GRACE: Duration = Duration::from_millis(30);

/// The first instance also maps the component's memory image, so `validate` gets longer.
const LEAST_VALIDATE_TIMEOUT: Duration = Duration::from_millis(400);

/// How long a decision waits for an instance, before it is refused as overload.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Keeps a deadline within what a clock can hold.
const FOR_EVER: Duration = Duration::from_secs(1 << 30);

/// The most that a guest may hand over in one call or one answer.
const MAX_TRANSFER_BYTES: usize = 64 << 20;

pub struct Policy {
    /// The component's SHA-256, in hex.
    pub sha256: String,
    /// `NAME@DIGEST`, as replies and logs give it.
    pub label: String,
    pub origin: Origin,
    pub interface: Interface,
    pub loaded_at: SystemTime,
    sandbox: Arc<Sandbox>,
    component: PolicyPre<Guest>,
    /// This policy's share of the pool.
    instances: Arc<Semaphore>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Bundled,
    Folder,
    Pushed,
}

/// Whether a caller is waiting for the decision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Urgency {
    Live,
    Shadow,
}

impl Policy {
    /// Blocks while it compiles.
    pub fn compile(
        sandbox: &Arc<Sandbox>,
        name: &str,
        bytes: &[u8],
        origin: Origin,
    ) -> anyhow::Result<Self> {
        let sha256 = hex::encode(Sha256::digest(bytes));
        let (component, interface) = sandbox.compile(bytes)?;
        Ok(Self {
            component,
            interface,
            label: format!("{name}@{}", &sha256[..12]),
            sha256,
            origin,
            loaded_at: SystemTime::now(),
            instances: Semaphore::new(sandbox.instances_per_policy as usize).into(),
            sandbox: sandbox.clone(),
        })
    }

    /// The first 12 hex digits of the SHA-256.
    pub fn digest(&self) -> &str {
        &self.sha256[..12]
    }

    /// Runs work that nobody waits for on the threads of slow guests, away from all I/O.
    pub fn spawn_aside<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.sandbox.slow_lane.spawn(work)
    }

    /// Checks that the policy can run with the settings of every one of these places.
    pub async fn validate(self: &Arc<Self>, places: &[&PolicyUse]) -> Result<(), String> {
        for at in places {
            match self.judge(at).await.logged(&self.label) {
                Ok(Ok(())) => {}
                Ok(Err(why)) => {
                    return Err(format!("it refuses the settings of {}: {why}", at.place));
                }
                Err(failure) => {
                    return Err(format!("it failed on the settings of {}: {failure}", at.place));
                }
            }
        }
        Ok(())
    }

    /// The policy's own verdict on the settings.
    pub async fn judge(self: &Arc<Self>, at: &PolicyUse) -> Run<Result<(), String>> {
        let at = PolicyUse { timeout: at.timeout.max(LEAST_VALIDATE_TIMEOUT), ..at.clone() };
        let settings = at.settings.clone();
        let validate = |mut store: Store<Guest>, guest: bindings::Policy| async move {
            let verdict =
                guest.modalgate_policy_router().call_validate(&mut store, &settings).await?;
            Ok((verdict.map_err(|why| excerpt(&why, 1024)), store.data().memory_used))
        };
        self.call(Arc::default(), &at, LONGEST_WAIT * 10, validate).await
    }

    /// Decides one message in a fresh instance, and checks the plan.
    ///
    /// A transcript takes seconds, for which no instance is held: the policy is ended when it asks
    /// for one, and run again when the answer is there.
    pub async fn route(
        self: &Arc<Self>,
        question: &Arc<Question>,
        at: &PolicyUse,
        urgency: Urgency,
    ) -> Run<Decision> {
        let (mut waited, mut transcripts) = (Duration::ZERO, 0);
        loop {
            let (request, settings) = (question.request(), at.settings.clone());
            let route = |mut store: Store<Guest>, guest: bindings::Policy| async move {
                let answer = guest
                    .modalgate_policy_router()
                    .call_route(&mut store, &request, &settings)
                    .await?;
                Ok((answer, store.data().memory_used))
            };
            let mut run = self.call(question.clone(), at, LONGEST_WAIT, route).await;
            if let Err(Failure::Unanswered(ask @ Ask::Transcript(part, transcoder))) = &run.result
                && let Some(surroundings) = &question.surroundings
            {
                let started = Instant::now();
                if transcripts == MAX_TRANSCRIPTS {
                    run.result = Err(Failure::Transcripts);
                } else if let Some(text) =
                    surroundings.transcript(*part as usize, transcoder, urgency).await
                {
                    question.answers().insert(ask.clone(), json!(text));
                    (waited, transcripts) = (waited + started.elapsed(), transcripts + 1);
                    continue;
                }
            }
            run.waited = waited;
            return run
                .and_then(|answer| plan::check(answer, question).map_err(Failure::InvalidPlan));
        }
    }

    /// `function` gives the guest's answer, and the size of its memory.
    async fn call<T: Send + 'static, F: Future<Output = wasmtime::Result<(T, u64)>> + Send>(
        self: &Arc<Self>,
        question: Arc<Question>,
        at: &PolicyUse,
        patience: Duration,
        function: impl FnOnce(Store<Guest>, bindings::Policy) -> F + Send + 'static,
    ) -> Run<T> {
        let places = async {
            let share = self.instances.clone().acquire_owned().await;
            (share, self.sandbox.instances.clone().acquire_owned().await)
        };
        let Ok(places) = tokio::time::timeout(patience, places).await else {
            return Run::unstarted(Failure::Busy(self.sandbox.instances_per_policy));
        };
        let deadline = Instant::now() + at.timeout.min(FOR_EVER);
        let output = Output::default();
        let (policy, guest) = (self.clone(), Guest::new(question, output.clone(), at.memory));
        let call = self.sandbox.run(async move {
            // Held with the instance, which may outlast a caller who has left.
            let _places = places;
            let _ticking = policy.sandbox.ticker.keep_ticking();
            let mut store = policy.store(guest, deadline);
            let instance = policy.component.instantiate_async(&mut store).await?;
            function(store, instance).await
        });
        let called = tokio::time::timeout_at(deadline + TRAP_GRACE, call).await;
        let called = called.unwrap_or_else(|_| Err(Trap::Interrupt.into()));
        Run::new(called, output.take(), at.timeout)
    }

    fn store(&self, guest: Guest, deadline: Instant) -> Store<Guest> {
        let mut store = Store::new(&self.sandbox.engine, guest);
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);
        store.set_epoch_deadline(1);
        // The first tick is let pass. It may come at once, or after the whole process was paused,
        // and neither is the guest's doing.
        let mut first = true;
        store.epoch_deadline_callback(move |_| {
            Ok(if std::mem::take(&mut first) {
                UpdateDeadline::Continue(1)
            } else if Instant::now() >= deadline {
                UpdateDeadline::Interrupt
            } else {
                UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))
            })
        });
        store
    }
}
