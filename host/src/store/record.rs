//! What the decision log says of one message.

use std::time::Duration;

use serde::Serialize;

use super::labels::Labels;
use crate::a2a::protocol::Protocol;
use crate::config::Stage;
use crate::policy::Recording;

/// Describes a message and what became of it. It holds no content, URLs or credentials,
/// unless a policy puts them in its reason.
#[derive(Debug, Default, Serialize)]
pub struct DecisionRecord {
    pub request_id: String,
    /// Milliseconds since 1970.
    pub at_ms: i64,
    /// The agent or the group that was called.
    pub agent: String,
    /// The agent that a group gave the message to.
    pub member: Option<String>,
    pub caller: Option<String>,
    /// By its name in 1.0.
    pub method: &'static str,
    pub caller_protocol: Option<Protocol>,
    pub agent_protocol: Option<Protocol>,
    pub experiment: Option<String>,
    pub arm: Option<String>,
    pub priority: Option<f64>,
    /// The one that decided, as `NAME@DIGEST`.
    pub policy: Option<String>,
    /// How the first policy failed, when this is the fallback's decision.
    pub fell_back: Option<String>,
    pub reason: Option<String>,
    /// The routing policy's plan's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Whether a plan answered in the agent's place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub answered: bool,
    pub parts: Vec<PartDecision>,
    pub context_id: Option<String>,
    pub task_id: Option<String>,
    pub message_id: Option<String>,
    /// Outside an experiment, the one that the caller named.
    pub unit: Option<String>,
    pub state: Option<&'static str>,
    pub error: Option<Failure>,
    pub latency_ms: f64,
    /// The routing policy's, with its waits for services, over all attempts.
    pub policy_ms: f64,
    /// The last attempt's, unless no agent was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_ms: Option<f64>,
    /// It packs best just before `bytes`, as in the dictionary.
    pub transcoding_ms: f64,
    pub bytes: ByteCounts,
    pub shadow: Option<Shadow>,
    /// In the order in which they first ran.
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
    /// Kept apart from the rest, since under capture it does hold content.
    #[serde(skip)]
    pub recording: Option<Recording>,
    /// The same for guards, each with its `NAME@DIGEST`.
    #[serde(skip)]
    pub guard_recordings: Vec<(String, Recording)>,
    /// Those of all its plans, which have a table of their own.
    #[serde(skip)]
    pub labels: Option<Box<Labels>>,
}

impl DecisionRecord {
    /// Each part's modality and action. For one that went to a specialist, it is how it got there.
    pub fn profile(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.parts.iter().enumerate().filter_map(|(index, part)| {
            let consultation = self
                .consultations
                .iter()
                .find(|it| it.part == Some(index) && part.action == Some("transcode"));
            let inner =
                consultation.and_then(|it| it.parts.iter().find(|it| it.modality != "text"));
            Some((part.modality, inner.unwrap_or(part).action?))
        })
    }

    pub fn recordings(&mut self) -> impl Iterator<Item = &mut Recording> {
        self.recording.iter_mut().chain(self.guard_recordings.iter_mut().map(|(_, it)| it))
    }

    /// To agents and to specialists.
    pub fn bytes_forwarded(&self) -> u64 {
        let last = self.consultations.iter().chain([self]).map(|it| it.bytes.forwarded);
        last.chain(self.attempts.iter().map(|it| it.bytes_forwarded)).sum()
    }
}

/// To the microsecond, as a record has its times.
pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

#[derive(Debug, Serialize)]
pub struct AttemptRecord {
    pub agent: String,
    /// An error's reason, or the task's state.
    pub reason: &'static str,
    pub message: String,
    /// What the agent said, which a policy gets and the log does not, since it may quote the message.
    #[serde(skip)]
    pub words: String,
    /// The one that decided, as `NAME@DIGEST`, and its reason.
    pub policy: Option<String>,
    pub policy_reason: Option<String>,
    pub actions: Vec<&'static str>,
    pub bytes_forwarded: u64,
    /// From the start of the call to the end of this attempt.
    pub ended_ms: f64,
}

/// The sizes of the bodies from the caller, to the agent and from the agent.
#[derive(Debug, Default, Serialize)]
pub struct ByteCounts {
    pub received: u64,
    pub forwarded: u64,
    pub replied: u64,
}

#[derive(Debug, Serialize)]
pub struct PartDecision {
    pub modality: &'static str,
    pub media_type: String,
    pub filename: Option<String>,
    pub size: Option<usize>,
    /// None when the policy refused the message or failed.
    pub action: Option<&'static str>,
    pub transcoder: Option<String>,
    /// The media type in which a native part went, if not its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub converted_to: Option<String>,
}

/// What one guard did at one stage. A reply may take many decisions, of which the gravest stands here.
#[derive(Debug, Serialize)]
pub struct GuardRecord {
    /// `NAME@DIGEST`.
    pub policy: String,
    /// Its entry in the configuration, such as `agents.desk.guards[0]`.
    pub place: String,
    pub stage: Stage,
    pub result: GuardResult,
    pub reason: String,
    pub actions: Vec<&'static str>,
    pub decisions: u64,
    /// For all those decisions, without transcoding.
    pub ms: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize)]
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

#[derive(Debug, Serialize)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Shadow {
    pub policy: String,
    /// Empty when it agreed, and none when it was skipped under load.
    pub difference: Option<String>,
}
