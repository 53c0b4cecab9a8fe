//! One version of a policy, and calls into it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use http::HeaderValue;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use wasmtime::{Engine, Store, Trap, UpdateDeadline};

use super::bindings::modalgate::policy::types;
use super::bundled::BUNDLED;
use super::call::Journal;
use super::compiler::Code;
use super::failures::Failures;
use super::guest::Guest;
use super::input::PolicyInput;
use super::instances::{Instances, Reserved};
use super::interface::Interface;
use super::linked::Linked;
use super::output::Output;
use super::plan::{self, Decision};
use super::query::{Fact, HostQuery};
use super::run::{Failure, MAX_WAITS, Run, Waited};
use super::sandbox::Sandbox;
use super::scheduler::{Abandoned, Job, Urgency};
use crate::a2a::error::excerpt;
use crate::a2a::part::Content;
use crate::config::{PolicyUse, Stage, unpinned};

/// The first instance also maps the component's memory image, so `validate` gets longer.
const LEAST_VALIDATE_TIMEOUT: Duration = Duration::from_millis(400);

/// A decision in place is given up at the second tick, which is a millisecond or more after its start.
const TICKS_IN_PLACE: u64 = 2;
const QUICK: Duration = Duration::from_millis(1);

/// How often a reply tries again while other policies have the whole pool.
const POOL_POLL: Duration = Duration::from_millis(20);

/// The most that a guest may hand over in one call or one answer, unless half its memory is more.
const MAX_TRANSFER_BYTES: usize = 64 << 20;

pub struct Policy {
    /// The component's SHA-256, in hex.
    pub sha256: String,
    /// `NAME@DIGEST`, as replies and logs give it.
    pub label: String,
    /// The same, for a header.
    pub label_header: HeaderValue,
    pub origin: Origin,
    pub interface: Interface,
    pub loaded_at: SystemTime,
    pub failures: Failures,
    sandbox: Arc<Sandbox>,
    code: Arc<Code>,
    instances: Instances,
    may_wait: bool,
    /// Whether its last decision took longer than one in place may.
    is_slow: AtomicBool,
}

/// Why a policy cannot run with some settings.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ValidationError {
    message: String,
    /// Whether it only lacked the time or an instance, and so may pass later.
    pub is_transient: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Bundled,
    Folder,
    Registry,
    Pushed,
}

impl Policy {
    /// What stands for it in the name of an experiment's phase.
    pub fn id_in_phases(&self) -> &str {
        let bundled = BUNDLED.iter().find(|it| it.name == unpinned(&self.label).0);
        bundled.filter(|_| self.origin == Origin::Bundled).map_or(&self.sha256, |it| it.id)
    }

    /// Blocks while it compiles.
    pub fn compile(
        sandbox: &Arc<Sandbox>,
        name: &str,
        bytes: &[u8],
        origin: Origin,
    ) -> anyhow::Result<Self> {
        let sha256 = hex::encode(Sha256::digest(bytes));
        let label = format!("{name}@{}", &sha256[..12]);
        let (code, interface) = sandbox.compiler.compile(&label, &sha256, bytes)?;
        Ok(Self {
            code,
            may_wait: interface.may_wait(),
            is_slow: AtomicBool::new(false),
            interface,
            label_header: HeaderValue::from_bytes(label.as_bytes())?,
            label,
            sha256,
            origin,
            loaded_at: SystemTime::now(),
            failures: Failures::default(),
            instances: Instances::new(sandbox.instances_per_policy as usize),
            sandbox: sandbox.clone(),
        })
    }

    /// Whether it may call any of these host functions.
    pub fn imports(&self, functions: &[&str]) -> bool {
        let ours = self.interface.imports.iter().filter(|(name, _)| name.starts_with("modalgate:"));
        ours.flat_map(|(_, imported)| imported).any(|name| functions.contains(&name.as_str()))
    }

    /// The first 12 hex digits of the SHA-256.
    pub fn digest(&self) -> &str {
        &self.sha256[..12]
    }

    /// Checks that the policy can run with the settings of every one of these places.
    pub async fn validate(self: &Arc<Self>, places: &[&PolicyUse]) -> Result<(), ValidationError> {
        for at @ PolicyUse { place, .. } in places {
            let (message, is_transient) = match self.judge(at).await.logged(&self.label) {
                Ok(Ok(())) => continue,
                Ok(Err(why)) => (format!("it refuses the settings of {place}: {why}"), false),
                Err(failure) => (
                    format!("it failed on the settings of {place}: {failure}"),
                    matches!(failure, Failure::Deadline(_) | Failure::Busy(_)),
                ),
            };
            return Err(ValidationError { message, is_transient });
        }
        Ok(())
    }

    /// The policy's own verdict on the settings.
    pub async fn judge(self: &Arc<Self>, at: &PolicyUse) -> Run<Result<(), String>> {
        let at = PolicyUse { timeout: at.timeout.max(LEAST_VALIDATE_TIMEOUT), ..at.clone() };
        let settings = at.settings.clone();
        let validate = |mut store: Store<Guest>, code: Arc<Linked>| async move {
            let verdict = code.validate(&mut store, &settings).await?;
            Ok((verdict.map_err(|why| excerpt(&why, 1024)), store.data().memory_used))
        };
        let input = PolicyInput::default();
        at.site.agents.iter().for_each(|agents| input.tell(Fact::Agents, json!(agents)));
        at.site.authenticates.iter().for_each(|it| input.tell(Fact::Authenticates, json!(it)));
        at.site.has_prices.iter().for_each(|it| input.tell(Fact::HasPrices, json!(it)));
        // It takes none of the instances for decisions, which traffic may keep busy.
        let run = self.call(input.into(), Journal::default(), &at, Urgency::Live, None, validate);
        run.await.with_crash_told()
    }

    /// Decides one message in a fresh instance, and checks the plan.
    ///
    /// A transcript or a service may take seconds, for which no instance is held: the policy is ended
    /// when it asks, and run again when the answer is there.
    pub async fn route(
        self: &Arc<Self>,
        input: &Arc<PolicyInput>,
        at: &PolicyUse,
        urgency: Urgency,
    ) -> Run<Decision> {
        let (journal, mut waited, mut waits) = (Journal::default(), Waited::default(), 0);
        let mut given_calls = input.given_calls.as_deref();
        loop {
            journal.lock().start_run(given_calls.take());
            let at = &*at.for_size(|| input.bytes());
            let instance = match self.instances.reserve(at, urgency).await {
                Ok(instance) => instance,
                Err(busy) => return Run::unstarted(busy),
            };
            let run = match self.route_in_place(input, &journal, at, urgency) {
                Some(run) => {
                    drop(instance);
                    run
                }
                None => Box::pin(self.route_on_fiber(input, &journal, at, urgency, instance)).await,
            };
            if at.stage == Stage::Reply
                && urgency == Urgency::Live
                && matches!(run.result, Err(Failure::Busy(_)))
            {
                Box::pin(tokio::time::sleep(POOL_POLL)).await;
                continue;
            }
            let mut run = run.and_then(|answer| check(answer, input, at.stage));
            if let Err(Failure::Unanswered(query)) = &run.result {
                let started = Instant::now();
                if waits == MAX_WAITS {
                    run.result = Err(Failure::Waits);
                } else if Box::pin(wait(query, input, &journal, at, urgency)).await.is_some() {
                    let took = started.elapsed();
                    (waited.in_all, waits) = (waited.in_all + took, waits + 1);
                    waited.for_transcripts += took
                        * u32::from(matches!(
                            query,
                            HostQuery::Transcript(..) | HostQuery::FileText(_)
                        ));
                    continue;
                }
            }
            let mut journal = journal.lock();
            // A part's URL is content that a policy gets without asking.
            journal.calls.has_read_content |=
                input.message.parts.iter().any(|part| matches!(part.content, Content::Url(_)));
            run.has_read_content = journal.calls.has_read_content;
            run.has_set_secret = journal.calls.has_set_secret();
            if !journal.calls.is_empty() {
                input
                    .made_calls
                    .get_or_init(|| std::mem::take(&mut journal.calls).without_secrets().into());
            }
            if run.result.is_ok() && !journal.reply_headers.is_empty() {
                run.reply_headers = Some(std::mem::take(&mut journal.reply_headers).into());
            }
            if run.result.is_ok() {
                run.metrics = std::mem::take(&mut journal.metrics);
            }
            run.waited = waited;
            return run;
        }
    }

    /// Most decisions take microseconds and need no fiber. None if this one does: the guest may wait, or
    /// has run for too long. The journal then gives the next run the answers that this one got.
    fn route_in_place(
        &self,
        input: &Arc<PolicyInput>,
        journal: &Journal,
        at: &PolicyUse,
        urgency: Urgency,
    ) -> Option<Run<types::Decision>> {
        if self.may_wait || urgency != Urgency::Live || self.is_slow.load(Ordering::Relaxed) {
            return None;
        }
        let (code, output) = (self.code.load(), Output::default());
        let guest = Guest::new(input.clone(), output.clone(), journal.clone(), at);
        let (mut store, _ticking) =
            (new_store(code.engine(), guest), self.sandbox.ticker.keep_ticking());
        store.set_epoch_deadline(TICKS_IN_PLACE);
        let answer = code.route_in_place(&mut store, &at.settings);
        if answer.as_ref().is_err_and(|error| error.downcast_ref() == Some(&Trap::Interrupt)) {
            self.is_slow.store(true, Ordering::Relaxed);
            journal.lock().start_run(None);
            return None;
        }
        Some(Run::new(answer.map(|it| (it, store.data().memory_used)), output.take(), at.timeout))
    }

    async fn route_on_fiber(
        self: &Arc<Self>,
        input: &Arc<PolicyInput>,
        journal: &Journal,
        at: &PolicyUse,
        urgency: Urgency,
        instance: Reserved,
    ) -> Run<types::Decision> {
        let (settings, started) = (at.settings.clone(), Instant::now());
        let route = |mut store: Store<Guest>, code: Arc<Linked>| async move {
            let answer = code.route(&mut store, &settings).await?;
            Ok((answer, store.data().memory_used))
        };
        let run =
            self.call(input.clone(), journal.clone(), at, urgency, Some(instance), route).await;
        if !self.may_wait {
            self.is_slow.store(started.elapsed() > QUICK, Ordering::Relaxed);
        }
        run
    }

    /// `function` gives the guest's answer, and the size of its memory.
    async fn call<T: Send + 'static, F: Future<Output = wasmtime::Result<(T, u64)>> + Send>(
        self: &Arc<Self>,
        input: Arc<PolicyInput>,
        journal: Journal,
        at: &PolicyUse,
        urgency: Urgency,
        reserved: Option<Reserved>,
        function: impl FnOnce(Store<Guest>, Arc<Linked>) -> F + Send + 'static,
    ) -> Run<T> {
        let (output, is_expired) = (Output::default(), Arc::<AtomicBool>::default());
        let (code, guest) = (self.code.load_full(), Guest::new(input, output.clone(), journal, at));
        let mut store = new_store(code.engine(), guest);
        yield_at_ticks(&mut store, is_expired.clone());
        let job = Job { policy: Arc::as_ptr(self).addr(), urgency, budget: at.timeout, is_expired };
        let policy = self.clone();
        let call = self.sandbox.scheduler.run(job, async move {
            // Held with the instance, which may outlast a caller who has left.
            let (_reserved, _ticking) = (reserved, policy.sandbox.ticker.keep_ticking());
            function(store, code).await
        });
        match call.await {
            Ok(called) => Run::new(called, output.take(), at.timeout),
            Err(Abandoned::Asleep) => {
                Run::new(Err(Trap::Interrupt.into()), output.take(), at.timeout)
            }
            Err(Abandoned::Starved) => {
                Run::unstarted(Failure::Busy("live policies take all the time".into()))
            }
        }
    }
}

fn new_store(engine: &Engine, guest: Guest) -> Store<Guest> {
    let most = MAX_TRANSFER_BYTES.max((guest.memory_limit / 2) as usize);
    let mut store = Store::new(engine, guest);
    store.limiter(|guest| guest);
    store.set_hostcall_fuel(most);
    store
}

fn yield_at_ticks(store: &mut Store<Guest>, is_expired: Arc<AtomicBool>) {
    store.set_epoch_deadline(1);
    // The first tick may come at once, which is no reason to leave the caller's thread.
    let mut is_first = true;
    store.epoch_deadline_callback(move |_| {
        Ok(if is_expired.load(Ordering::Relaxed) {
            UpdateDeadline::Interrupt
        } else if std::mem::take(&mut is_first) {
            UpdateDeadline::Continue(1)
        } else {
            UpdateDeadline::Yield(1)
        })
    });
}

fn check(answer: types::Decision, input: &PolicyInput, stage: Stage) -> Result<Decision, Failure> {
    let decision = plan::check(answer, input, stage).map_err(Failure::InvalidPlan)?;
    if matches!(&decision, Decision::Forward(plan) if plan.answer().is_some())
        && input
            .fact(Fact::ContinuesTask)
            .map_err(|_| Failure::Unanswered(HostQuery::Fact(Fact::ContinuesTask)))?
    {
        return Err(Failure::InvalidPlan("it answers a message that continues a task".into()));
    }
    Ok(decision)
}

/// Gets the answer that the next run will find. None if it cannot be had here.
async fn wait(
    query: &HostQuery,
    input: &PolicyInput,
    journal: &Journal,
    at: &PolicyUse,
    urgency: Urgency,
) -> Option<()> {
    let env = input.env.as_ref()?;
    let answer = match query {
        HostQuery::Transcript(part, with) => {
            json!(env.transcript(*part as usize, with, urgency).await?)
        }
        HostQuery::FileText(part) => json!(env.file_text(*part as usize, urgency).await?),
        HostQuery::Fact(Fact::Synced) => {
            let ids = input.message.context_id.iter().chain(&input.message.task_id);
            let takes_turn = urgency == Urgency::Live && at.stage != Stage::Reply;
            json!(env.sync(ids.map(String::as_str).find(|it| takes_turn && !it.is_empty())).await)
        }
        HostQuery::Fact(Fact::ContinuesTask) => json!(env.has_task().await?),
        HostQuery::Call(call) => {
            let answer = env.ask(call, unpinned(&at.policy).0, urgency).await?;
            journal.lock().note(call, answer);
            return Some(());
        }
        _ => return None,
    };
    input.answers().insert(query.clone(), answer);
    Some(())
}
