//! Why a call to an agent came to nothing.

use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::{HeaderValue, StatusCode};

use crate::a2a::json::TranslateError;
use crate::net::client::SendError;

#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error("agent {agent} {problem}")]
    Agent { agent: String, problem: AgentProblem },
    #[error("the request cannot be translated for the agent: {0}")]
    Request(TranslateError),
    #[error("the agent's reply cannot be translated: {error}")]
    Reply { error: TranslateError, reply: Bytes },
    #[error("the task has ended, so it has no updates")]
    TaskEnded,
}

impl UpstreamError {
    /// Whether the agent has heard nothing of the call.
    pub fn is_unsent(&self) -> bool {
        matches!(
            self,
            Self::Agent { problem: AgentProblem::Unreachable(_) | AgentProblem::NoToken(_), .. }
        )
    }

    /// For an error that follows a request which did reach the agent.
    pub(super) fn after_sending(self) -> Self {
        match self {
            Self::Agent {
                agent,
                problem: AgentProblem::Unreachable(cause) | AgentProblem::NoToken(cause),
            } => Self::Agent { agent, problem: AgentProblem::BrokeOff(cause) },
            other => other,
        }
    }

    pub(super) fn in_reply(error: TranslateError, reply: &Bytes) -> Self {
        Self::Reply { error, reply: reply.clone() }
    }
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum AgentProblem {
    #[error("is unreachable: {0}")]
    Unreachable(String),
    #[error("{0}")]
    NoToken(String),
    #[error("answered HTTP {0}")]
    Unavailable(StatusCode),
    #[error("timed out after {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("broke off the connection: {0}")]
    BrokeOff(String),
    #[error("answered HTTP {status} with {content}, not with an A2A response")]
    NotA2a { status: StatusCode, content: String },
    #[error("answered HTTP {0} where it should take calls; check its `url`, or set its `endpoint`")]
    NoEndpoint(StatusCode),
    #[error("sent a reply larger than the limit of {0} (limits.reply)")]
    TooLarge(ByteSize),
    #[error("has no usable card: {0}")]
    Card(String),
    /// No other place for the card would help.
    #[error("has no usable card: it answered HTTP {0}")]
    CardUnavailable(StatusCode),
    /// With the agent's `WWW-Authenticate`.
    #[error("answered HTTP {0} when it was asked for its card with the caller's credentials")]
    CardRefused(StatusCode, Option<HeaderValue>),
    #[error(
        "offers only {0}, which modalgate does not speak; set its `protocol` if it speaks more"
    )]
    NoInterface(String),
    #[error("refused the proxy's credentials with HTTP {}; check its `token`", .0.as_u16())]
    Credentials(StatusCode),
    #[error("sent a reply in which {0}")]
    Malformed(TranslateError),
    /// Its `words` may quote the message, so the caller gets them and the records do not.
    #[error("{how}")]
    Unanswered { how: String, words: String },
}

impl From<SendError> for AgentProblem {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Unreachable(cause) => Self::Unreachable(cause),
            SendError::BrokeOff(cause) => Self::BrokeOff(cause),
        }
    }
}

pub(super) fn is_about_credentials(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// What a status shows to be wrong with the agent itself, whatever it was asked. Without `is_a2a` it came with
/// another kind of body.
pub(super) fn sickness_in(status: StatusCode, is_a2a: bool) -> Option<AgentProblem> {
    match status.as_u16() {
        502..=504 => Some(AgentProblem::Unavailable(status)),
        _ if is_a2a => None,
        404 | 405 => Some(AgentProblem::NoEndpoint(status)),
        400..500 => None,
        _ => Some(AgentProblem::NotA2a { status, content: "another kind of reply".into() }),
    }
}
