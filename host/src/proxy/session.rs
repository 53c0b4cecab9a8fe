//! The live state of one call. The phases change it, and it is only read once the call has ended.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use compact_str::CompactString;
use http::HeaderValue;
use smallvec::SmallVec;

use super::assignment::Assignment;
use super::bill::{Bill, Meter};
use super::consultation::Queue;
use super::context::RequestContext;
use super::effects::{Collector, Effects, Label};
use super::error::ProxyError;
use super::failure_capture::FailureCapture;
use super::file_names::FileNames;
use super::judgement::Judgement;
use super::ownership::OwnershipWrite;
use super::quota::{self, Quotas};
use super::request_id::RequestId;
use super::shadow::ShadowRun;
use crate::a2a::error::excerpt;
use crate::a2a::ids::Ids;
use crate::a2a::message::Message;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::reply::Reply;
use crate::a2a::task_state::TaskState;
use crate::a2a::usage::Usage;
use crate::gateway::{Gateway, Route};
use crate::policy::{ActionKind, Caller};
use crate::store::{self, PartDecision, Recordings};
use crate::telemetry::{RouteSeries, Span};
use crate::upstream::{InFlight, Prepared, UpstreamRequest};

const MAX_METRICS: usize = 64;

/// It holds neither the request nor the configuration, since a stream's may last for hours.
pub struct Session {
    pub gateway: Arc<Gateway>,
    pub id: RequestId,
    pub span: Span,
    pub role: Role,
    pub started: Instant,
    pub call: CallSummary,
    /// The message's, as `request` guards have left them, with the actions of the latest plan.
    pub parts: SmallVec<[PartDecision; 1]>,
    pub assignment: Option<Assignment>,
    /// What `request` guards have left. It outlasts every attempt.
    pub on_request: Effects,
    pub attempt: Attempt,
    pub failed_attempts: Vec<FailedAttempt>,
    /// What the agent has said of its task so far, and in how many bytes.
    pub reply: Reply,
    pub replied_bytes: u64,
    /// The reason and the message of the proxy's error.
    pub error: Option<(&'static str, String)>,
    pub times: Times,
    pub recordings: Recordings,
    pub shadow: Option<Box<ShadowRun>>,
    /// None unless a guard may mask them.
    pub file_names: Option<Box<FileNames>>,
    /// The scopes of the policies that have kept a secret about the message, until they are told its conversation.
    pub keepers: Vec<Arc<str>>,
    pub failure_capture: Option<Box<FailureCapture>>,
    /// Until the message is sent, and has so spent them for good.
    pub quotas: Option<Arc<Quotas>>,
    /// Where consultations are asked for, and where they end up. None where there is no specialist.
    pub consultations: Option<(Queue, Collector)>,
    /// None where nothing has a price.
    pub bill: Option<Arc<Bill>>,
    /// The values that its policies have recorded.
    pub metrics: BTreeMap<String, f64>,
    /// None unless its answer is to go before a judge.
    pub judgement: Option<Box<Judgement>>,
    pub saved: Saved,
}

/// Whose call it is.
pub enum Role {
    Caller,
    /// About this part of its parent's message.
    Consultation {
        part: usize,
        parent: Collector,
    },
    /// An evaluation's, a dry run's or a judge's, whose decision goes to whoever sent it.
    Operator,
}

/// What was asked. The route's name is empty if the call was refused before that was known.
#[derive(Default)]
pub struct CallSummary {
    pub route: CompactString,
    pub series: Option<Arc<RouteSeries>>,
    pub method: Option<Method>,
    pub protocol: Option<Protocol>,
    pub caller: Option<Arc<Caller>>,
    pub bytes: u64,
    pub ids: Ids,
    /// Whether the caller goes on using its own ids, whatever the agent calls them.
    pub keeps_ids: bool,
    /// These two are as the store keeps them.
    pub message_id: Option<CompactString>,
    pub named_unit: Option<String>,
    pub priority: Option<f64>,
    /// Whether its route is in an experiment, for which later news of a task matters too.
    pub is_in_experiment: bool,
}

/// One decision of the routing policy, and the call to the agent that follows from it.
#[derive(Default)]
pub struct Attempt {
    /// The one that decided, as `NAME@DIGEST` and as a header.
    pub policy: Option<(String, HeaderValue)>,
    /// How the first policy failed, if that one is its fallback.
    pub fell_back: Option<String>,
    /// The reason, the label and the probability in its plan.
    pub reason: Option<String>,
    pub label: Option<String>,
    pub probability: Option<f64>,
    pub effects: Effects,
    /// Whether a plan answers in the agent's place.
    pub is_answered: bool,
    /// The agent that a group gave the call to.
    pub member: Option<CompactString>,
    pub protocol: Option<Protocol>,
    pub span: Span,
    /// As the agent got them.
    pub ids: Ids,
    pub sent_bytes: u64,
    /// The agent's price for what it gets, until that is on the bill.
    pub price: f64,
    pub meter: Option<Box<Meter>>,
    /// How far into the call the agent was called, and how far it had answered.
    pub began: Option<Duration>,
    pub ended: Option<Duration>,
    /// Held while the agent works on a message.
    pub in_flight: Option<InFlight>,
    pub owners: Option<Box<OwnershipWrite>>,
}

/// An attempt after which the message was decided again.
pub struct FailedAttempt {
    pub attempt: Attempt,
    pub agent: CompactString,
    pub actions: Vec<ActionKind>,
    pub failure: AttemptFailure,
}

pub struct AttemptFailure {
    /// An error's reason, or the task's state.
    pub reason: &'static str,
    pub message: String,
    /// What the agent itself said. A policy gets it and the log does not, since it may quote the message.
    pub words: String,
}

#[derive(Default)]
pub struct Times {
    /// How long the caller waited for its answer, once it has it or has left.
    pub latency: Option<Duration>,
    pub transcoding: Duration,
    /// The routing policy's time, without its waits for transcripts.
    pub policy: Duration,
    /// Whether the caller left before its answer.
    pub is_abandoned: bool,
}

/// What the store has last been told of the call.
#[derive(Default)]
pub struct Saved {
    pub progress: Option<Progress>,
    /// How often it has been told.
    pub revision: u32,
    /// How many labels it has, and under which ids.
    pub labels: Option<Box<(usize, Ids)>>,
    /// Whether it has been told all.
    pub is_complete: bool,
}

/// As much of a reply as matters to an experiment.
#[derive(Clone, Copy, PartialEq)]
pub struct Progress {
    pub is_error: bool,
    pub has_ids: [bool; 2],
    pub settled_state: Option<TaskState>,
    pub latency: Option<Duration>,
    pub cost: Option<f64>,
}

impl Session {
    pub fn new(gateway: Arc<Gateway>, id: RequestId, span: Span, role: Role) -> Box<Self> {
        Box::new(Self {
            gateway,
            id,
            span,
            role,
            started: Instant::now(),
            call: CallSummary::default(),
            parts: SmallVec::new(),
            assignment: None,
            on_request: Effects::default(),
            attempt: Attempt::default(),
            failed_attempts: Vec::new(),
            reply: Reply::default(),
            replied_bytes: 0,
            error: None,
            times: Times::default(),
            recordings: Recordings::default(),
            shadow: None,
            file_names: None,
            keepers: Vec::new(),
            failure_capture: None,
            quotas: None,
            consultations: None,
            bill: None,
            metrics: BTreeMap::new(),
            judgement: None,
            saved: Saved::default(),
        })
    }

    /// Names the route, which a consultation has even if its message is never made.
    pub fn address(&mut self, route: &Route) {
        self.call.route = route.name.as_str().into();
        self.call.series = Some(route.series.clone());
        self.call.method = Some(Method::Send);
    }

    pub fn set_parts(&mut self, message: &Message) {
        let described = message.parts.iter().map(|part| PartDecision {
            modality: part.modality,
            media_type: part.media_type.as_str().into(),
            filename: part.filename.as_ref().map(|name| excerpt(name, 200)),
            size: part.size(),
            action: None,
            transcoder: None,
            converted_to: None,
        });
        self.parts = described.collect();
    }

    /// The task as the caller knows it and the store keeps it.
    pub fn task_id(&self) -> Option<Cow<'_, str>> {
        self.known_id(|ids| &ids.task)
    }

    pub fn context_id(&self) -> Option<Cow<'_, str>> {
        self.known_id(|ids| &ids.context)
    }

    fn known_id(&self, id: impl Fn(&Ids) -> &Option<String>) -> Option<Cow<'_, str>> {
        let mut known =
            [&self.call.ids, &self.attempt.ids, &self.reply.ids].into_iter().flat_map(id);
        let known = if self.call.keeps_ids { known.next() } else { known.next_back() };
        Some(store::into_key(known?.into()))
    }

    /// Moves out what [`Self::task_id`] and [`Self::context_id`] give.
    pub fn take_ids(&mut self) -> Ids {
        let mut known =
            [&mut self.call.ids, &mut self.attempt.ids, &mut self.reply.ids].map(std::mem::take);
        if !self.call.keeps_ids {
            known.reverse();
        }
        let [first, second, third] = known;
        let Ids { task, context } = first.or(&second).or(&third);
        let key = |id: String| store::into_key(id.into()).into_owned();
        Ids { task: task.map(key), context: context.map(key) }
    }

    /// The labels under which the message's outcome is counted.
    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        let (first, later) = (&self.on_request.labels, &self.attempt.effects.labels);
        first.iter().chain(later.iter().filter(|it| !first.contains(it)))
    }

    pub fn gather_consultations(&mut self) {
        if let Some((_, ended)) = &self.consultations {
            self.attempt.effects.gather(ended);
        }
    }

    /// Starts an attempt, and gives the one before.
    pub fn next_attempt(&mut self) -> Attempt {
        self.gather_consultations();
        self.charge(None);
        let ended = std::mem::take(&mut self.attempt);
        self.attempt.effects.reply_headers.clone_from(&self.on_request.reply_headers);
        ended
    }

    /// Notes that a message is about to go, under these ids.
    pub fn on_sending(&mut self, request: &UpstreamRequest, body: &Prepared, ids: Ids) {
        self.attempt.in_flight = Some(request.agent.stats.open());
        self.attempt.sent_bytes += body.length();
        self.attempt.ids = ids;
        self.quotas = None;
    }

    /// Bills the attempt's price if the message was sent, and takes in the `usage` that the agent reports.
    pub fn charge(&mut self, usage: Option<&Usage>) {
        let (Some(bill), attempt) = (&self.bill, &mut self.attempt) else { return };
        if attempt.sent_bytes > 0 {
            bill.add(std::mem::take(&mut attempt.price));
        }
        if let Some((meter, usage)) = attempt.meter.as_mut().zip(usage) {
            let cost = meter.usage.absorb(usage);
            meter.is_saved = false;
            bill.add(if meter.is_alone { cost } else { 0.0 });
        }
    }

    /// A reply may take any number of decisions.
    pub fn record_metric(&mut self, name: String, value: f64) {
        match self.metrics.len() < MAX_METRICS || self.metrics.contains_key(&name) {
            true => _ = self.metrics.insert(name, value),
            false => self.gateway.metrics.lost_values(1),
        }
    }

    pub fn cost(&self) -> Option<f64> {
        self.bill.as_ref().map(|it| it.total())
    }

    /// Takes in a reply, or one event of it.
    pub fn on_reply(&mut self, reply: Reply, bytes: usize) {
        self.charge(reply.usage.as_deref());
        self.replied_bytes += bytes as u64;
        if reply.is_error || reply.state.is_some() {
            self.times.latency = reply.is_settled().then(|| self.started.elapsed());
        }
        self.reply.absorb(reply);
        if self.reply.is_settled()
            && let Some(mut in_flight) = self.attempt.in_flight.take()
        {
            in_flight.failed = self.reply.has_failed();
            self.attempt.ended = self.attempt.ended.or(self.times.latency);
        }
    }

    pub fn fail(&mut self, failure: &ProxyError) {
        let (id, agent) = (self.id.as_str(), &*self.call.route);
        let (reason, error) = (failure.reason(), failure.to_string());
        // A consultation's failure is logged with the call that it fails.
        if failure.is_ours() && matches!(self.role, Role::Caller) {
            tracing::warn!(id, agent, reason, error, "call failed");
        } else {
            tracing::debug!(id, agent, reason, error, "call refused");
        }
        if let Some(capture) = self.failure_capture.take() {
            capture.save_if_untranslatable(id, failure);
        }
        if let Some(quotas) = self.quotas.take().filter(|_| failure.is_refusal()) {
            quotas.give_back();
            if let Some(headers) = quotas.refusal.get() {
                self.attempt.effects.add_reply_headers(Some(headers.clone().into()), true);
            }
        }
        self.error = Some((reason, error));
        self.on_reply(Reply { is_error: true, ..Reply::default() }, 0);
    }

    /// Notes that the caller is about to have all of its answer.
    pub fn complete(&mut self) {
        self.charge(None);
        self.attempt.in_flight = None;
        self.times.latency.get_or_insert_with(|| self.started.elapsed());
    }

    /// Notes how a message of the proxy's own has ended.
    pub fn conclude<T>(&mut self, answer: &Result<T, ProxyError>) {
        match answer {
            Ok(_) => self.complete(),
            Err(error) => self.fail(error),
        }
    }

    /// A limit that refuses a consultation refuses the `outer` message too, whose caller gets its headers.
    pub fn conclude_consultation(
        &mut self,
        answer: &Result<String, ProxyError>,
        outer: &RequestContext,
    ) {
        self.conclude(answer);
        if let Some(quotas) = &outer.quotas
            && answer.as_ref().is_err_and(ProxyError::is_refusal)
        {
            let headers = self.attempt.effects.reply_headers.as_deref();
            quotas.refusal.get_or_init(|| headers.map(quota::limit_in).unwrap_or_default());
        }
    }
}
