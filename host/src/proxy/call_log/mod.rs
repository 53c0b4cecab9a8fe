//! What became of one call. Each step tells it what happened, and dropping it writes that down, so a
//! call is recorded however it ends.

mod attempts;
mod collector;
mod file_names;
mod guards;
mod labels;
mod report;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use http::HeaderMap;

use super::assignment::{self, Assignment};
use super::context::RequestContext;
use super::error::ProxyError;
use super::failure_capture::FailureCapture;
use super::headers::{ACTIONS, AGENT, ARM, POLICY};
use super::ownership::OwnershipWrite;
use super::pending_writes::{ExperimentWrite, PendingWrites, Progress};
use super::quota::{self, Quotas};
use super::request_id::RequestId;
use super::shadow::ShadowRun;
use crate::a2a::call::Call;
use crate::a2a::error::excerpt;
use crate::a2a::ids::Ids;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::reply::Reply;
use crate::gateway::{Gateway, Guard, Route};
use crate::net::headers::set;
use crate::policy::{self, Action, Decision, DecisionSummary, Plan, PolicyInput, Recording};
use crate::store::{self, DecisionRecord, Failure, GuardResult, PartDecision, Write};
use crate::telemetry::{RouteSeries, Span};
use crate::upstream::headers::REQUEST_ID;
use crate::upstream::{InFlight, Prepared, UpstreamRequest};

pub use attempts::{AttemptFailure, Checkpoint};
pub use collector::Collector;
use file_names::FileNames;

pub struct CallLog {
    gateway: Arc<Gateway>,
    id: RequestId,
    started: Instant,
    span: Span,
    /// Boxed, since the log moves with its call.
    record: Box<DecisionRecord>,
    progress: Progress,
    /// Whether the caller goes on using its own ids, whatever the agent calls them.
    keeps_ids: bool,
    attempt: Attempt,
    /// Those that policies have set.
    reply_headers: Option<Box<HeaderMap>>,
    /// Until the message is sent, and has so spent them for good.
    quotas: Option<Arc<Quotas>>,
    /// None unless a guard may mask them.
    file_names: Option<Box<FileNames>>,
    writes: PendingWrites,
    sinks: Sinks,
}

/// The call to the agent.
#[derive(Default)]
struct Attempt {
    span: Span,
    /// Held while the agent works on a message.
    in_flight: Option<InFlight>,
}

/// Where else the call is reported, and what else goes into its record.
#[derive(Default)]
struct Sinks {
    series: Option<Arc<RouteSeries>>,
    /// Takes a subrequest's record, in place of the decision log.
    parent: Option<Collector>,
    consultations: Option<Collector>,
    shadow: Option<Box<ShadowRun>>,
    failure: Option<Box<FailureCapture>>,
}

/// How a message was decided.
pub struct Decided {
    pub priority: Option<f64>,
    /// The one that decided, as `NAME@DIGEST`.
    pub policy: String,
    /// How the first policy failed, if that one is its fallback.
    pub fell_back: Option<String>,
    /// For both, without their waits for transcripts.
    pub took: Duration,
    pub recording: Option<Recording>,
    pub shadow: Option<Box<ShadowRun>>,
}

impl CallLog {
    pub fn new(gateway: Arc<Gateway>, span: Span) -> Self {
        Self::with_id(gateway, RequestId::new(SystemTime::now()), span)
    }

    /// For a subrequest, whose record goes to `parent`. A consultation names the part that it is about.
    pub fn of_subrequest(
        gateway: Arc<Gateway>,
        id: RequestId,
        span: Span,
        parent: Collector,
        part: Option<usize>,
    ) -> Self {
        let mut log = Self::with_id(gateway, id, span);
        (log.sinks.parent, log.record.part) = (Some(parent), part);
        log
    }

    fn with_id(gateway: Arc<Gateway>, id: RequestId, span: Span) -> Self {
        let mut record = Box::<DecisionRecord>::default();
        (record.request_id, record.at_ms) = (id.as_str().to_owned(), store::now() / 1000);
        Self {
            gateway,
            id,
            started: Instant::now(),
            span,
            record,
            progress: Progress::default(),
            keeps_ids: false,
            attempt: Attempt::default(),
            reply_headers: None,
            quotas: None,
            file_names: None,
            writes: PendingWrites::default(),
            sinks: Sinks::default(),
        }
    }

    pub fn id(&self) -> &RequestId {
        &self.id
    }

    pub fn span(&self) -> &Span {
        &self.span
    }

    /// The task and the context as the store keeps them.
    pub fn ids(&self) -> &Ids {
        &self.progress.ids
    }

    /// What the agent has said of its task so far.
    pub fn reply(&self) -> &Reply {
        &self.progress.reply
    }

    /// Where the records of this message's consultations go.
    pub fn consultations(&mut self) -> Collector {
        self.sinks.consultations.get_or_insert_default().clone()
    }

    pub fn capture_failure(&mut self, capture: FailureCapture) {
        self.sinks.failure = Some(capture.into());
    }

    /// Names the route and the method, which a subrequest has even before it is made.
    pub fn addressed(&mut self, route: &Route, method: Method) {
        (self.record.agent, self.record.method) = (route.name.clone(), method.name());
        self.sinks.series = Some(route.series.clone());
    }

    pub fn received(&mut self, context: &RequestContext, call: &Call) {
        self.addressed(&context.route, call.method);
        self.quotas.clone_from(&context.quotas);
        self.file_names = context.masks_fields().then(Box::default);
        let record = &mut self.record;
        record.caller = context.caller.as_ref().map(|caller| excerpt(&caller.name, 400));
        record.caller_protocol = Some(call.protocol);
        record.parts = call.message.iter().flat_map(|it| &it.parts).map(describe).collect();
        record.bytes.received = call.body.len() as u64;
        let message_id =
            call.message_id.as_ref().and_then(|json| serde_json::from_slice::<String>(json).ok());
        (record.message_id, record.unit) =
            (message_id.as_deref().map(store::key), assignment::named_unit(context));
        if context.route.experiment.is_some() && context.subrequest.is_none() {
            let at = store::now() - self.started.elapsed().as_micros() as i64;
            self.writes.experiment = Some(ExperimentWrite::new(context.caller_key(), at));
        }
        note_ids(&mut self.progress.ids, &call.ids, false);
        self.keeps_ids = call.protocol.is_01() || call.method.is_shared();
    }

    /// The caller's protocol, now that its task has told 0.1 from 0.3.
    pub fn identified(&mut self, protocol: Protocol) {
        self.record.caller_protocol = Some(protocol);
    }

    /// From here on, the records know only what `request` guards have made of the message.
    pub fn masked(&mut self, call: &Call, message: &Message) {
        self.record.parts = message.parts.iter().map(describe).collect();
        let failure = self.sinks.failure.take().and_then(|it| it.with_message(call, message));
        self.sinks.failure = failure.map(Box::new);
    }

    /// Notes what a decision has made of the files' names.
    pub fn judged_names(
        &mut self,
        input: &PolicyInput,
        decision: &Result<Decision, policy::Failure>,
    ) {
        self.file_names.iter_mut().for_each(|names| names.note(input, decision));
    }

    /// Notes that the message has passed every guard before its agent.
    pub fn passed_guards(&mut self) {
        self.file_names.iter_mut().for_each(|names| names.has_passed = true);
    }

    /// Notes one decision of a guard. `summary` is for its recording, with or without capture.
    pub fn guarded(
        &mut self,
        guard: &Guard,
        input: &PolicyInput,
        decision: &Result<Decision, policy::Failure>,
        took: Duration,
        summary: impl FnOnce(bool) -> DecisionSummary,
    ) {
        guards::note(&mut self.record, &self.gateway.metrics, guard, decision, took);
        guards::keep_recording(&mut self.record, guard, input, summary);
        // The agent may have finished, but the caller is still waiting.
        if let Some(latency) = &mut self.progress.latency {
            *latency = self.started.elapsed();
        }
    }

    pub fn assigned(&mut self, assignment: Option<Box<Assignment>>) {
        if let Some((write, assignment)) = self.writes.experiment.as_mut().zip(assignment) {
            self.record.experiment = Some(assignment.design.name.clone());
            self.record.arm = Some(assignment.arm().to_owned());
            self.record.unit = assignment.unit.clone().or(self.record.unit.take());
            write.assignment = Some(assignment);
        }
    }

    pub fn decided(&mut self, decided: Decided, plan: Option<&Plan>) {
        let (Decided { priority, policy, fell_back, took, recording, shadow }, record) =
            (decided, &mut self.record);
        (record.priority, record.policy) = (priority, Some(policy));
        (record.fell_back, record.recording) = (fell_back, recording);
        self.sinks.shadow = shadow;
        self.progress.deciding += took;
        let Some(plan) = plan else { return };
        record.reason = Some(plan.reason.clone());
        record.label = plan.options.as_ref().and_then(|options| options.label.clone());
        for (part, action) in record.parts.iter_mut().zip(&plan.actions) {
            part.action = Some(action.name());
            match action {
                Action::Transcode(with) => part.transcoder = Some(with.clone()),
                Action::Convert(to) => part.converted_to = Some(to.media_type.clone()),
                _ => {}
            }
        }
    }

    /// A refusal gives earlier quotas back, so what their headers say no longer holds.
    pub fn set_reply_headers(&mut self, headers: Option<Box<HeaderMap>>, is_refusal: bool) {
        if let Some(earlier) = self.reply_headers.as_mut().filter(|_| is_refusal) {
            quota::remove_limit(earlier);
        }
        if let Some(headers) = headers {
            quota::merge_headers(self.reply_headers.get_or_insert_default(), *headers);
        }
    }

    /// Only a message has outcomes, so a label on the reply to another call is dropped.
    pub fn labelled(&mut self, context: &RequestContext, scope: &Arc<str>, label: &str) {
        if !self.record.parts.is_empty() {
            labels::note(&mut self.record, context, scope, label);
        }
    }

    /// Notes that a plan answers in the agent's place.
    pub fn answering(&mut self) {
        self.record.answered = true;
    }

    pub fn transcoded(&mut self, took: Duration) {
        self.progress.transcoding += took;
    }

    /// Notes which agent the call is for, and makes the agent's span the parent of its own.
    pub fn attempting(&mut self, context: &RequestContext, request: &mut UpstreamRequest) {
        self.record.member = context.route.group.as_ref().map(|_| request.agent.name.clone());
        self.record.agent_protocol = Some(request.protocol());
        let span = self.span.outgoing("agent");
        span.set("modalgate.agent", &request.agent.name);
        span.set("modalgate.protocol", request.protocol().name());
        request.trace(&span);
        self.attempt = Attempt { span, in_flight: None };
        self.progress.agent = Some(self.started.elapsed()..Duration::MAX);
    }

    /// Notes that a message is about to go, under these ids.
    pub fn sending(
        &mut self,
        request: &UpstreamRequest,
        body: &Prepared,
        ids: &Ids,
        owners: Option<Box<OwnershipWrite>>,
    ) {
        (self.attempt.in_flight, self.writes.owners) = (Some(request.agent.stats.open()), owners);
        (self.record.bytes.forwarded, self.quotas) = (body.length(), None);
        self.take_consultations();
        note_ids(&mut self.progress.ids, ids, self.keeps_ids);
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let labels = self.record.labels.as_ref().map_or(0, |it| it.labels.len());
        Checkpoint { labels, reply_headers: self.reply_headers.clone() }
    }

    /// Notes that the message is to be decided again.
    pub fn attempt_failed(
        &mut self,
        agent: &str,
        failure: AttemptFailure,
        call: &Call,
        since: &Checkpoint,
    ) {
        let (Attempt { span, in_flight }, elapsed) =
            (std::mem::take(&mut self.attempt), self.started.elapsed());
        span.end(Some(failure.reason));
        if let Some(mut in_flight) = in_flight {
            in_flight.failed = failure.reason != "rejected";
        }
        self.gateway.metrics.attempt_failed(&self.record.agent, agent, failure.reason);
        attempts::note(&mut self.record, agent, failure, elapsed);
        attempts::settle_labels(&self.gateway.state.local, &mut self.record, since, elapsed);
        self.reply_headers.clone_from(&since.reply_headers);
        (self.progress.ids, self.progress.agent) = (Ids::default(), None);
        note_ids(&mut self.progress.ids, &call.ids, false);
    }

    /// Takes back whatever would tie the message's ids to the agent that it was last meant for.
    pub async fn disown(&mut self) {
        let writes = self.writes.owners.take().into_iter().flat_map(|owners| owners.undone());
        let writes = Vec::from_iter(writes);
        join_all(writes.into_iter().map(|write| self.gateway.store.committer.commit_if_up(write)))
            .await;
    }

    /// The failed attempts as a policy gets them, if there are any.
    pub fn attempts(&self) -> Option<serde_json::Value> {
        Some(&self.record.attempts).filter(|it| !it.is_empty()).map(|it| attempts::for_policy(it))
    }

    pub fn was_sent_to(&self, agent: &str) -> bool {
        self.record.attempts.iter().any(|it| it.agent == agent && it.bytes_forwarded > 0)
    }

    pub fn agent_protocol(&self) -> Option<Protocol> {
        self.record.agent_protocol
    }

    /// A stream may stay open for hours, so it lets go of its request.
    pub fn stream_opened(&mut self, is_translated: bool) {
        let failure = self.sinks.failure.take().filter(|_| is_translated);
        self.sinks.failure = failure.map(|capture| capture.detached().into());
    }

    /// Notes a reply, or one event of it.
    pub fn replied(&mut self, reply: Reply, bytes: usize) {
        let progress = &mut self.progress;
        self.record.bytes.replied += bytes as u64;
        if reply.is_error || reply.state.is_some() {
            progress.latency = reply.is_settled().then(|| self.started.elapsed());
        }
        let lacked_ids = progress.reply.ids.task.is_none() || progress.reply.ids.context.is_none();
        progress.reply.absorb(reply);
        if lacked_ids {
            note_ids(&mut progress.ids, &progress.reply.ids, self.keeps_ids);
        }
        if progress.reply.is_settled()
            && let Some(mut in_flight) = self.attempt.in_flight.take()
        {
            in_flight.failed = progress.has_failed();
            progress.agent.iter_mut().for_each(|it| it.end = progress.latency.unwrap_or(it.end));
        }
    }

    pub fn failed(&mut self, failure: &ProxyError) {
        let (id, agent) = (self.id.as_str(), &self.record.agent);
        let (reason, error) = (failure.reason(), failure.to_string());
        // A consultation's failure is logged with the call that it fails.
        if failure.is_ours() && self.sinks.parent.is_none() {
            tracing::warn!(id, agent, reason, error, "call failed");
        } else {
            tracing::debug!(id, agent, reason, error, "call refused");
        }
        if let Some(capture) = self.sinks.failure.take() {
            capture.save_if_untranslatable(id, failure);
        }
        if let Some(quotas) = self.quotas.take().filter(|_| failure.is_refusal()) {
            quotas.give_back();
            if let Some(headers) = quotas.refusal.get() {
                self.set_reply_headers(Some(headers.clone().into()), true);
            }
        }
        self.take_consultations();
        self.record.error = Some(Failure { reason, message: error });
        self.replied(Reply { is_error: true, ..Reply::default() }, 0);
    }

    /// Notes that the caller is about to have all of its answer.
    pub fn answered(&mut self) {
        self.attempt.in_flight = None;
        self.progress.latency.get_or_insert_with(|| self.started.elapsed());
    }

    /// Notes how a subrequest has ended.
    pub fn concluded<T>(&mut self, answer: &Result<T, ProxyError>) {
        match answer {
            Ok(_) => self.answered(),
            Err(error) => self.failed(error),
        }
    }

    /// Makes durable what the caller is about to learn.
    pub async fn save(&mut self) {
        let writes = self.take_writes();
        if writes.iter().any(Option::is_some) {
            let committer = &self.gateway.store.committer;
            let commits = writes.into_iter().flatten().map(|write| committer.commit_if_up(write));
            Box::pin(join_all(commits)).await;
        }
    }

    /// What policies have said of a rate limit.
    pub fn limit_headers(&self) -> HeaderMap {
        self.reply_headers.as_deref().map(quota::limit_in).unwrap_or_default()
    }

    /// Tells the caller what was decided.
    pub fn add_headers(&self, reply: &mut HeaderMap) {
        self.reply_headers.iter().for_each(|it| quota::merge_headers(reply, HeaderMap::clone(it)));
        reply.insert(REQUEST_ID, self.id.header().clone());
        let ender = self.record.guards.iter().find(|guard| guard.result >= GuardResult::Answer);
        let policy = ender.map(|guard| &guard.policy).or(self.record.policy.as_ref());
        for (name, value) in [(POLICY, policy), (AGENT, self.record.member.as_ref())] {
            if let Some(value) = value {
                set(reply, name, value);
            }
        }
        let actions = Vec::from_iter(self.record.parts.iter().filter_map(|part| part.action));
        if !actions.is_empty() {
            set(reply, ACTIONS, &actions.join(","));
        }
        if let Some(assignment) = self.writes.assignment() {
            set(reply, ARM, &[&assignment.design.name, "/", assignment.arm()].concat());
        }
    }

    /// A subrequest's labels go to its message, and it has nothing else to write.
    fn take_writes(&mut self) -> [Option<Write>; 3] {
        match self.sinks.parent {
            Some(_) => Default::default(),
            None => self.writes.take(&self.gateway, &self.record, &self.progress),
        }
    }

    fn take_consultations(&mut self) {
        if let Some(consultations) = &self.sinks.consultations {
            for mut consultation in consultations.take() {
                consultation
                    .labels
                    .take()
                    .into_iter()
                    .for_each(|it| labels::add(&mut self.record, *it));
                self.record.consultations.push(consultation);
            }
            self.record.consultations.sort_by_key(|it| it.part);
        }
    }
}

impl Drop for CallLog {
    fn drop(&mut self) {
        let Progress { reply, latency, is_abandoned, .. } = &mut self.progress;
        // A stream that is one message has given its answer, though nothing in it says so.
        let is_answered =
            reply.state.is_none() && reply.ids.task.is_none() && self.record.bytes.replied > 0;
        *is_abandoned = latency.is_none() && !is_answered;
        self.answered();
        self.take_consultations();
        for write in self.take_writes().into_iter().flatten() {
            self.gateway.store.committer.defer(write);
        }
        let Self { gateway, record, progress, sinks, file_names, .. } = self;
        file_names.iter().for_each(|names| names.apply(record));
        if let (None, Some(labels)) = (&sinks.parent, &record.labels) {
            labels::observe(
                &gateway.state.local,
                &labels.labels,
                progress.latency.unwrap_or_default(),
                progress.has_failed(),
            );
        }

        report::complete(record, progress);
        report::to_metrics(&gateway.metrics, sinks.series.as_deref(), record, progress);
        if sinks.parent.is_none() {
            gateway.traffic.count(&report::traffic_sample(record, progress));
        }
        report::to_spans(&self.span, &self.attempt.span, record);
        match (&sinks.parent, sinks.shadow.take()) {
            (Some(parent), _) => parent.add(std::mem::take(record)),
            (None, Some(shadow)) => {
                shadow.log_when_decided(std::mem::take(record), gateway.clone())
            }
            (None, None)
                if record.parts.is_empty()
                    && record.guards.iter().all(|guard| guard.result == GuardResult::Pass) => {}
            (None, None) => gateway.store.decisions.append(record),
        }
    }
}

/// Records and feedback go by the ids that the caller knows, so with `keeps` the first ones stand.
fn note_ids(noted: &mut Ids, ids: &Ids, keeps: bool) {
    for (noted, id) in [(&mut noted.task, &ids.task), (&mut noted.context, &ids.context)] {
        if id.is_some() && (noted.is_none() || !keeps) {
            *noted = id.as_deref().map(store::key);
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
        converted_to: None,
    }
}
