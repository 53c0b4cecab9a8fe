//! What became of one call: gathered along its way, and written down when it ends, however it ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::HeaderMap;

use super::assignment::Assignment;
use super::collected::Collected;
use super::fault::Fault;
use super::health::Open;
use super::leg::Leg;
use super::ownership::Deed;
use super::shadow::Shadowing;
use super::trace::Span;
use super::visit::Visit;
use super::witness::Witness;
use super::{Gateway, headers};
use crate::a2a::call::{Call, Ids};
use crate::a2a::error::excerpt;
use crate::a2a::part::Part;

use crate::a2a::reply::Reply;
use crate::experiment::Outcome;
use crate::policy::{Action, Plan};
use crate::store::{self, Binding, Decision, Failure, PartDecision, TaskState, Write};

pub struct Record {
    pub gateway: Arc<Gateway>,
    pub decision: Decision,
    pub assignment: Option<Assignment>,
    pub shadow: Option<Shadowing>,
    /// Held while the agent works on a message.
    open: Option<Open>,
    pub witness: Option<Box<Witness>>,
    deed: Option<Deed>,
    /// As the store names it.
    caller: String,
    /// Whether the caller goes on using its own ids, whatever the agent calls them.
    keeps_ids: bool,
    pub transcoding: Duration,
    /// Where the decision goes, if not to the log.
    collector: Option<Arc<Collected>>,
    /// The decisions of its consultations.
    pub consulted: Arc<Collected>,
    pub span: Span,
    agents_span: Span,
    started: Instant,
    /// In microseconds since 1970.
    at: i64,
    /// Whether the agent is in an experiment, so that later news of its tasks matters.
    follows_tasks: bool,
    reply: Reply,
    /// How long the caller waited for its answer, once it has it or has left.
    latency: Option<Duration>,
    abandoned: bool,
    /// The reply and the latency as the store last heard of them.
    saved: Option<(Reply, Option<Duration>)>,
}

impl Record {
    pub fn new(gateway: Arc<Gateway>, span: Span) -> Self {
        let (request_id, at) = (uuid::Uuid::now_v7().to_string(), store::now());
        Self {
            gateway,
            decision: Decision { request_id, at_ms: at / 1000, ..Decision::default() },
            assignment: None,
            shadow: None,
            open: None,
            witness: None,
            deed: None,
            caller: String::new(),
            keeps_ids: false,
            transcoding: Duration::ZERO,
            collector: None,
            consulted: Arc::default(),
            span,
            agents_span: Span::default(),
            started: Instant::now(),
            at,
            follows_tasks: false,
            reply: Reply::default(),
            latency: None,
            abandoned: false,
            saved: None,
        }
    }

    /// For a message of the proxy's own, whose decision goes to `collector`.
    pub fn unlogged(gateway: Arc<Gateway>, collector: Arc<Collected>, span: Span) -> Self {
        let mut record = Self::new(gateway, span);
        record.collector = Some(collector);
        record
    }

    /// What the agent has said of its task so far.
    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    pub fn id(&self) -> &str {
        &self.decision.request_id
    }

    pub fn call(&mut self, visit: &Visit, call: &Call) {
        let decision = &mut self.decision;
        (decision.agent, decision.method) = (visit.route.name.clone(), call.method.name());
        decision.caller = visit.caller.as_ref().map(|caller| excerpt(&caller.name, 400));
        decision.caller_protocol = Some(call.protocol);
        decision.parts = call.message.iter().flat_map(|it| &it.parts).map(describe).collect();
        decision.bytes.received = call.body.len() as u64;
        self.follows_tasks = visit.route.trial.is_some() && self.collector.is_none();
        self.caller = visit.caller_key();
        self.note_ids(&call.ids);
        self.keeps_ids = call.protocol.is_01() || call.method.is_shared();
    }

    /// Notes which agent the call is for.
    pub fn going(&mut self, leg: &mut Leg<'_>) -> &Span {
        self.decision.member = leg.visit.route.group.as_ref().map(|_| leg.agent.name.clone());
        self.decision.agent_protocol = Some(leg.protocol());
        self.agents_span = self.span.outgoing("agent");
        self.agents_span.set("modalgate.agent", &leg.agent.name);
        self.agents_span.set("modalgate.protocol", leg.protocol().name());
        leg.trace(&self.agents_span);
        &self.agents_span
    }

    /// Notes that a message is about to go, under these ids.
    pub fn sending(&mut self, leg: &Leg<'_>, deed: Option<Deed>, ids: &Ids, bytes: u64) {
        (self.open, self.deed) = (Some(leg.agent.vitals.open()), deed);
        self.decision.bytes.forwarded = bytes;
        self.take_consultations();
        self.note_ids(ids);
    }

    fn take_consultations(&mut self) {
        self.decision.consultations.append(&mut self.consulted.take());
        self.decision.consultations.sort_by_key(|it| it.part);
    }

    /// Records and feedback go by the ids that the caller knows.
    fn note_ids(&mut self, ids: &Ids) {
        let Decision { task_id, context_id, .. } = &mut self.decision;
        for (noted, id) in [(task_id, &ids.task), (context_id, &ids.context)] {
            if id.is_some() && (noted.is_none() || !self.keeps_ids) {
                *noted = id.as_deref().map(store::key);
            }
        }
    }

    pub fn plan(&mut self, plan: &Plan) {
        self.decision.reason = Some(plan.reason.clone());
        for (part, action) in self.decision.parts.iter_mut().zip(&plan.actions) {
            part.action = Some(action.name());
            if let Action::Transcode(with) = action {
                part.transcoder = Some(with.clone());
            }
        }
    }

    /// Notes a reply, or one event of it.
    pub fn observe(&mut self, reply: Reply, bytes: usize) {
        self.decision.bytes.replied += bytes as u64;
        if reply.is_error || reply.state.is_some() {
            self.latency = reply.is_settled().then(|| self.started.elapsed());
        }
        let is_news = self.reply.ids.task.is_none() || self.reply.ids.context.is_none();
        self.reply.absorb(reply);
        if self.reply.is_settled()
            && let Some(mut open) = self.open.take()
        {
            open.failed = self.has_failed();
        }
        if is_news {
            self.note_ids(&self.reply.ids.clone());
        }
    }

    pub fn fail(&mut self, fault: &Fault) {
        let (id, agent, reason, error) =
            (self.id(), &self.decision.agent, fault.reason(), fault.to_string());
        // A consultation's failure is logged with the call that it fails.
        if fault.is_ours() && self.collector.is_none() {
            tracing::warn!(id, agent, reason, error, "call failed");
        } else {
            tracing::debug!(id, agent, reason, error, "call refused");
        }
        match (fault, self.witness.take()) {
            (Fault::Untranslatable(_), Some(it)) => it.save(self.id(), error.clone(), None),
            (Fault::ReplyLost { reply, .. }, Some(it)) => {
                it.save(self.id(), error.clone(), Some(reply.clone()))
            }
            _ => {}
        }
        self.take_consultations();
        self.decision.error = Some(Failure { reason, message: error });
        self.observe(Reply { is_error: true, ..Reply::default() }, 0);
    }

    /// Notes how a message of the proxy's own has ended.
    pub fn conclude<T>(&mut self, answer: &Result<T, Fault>) {
        match answer {
            Ok(_) => self.end(),
            Err(fault) => self.fail(fault),
        }
    }

    /// Notes that the caller is about to have all of its answer.
    pub fn end(&mut self) {
        self.open = None;
        self.latency.get_or_insert_with(|| self.started.elapsed());
    }

    /// Makes durable what the caller is about to learn, so that its next message and its feedback
    /// find it at any replica. Costs nothing when there is no news that a later call needs.
    pub async fn save(&mut self) {
        let writes = Vec::from_iter([self.owners(), self.news()].into_iter().flatten());
        if !writes.is_empty() {
            let committer = &self.gateway.store.committer;
            Box::pin(join_all(writes.into_iter().map(|write| committer.commit_if_up(write)))).await;
        }
    }

    fn owners(&mut self) -> Option<Write> {
        self.deed.as_mut()?.news(&self.reply.ids)
    }

    fn news(&mut self) -> Option<Write> {
        // A task that is only getting on with its work is not worth a commit.
        let state = self.reply.state.filter(|_| self.reply.is_settled());
        let now =
            self.follows_tasks.then(|| (Reply { state, ..self.reply.clone() }, self.latency))?;
        if self.saved.as_ref() == Some(&now) {
            return None;
        }
        let had_outcome = self.saved.replace(now).is_some_and(|(_, latency)| latency.is_some());
        let Decision { request_id, agent, context_id, task_id, .. } = &self.decision;
        let Some(assignment) = &self.assignment else {
            let is_message = !self.decision.parts.is_empty();
            let task = task_id.clone().filter(|_| !is_message)?;
            return Some(Write::TaskState(TaskState { agent: agent.clone(), task, state: state? }));
        };
        let binding = Binding {
            request: request_id.clone(),
            at: self.at,
            agent: agent.clone(),
            caller: self.caller.clone(),
            context: context_id.clone(),
            task: task_id.clone(),
            design: assignment.design.clone(),
            arm: assignment.arm().to_owned(),
            unit: assignment.unit.clone()?,
            enrolment: assignment.enrolment,
            outcome: self.latency.map(|latency| self.outcome(latency)),
        };
        self.gateway.assigner.remember(&binding);
        let is_first_outcome = binding.outcome.is_some() && !had_outcome;
        Some(Write::Binding(binding.into(), is_first_outcome))
    }

    fn has_failed(&self) -> bool {
        self.reply.is_error || self.reply.state == Some("failed")
    }

    fn outcome(&self, latency: Duration) -> Outcome {
        let (bytes, forwarded) = (&self.decision.bytes, self.decision.bytes_forwarded());
        let routed =
            self.decision.profile().map(|(modality, action)| format!("{modality}:{action}"));
        Outcome {
            failed: self.has_failed(),
            abandoned: self.abandoned,
            used_fallback: self.decision.fell_back.is_some(),
            state: self.reply.state.map(String::from),
            latency_us: latency.as_micros() as i64,
            transcoding_us: self.transcoding.as_micros() as i64,
            bytes: [bytes.received, forwarded, bytes.replied].map(|it| it as i64),
            profile: routed.collect::<Vec<_>>().join(" "),
        }
    }

    /// Tells the caller what was decided.
    pub fn stamp(&self, reply: &mut HeaderMap) {
        headers::set(reply, headers::REQUEST_ID, self.id());
        if let Some(policy) = &self.decision.policy {
            headers::set(reply, headers::POLICY, policy);
        }
        if let Some(member) = &self.decision.member {
            headers::set(reply, headers::AGENT, member);
        }
        let actions: Vec<&str> =
            self.decision.parts.iter().filter_map(|part| part.action).collect();
        if !actions.is_empty() {
            headers::set(reply, headers::ACTIONS, &actions.join(","));
        }
        if let Some(assignment) = &self.assignment {
            headers::set(
                reply,
                headers::ARM,
                &format!("{}/{}", assignment.design.name, assignment.arm()),
            );
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        // A stream that is one message has given its answer, though nothing in it says so.
        let is_answered = self.reply.state.is_none()
            && self.reply.ids.task.is_none()
            && self.decision.bytes.replied > 0;
        self.abandoned = self.latency.is_none() && !is_answered;
        self.end();
        self.take_consultations();
        for write in [self.owners(), self.news()].into_iter().flatten() {
            self.gateway.store.committer.defer(write);
        }

        let mut decision = std::mem::take(&mut self.decision);
        decision.state = self.reply.state;
        decision.latency_ms = self.latency.unwrap_or_default().as_secs_f64() * 1000.0;
        decision.transcoding_ms = self.transcoding.as_secs_f64() * 1000.0;
        if let Some(assignment) = &self.assignment {
            (decision.experiment, decision.arm) =
                (Some(assignment.design.name.clone()), Some(assignment.arm().into()));
        }
        // What the agent's own errors say may quote the message, so it is not kept.
        let ending = match (self.abandoned, self.reply.is_error) {
            (true, _) if decision.part.is_some() => {
                Some(("ABANDONED", "the call ended before the specialist's answer"))
            }
            (true, _) => Some(("CALLER_LEFT", "the caller left before the answer")),
            (_, true) => Some(("AGENT_ERROR", "the agent answered with an error")),
            _ => None,
        };
        decision.error = decision
            .error
            .or(ending.map(|(reason, message)| Failure { reason, message: message.into() }));
        let Decision { request_id: id, agent, method, policy, state, latency_ms, .. } = &decision;
        tracing::debug!(id, agent, method, policy, state, latency_ms, "call ended");
        self.gateway.metrics.call_ended(&decision);
        self.agents_span.end(decision.error.as_ref().map(|error| error.reason));
        self.span.end_call(&decision);
        if let Some(collector) = &self.collector {
            return collector.add(decision);
        }
        match self.shadow.take() {
            Some(shadow) => shadow.log_when_decided(decision, self.gateway.clone()),
            None if decision.parts.is_empty() => {}
            None => self.gateway.store.decisions.append(decision),
        }
    }
}

fn describe(part: &Part) -> PartDecision {
    PartDecision {
        modality: part.modality.name(),
        media_type: part.media_type.clone(),
        filename: part.filename.as_ref().map(|name| excerpt(name, 200)),
        size: part.size(),
        action: None,
        transcoder: None,
    }
}
