//! One version of a policy, and what a call into it can come to.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::{debug, error, info, warn};
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};

use super::bindings::modalgate::policy::host::Level;
use super::bindings::{self, PolicyPre};
use super::guest::{Guest, Question};
use super::output::Output;
use super::plan::{self, Decision};
use super::sandbox::Sandbox;
use crate::a2a::error::excerpt;
use crate::a2a::part::Part;
use crate::config::PolicyUse;

/// A running guest traps itself at its deadline, which gives a backtrace. One that is asleep
/// cannot, and is abandoned this much later.
const TRAP_GRACE: Duration = Duration::from_millis(30);

/// The first instance also maps the component's memory image, so `validate` gets longer.
const LEAST_VALIDATE_TIMEOUT: Duration = Duration::from_millis(400);

/// Keeps a deadline within what a clock can hold.
const FOR_EVER: Duration = Duration::from_secs(1 << 30);

/// The most that a guest may hand over in one call or one answer.
const MAX_TRANSFER_BYTES: usize = 64 << 20;

pub struct Policy {
    /// The component's SHA-256, in hex.
    pub sha256: String,
    /// `NAME@DIGEST`, as replies and logs give it.
    pub label: String,
    pub bundled: bool,
    pub loaded_at: SystemTime,
    sandbox: Arc<Sandbox>,
    component: PolicyPre<Guest>,
    /// This policy's share of the pool.
    instances: Semaphore,
}

/// Why a policy gave no usable answer. Callers may see this; the guest's output goes to the log.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it ran past its deadline of {}", humantime::format_duration(*.0))]
    Deadline(Duration),
    #[error("it ran out of stack")]
    Stack,
    #[error("it trapped: {0}")]
    Trap(Trap),
    #[error("{0}")]
    Stopped(String),
    #[error("its plan is invalid: {0}")]
    InvalidPlan(String),
}

type Called<T> = wasmtime::Result<T>;

impl Policy {
    /// Blocks while it compiles.
    pub fn compile(
        sandbox: &Arc<Sandbox>,
        name: &str,
        bytes: &[u8],
        bundled: bool,
    ) -> anyhow::Result<Self> {
        let sha256 = hex::encode(Sha256::digest(bytes));
        Ok(Self {
            component: sandbox.compile(bytes)?,
            label: format!("{name}@{}", &sha256[..12]),
            sha256,
            bundled,
            loaded_at: SystemTime::now(),
            instances: Semaphore::new(sandbox.instances_per_policy as usize),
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

    /// Asks the policy whether it can run with these settings.
    pub async fn validate(self: &Arc<Self>, at: &PolicyUse) -> Result<(), String> {
        let at = PolicyUse { timeout: at.timeout.max(LEAST_VALIDATE_TIMEOUT), ..at.clone() };
        let settings = at.settings.clone();
        let validate = |mut store: Store<Guest>, guest: bindings::Policy| async move {
            guest.modalgate_policy_router().call_validate(&mut store, &settings).await
        };
        match self.call(Arc::default(), &at, validate, Ok).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(why)) => {
                Err(format!("it refuses the settings of {}: {}", at.place, excerpt(&why, 1024)))
            }
            Err(failure) => Err(format!("it failed on the settings of {}: {failure}", at.place)),
        }
    }

    /// Decides one message in a fresh instance, and checks the plan.
    pub async fn route<T>(
        self: &Arc<Self>,
        question: &Arc<Question>,
        at: &PolicyUse,
        transcoder: impl Fn(&Part, Option<&str>) -> Result<T, String>,
    ) -> Result<Decision<T>, Failure> {
        let (request, settings) = (question.request(), at.settings.clone());
        let route = |mut store: Store<Guest>, guest: bindings::Policy| async move {
            guest.modalgate_policy_router().call_route(&mut store, &request, &settings).await
        };
        let check =
            |answer| plan::check(answer, question, transcoder).map_err(Failure::InvalidPlan);
        self.call(question.clone(), at, route, check).await
    }

    async fn call<T: Send + 'static, U, F: Future<Output = Called<T>> + Send>(
        self: &Arc<Self>,
        question: Arc<Question>,
        at: &PolicyUse,
        function: impl FnOnce(Store<Guest>, bindings::Policy) -> F + Send + 'static,
        check: impl FnOnce(T) -> Result<U, Failure>,
    ) -> Result<U, Failure> {
        let deadline = Instant::now() + at.timeout.min(FOR_EVER);
        let output = Output::default();
        let (policy, guest) = (self.clone(), Guest::new(question, output.clone(), at.memory));
        let call = self.sandbox.run(async move {
            let _share = policy.instances.acquire().await?;
            let _instance = policy.sandbox.instances.acquire().await?;
            let _ticking = policy.sandbox.ticker.keep_ticking();
            let mut store = policy.store(guest, deadline);
            let instance = policy.component.instantiate_async(&mut store).await?;
            function(store, instance).await
        });
        let called = tokio::time::timeout_at(deadline + TRAP_GRACE, call).await;
        let called = called.unwrap_or_else(|_| Err(Trap::Interrupt.into()));

        let backtrace =
            called.as_ref().err().and_then(|error| error.downcast_ref::<WasmBacktrace>());
        let backtrace = backtrace.map(|frames| excerpt(&frames.to_string(), 4096));
        let result = called.map_err(|error| failure(&error, at.timeout)).and_then(check);
        self.log(&output, result.as_ref().err(), backtrace);
        result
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

    /// The guest's words go in fields, which are escaped, so that they cannot forge a log line.
    fn log(&self, output: &Output, failure: Option<&Failure>, backtrace: Option<String>) {
        let (policy, written) = (self.label.as_str(), output.take());
        // A guest that failed may have flooded, and its last lines tell the most.
        let skipped = failure.map_or(0, |_| written.logged.len().saturating_sub(10));
        for (level, text) in &written.logged[skipped..] {
            match level {
                Level::Debug => debug!(policy, text, "policy says"),
                Level::Info => info!(policy, text, "policy says"),
                Level::Warn => warn!(policy, text, "policy says"),
                Level::Error => error!(policy, text, "policy says"),
            }
        }
        let printed = String::from_utf8_lossy(&written.printed);
        match failure {
            Some(failure) => {
                let stderr =
                    &printed[printed.ceil_char_boundary(printed.len().saturating_sub(4096))..];
                error!(policy, cause = failure.to_string(), stderr, backtrace, "policy failed");
            }
            None if printed.is_empty() => {}
            None => info!(policy, text = &*printed, "policy prints"),
        }
    }
}

fn failure(error: &wasmtime::Error, timeout: Duration) -> Failure {
    match error.downcast_ref::<Trap>() {
        Some(Trap::Interrupt) => Failure::Deadline(timeout),
        Some(Trap::StackOverflow) => Failure::Stack,
        Some(trap) => Failure::Trap(*trap),
        None => Failure::Stopped(excerpt(&error.root_cause().to_string(), 300)),
    }
}
