//! What the decision log says of one message.

use serde::Serialize;

use crate::a2a::protocol::Protocol;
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
    pub parts: Vec<PartDecision>,
    pub context_id: Option<String>,
    pub task_id: Option<String>,
    pub state: Option<&'static str>,
    pub error: Option<Failure>,
    pub latency_ms: f64,
    pub transcoding_ms: f64,
    pub bytes: ByteCounts,
    pub shadow: Option<Shadow>,
    /// What was decided for each specialist that was consulted, by part.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub consultations: Vec<DecisionRecord>,
    /// In a consultation, the part of the outer message that it was about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<usize>,
    /// Kept apart from the rest, since under capture it does hold content.
    #[serde(skip)]
    pub recording: Option<Recording>,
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

    /// To the agent and to specialists.
    pub fn bytes_forwarded(&self) -> u64 {
        self.consultations.iter().chain([self]).map(|it| it.bytes.forwarded).sum()
    }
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
