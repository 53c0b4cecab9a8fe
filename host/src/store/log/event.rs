//! What the decision log says of one message.
//!
//! The store holds these by their fields' names, so a field that is added needs a default.

use std::collections::BTreeMap;
use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::block::Record;
use super::index::{Field, Key};
use crate::a2a::media::Modality;
use crate::a2a::protocol::Protocol;
use crate::a2a::task_state::TaskState;
use crate::config::{Stage, unpinned};
use crate::policy::{ActionKind, Recording};
use crate::store::values::RequestUuid;

/// All that is logged of one message.
#[derive(Default, Serialize, Deserialize)]
pub struct Event {
    pub decision: DecisionRecord,
    pub recordings: Recordings,
}

/// What a message's policies were told, for replay.
#[derive(Default, Serialize, Deserialize)]
pub struct Recordings {
    pub routing: Option<Recording>,
    /// Each with its guard's `NAME@DIGEST`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<(String, Recording)>,
    /// Whether the table `captures` has them with their content, until that expires.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_captured: bool,
}

/// Describes a message and what became of it. It holds no content, URLs or credentials,
/// unless a policy puts them in its reason.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DecisionRecord {
    /// The agent or the group that was called.
    pub agent: CompactString,
    /// The agent that a group gave the message to.
    pub member: Option<CompactString>,
    pub caller: Option<CompactString>,
    /// By its name in 1.0.
    pub method: CompactString,
    pub caller_protocol: Option<Protocol>,
    pub agent_protocol: Option<Protocol>,
    pub experiment: Option<CompactString>,
    pub arm: Option<CompactString>,
    /// Given only if the arm was drawn for the message, and so is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<CompactString>,
    pub priority: Option<f64>,
    /// The one that decided, as `NAME@DIGEST`.
    pub policy: Option<String>,
    /// How the first policy failed, when this is the fallback's decision.
    pub fell_back: Option<String>,
    /// The reason that the routing policy gave for its plan.
    pub reason: Option<String>,
    /// The label in that plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The chance with which the policy says that it chose that plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
    /// Whether a plan answered in the agent's place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub answered: bool,
    pub parts: SmallVec<[PartDecision; 1]>,
    pub state: Option<TaskState>,
    pub error: Option<Failure>,
    pub shadow: Option<Shadow>,
    /// The `request` guards, and then those of the last attempt, in the order in which they first ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<GuardRecord>,
    /// Those that failed before the last one, which the rest of the record is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<AttemptRecord>,
    /// What was decided for each specialist that was consulted, by part.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub consultations: Vec<DecisionRecord>,
    /// In a consultation, the part of the outer message that it was about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<usize>,
    /// In a judge's decision, the request whose answer it rated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judged: Option<RequestUuid>,
    /// Those that its policies have recorded, or that it has given as a judge.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
    /// Over all attempts, consultations and transcoders. None where nothing has a price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    pub bytes: ByteCounts,
    pub transcoding_ms: f64,
    pub latency_ms: f64,
    /// The routing policy's time, with its waits for services, over all attempts. Store format 1 lacked it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_ms: Option<f64>,
    /// The last attempt's time, unless no agent was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_ms: Option<f64>,
    /// Milliseconds since 1970.
    pub at_ms: i64,
    pub request_id: RequestUuid,
    pub context_id: Option<String>,
    pub task_id: Option<String>,
    pub message_id: Option<CompactString>,
    /// Outside an experiment, the one that the caller named.
    pub unit: Option<String>,
}

impl DecisionRecord {
    /// Each part's modality and action. For one that went to a specialist, it is how it got there.
    pub fn profile(&self) -> impl Iterator<Item = (Modality, ActionKind)> {
        profile(&self.parts, &self.consultations)
    }

    /// To agents and to specialists, in all attempts.
    pub fn bytes_forwarded(&self) -> u64 {
        let earlier = self.attempts.iter().map(|it| it.bytes_forwarded).sum::<u64>();
        let consultations = self.attempts.iter().flat_map(|it| &it.consultations);
        let consultations = consultations.chain(&self.consultations);
        self.bytes.forwarded + earlier + consultations.map(Self::bytes_forwarded).sum::<u64>()
    }

    /// Those of others' choosing. The request's own is its [`RequestUuid`].
    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        let ids = [&self.task_id, &self.context_id, &self.unit].map(Option::as_deref);
        ids.into_iter().chain([self.message_id.as_deref()]).flatten()
    }
}

pub fn profile<'a>(
    parts: &'a [PartDecision],
    consultations: &'a [DecisionRecord],
) -> impl Iterator<Item = (Modality, ActionKind)> + Clone {
    parts.iter().enumerate().filter_map(|(index, part)| {
        let is_transcoded = part.action == Some(ActionKind::Transcode);
        let consultation = consultations.iter().find(|it| is_transcoded && it.part == Some(index));
        let inner =
            consultation.and_then(|it| it.parts.iter().find(|it| it.modality != Modality::Text));
        Some((part.modality, inner.unwrap_or(part).action?))
    })
}

impl Recordings {
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Recording> {
        self.routing.iter_mut().chain(self.guards.iter_mut().map(|(_, it)| it))
    }

    /// Leaves the recordings without content, and gives them as they were, if they had any.
    pub fn take_capture(&mut self) -> Option<Vec<u8>> {
        let has_content = self.iter_mut().any(|it| it.captured_bytes() > 0);
        self.is_captured = has_content;
        let capture = self.is_captured.then(|| rmp_serde::to_vec_named(self));
        if self.is_captured {
            self.iter_mut().for_each(Recording::drop_content);
        }
        capture.map(|it| it.expect("a recording is plain data"))
    }
}

/// The values of [`Field::Error`] for any error and for none, and of [`Field::Recording`] for a routing policy's and any guard's.
pub(super) const ANY: &str = "*";
pub(super) const NONE: &str = "";

impl Record for Event {
    const LOG: &str = "decisions";
    const BLOCK_BYTES: usize = 64 << 10;

    fn at_ms(&self) -> i64 {
        self.decision.request_id.at_ms()
    }

    fn experiment(&self) -> &str {
        self.decision.experiment.as_deref().unwrap_or_default()
    }

    fn keys(&self, keys: &mut Vec<Key>) {
        let Self { decision, recordings } = self;
        keys.push(Key::of(Field::Id, decision.request_id.text()));
        keys.extend(decision.ids().map(|id| Key::of(Field::Id, id)));
        let (policy, error) = (decision.policy.as_deref(), decision.error.as_ref());
        let filters = [
            (Field::Agent, Some(&*decision.agent)),
            (Field::Caller, decision.caller.as_deref()),
            (Field::Policy, policy),
            (Field::Policy, policy.map(|it| unpinned(it).0)),
            (Field::Experiment, decision.experiment.as_deref()),
            (Field::Arm, decision.arm.as_deref()),
            (Field::Error, Some(error.map_or(NONE, |_| ANY))),
            (Field::Error, error.map(|it| &*it.reason)),
            (Field::Recording, recordings.routing.as_ref().map(|_| NONE)),
        ];
        keys.extend(filters.into_iter().filter_map(|(field, it)| Some(Key::of(field, it?))));
        for (guard, recording) in &recordings.guards {
            let names = [ANY, unpinned(guard).0];
            keys.extend(names.map(|name| Key::of(Field::Recording, name)));
            keys.push(Key::of(Field::Recording, [recording.stage as u8]));
        }
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<(), rmp_serde::encode::Error> {
        rmp_serde::encode::write_named(out, self)
    }

    fn tally(&self) -> Option<(String, RequestUuid)> {
        let DecisionRecord { agent, policy, shadow, request_id, .. } = &self.decision;
        let Shadow { policy: shadow, difference } = shadow.as_ref()?;
        let name = serde_json::to_string(&(agent, policy.as_ref()?, shadow, difference));
        Some((name.expect("it is text"), *request_id))
    }
}

/// To the microsecond, as a record has its times.
pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AttemptRecord {
    pub agent: CompactString,
    /// An error's reason, or the task's state.
    pub reason: CompactString,
    pub message: String,
    /// The one that decided, as `NAME@DIGEST`, and its reason.
    pub policy: Option<String>,
    pub policy_reason: Option<String>,
    pub actions: Vec<ActionKind>,
    pub bytes_forwarded: u64,
    /// From the start of the call to the end of this attempt.
    pub ended_ms: f64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<GuardRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consultations: Vec<DecisionRecord>,
}

/// The sizes of the bodies from the caller, to the agent and from the agent.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ByteCounts {
    pub received: u64,
    pub forwarded: u64,
    pub replied: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PartDecision {
    pub modality: Modality,
    pub media_type: CompactString,
    pub filename: Option<String>,
    /// None when the policy refused the message or failed.
    pub action: Option<ActionKind>,
    pub transcoder: Option<String>,
    /// The media type in which a native part went, if not its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub converted_to: Option<String>,
    pub size: Option<usize>,
}

/// What one guard did at one stage. A reply may take many decisions, of which the gravest stands here.
#[derive(Debug, Serialize, Deserialize)]
pub struct GuardRecord {
    /// `NAME@DIGEST`.
    pub policy: String,
    /// Its entry in the configuration, such as `agents.desk.guards[0]`.
    pub place: CompactString,
    pub stage: Stage,
    pub result: GuardResult,
    pub reason: String,
    pub actions: SmallVec<[ActionKind; 16]>,
    pub decisions: u64,
    /// For all those decisions, without transcoding.
    #[serde(default)]
    pub ms: f64,
    /// If not, `result` is only what the guard would have done.
    #[serde(rename = "enforced", default = "is_enforced", skip_serializing_if = "Clone::clone")]
    pub is_enforced: bool,
}

fn is_enforced() -> bool {
    true
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GuardResult {
    Pass,
    Change,
    Answer,
    Reject,
    Failure,
}

impl GuardResult {
    pub fn name(self) -> &'static str {
        ["pass", "change", "answer", "reject", "failure"][self as usize]
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub reason: CompactString,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shadow {
    pub policy: String,
    /// Empty when it agreed, and none when it was skipped under load.
    pub difference: Option<String>,
}
