//! Everything that can end a request early, and the one place where it becomes a response.

use std::time::Duration;

use bytesize::ByteSize;
use http::StatusCode;
use http::header::{ALLOW, HeaderValue};

use super::Response;
use crate::a2a::error::{self as code, Invalid, RpcId};
use crate::policy::{Failure, Refusal, RefusalKind};
use crate::transcode;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("there is no agent named {0:?}")]
    UnknownAgent(String),
    #[error("nothing is served at this path; an agent is at /agents/NAME")]
    UnknownPath,
    #[error("this path takes {0} requests")]
    WrongVerb(&'static str),
    #[error("{0}")]
    NotPlainJson(&'static str),
    #[error("the request is larger than the limit of {0} (limits.body)")]
    TooLarge(ByteSize),
    #[error("the request's body stalled or broke off")]
    Incomplete,
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("A2A version {0:?} is not supported; send A2A-Version: 1.0")]
    Version(String),
    #[error("policy {policy} failed: {failure}")]
    Policy { policy: String, failure: Failure },
    #[error("policy {policy} refused the message: {}", refusal.message)]
    Refused { policy: String, refusal: Refusal },
    #[error("{part} was not transcoded by {transcoder}: {error}")]
    Transcode { part: String, transcoder: String, error: transcode::Error },
    #[error("agent {agent} {problem}")]
    Agent { agent: String, problem: AgentProblem },
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum AgentProblem {
    #[error("is unreachable: {0}")]
    Unreachable(String),
    #[error("timed out after {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("broke off the connection: {0}")]
    BrokeOff(String),
    #[error("answered HTTP {status} with {content}, not with a JSON-RPC response")]
    NotJsonRpc { status: StatusCode, content: String },
    #[error("sent a reply larger than the limit of {0} (limits.reply)")]
    TooLarge(ByteSize),
    #[error("has no usable card: {0}")]
    Card(String),
}

impl Fault {
    /// The HTTP status, the JSON-RPC code, and a reason for programs.
    ///
    /// A call that was understood gets HTTP 200, as A2A has it: the SDKs hide the body of any other
    /// status from their users, and load balancers resend on 502 and 504.
    fn class(&self) -> (u16, i32, &'static str) {
        use transcode::Error as Transcode;
        match self {
            Self::UnknownAgent(_) => (404, code::INVALID_REQUEST, "UNKNOWN_AGENT"),
            Self::UnknownPath => (404, code::INVALID_REQUEST, "UNKNOWN_PATH"),
            Self::WrongVerb(_) => (405, code::INVALID_REQUEST, "INVALID_REQUEST"),
            Self::NotPlainJson(_) => (415, code::INVALID_REQUEST, "INVALID_REQUEST"),
            Self::TooLarge(_) => (413, code::INVALID_REQUEST, "REQUEST_TOO_LARGE"),
            Self::Incomplete => (408, code::INVALID_REQUEST, "INVALID_REQUEST"),
            Self::Invalid(invalid) => (200, invalid.code(), "INVALID_REQUEST"),
            Self::Version(_) => (200, code::VERSION_NOT_SUPPORTED, "VERSION_NOT_SUPPORTED"),
            Self::Policy { .. } => (200, code::INTERNAL_ERROR, "POLICY_FAILED"),
            Self::Refused { refusal, .. } => match refusal.kind {
                RefusalKind::Content => (200, code::CONTENT_TYPE_NOT_SUPPORTED, "POLICY_REFUSED"),
                RefusalKind::Forbidden => (403, code::INVALID_REQUEST, "POLICY_REFUSED"),
                RefusalKind::Overloaded => (429, code::INTERNAL_ERROR, "POLICY_REFUSED"),
            },
            Self::Transcode { error, .. } => match error {
                Transcode::Unreadable(_) | Transcode::OverLimit(_) => {
                    (200, code::CONTENT_TYPE_NOT_SUPPORTED, "PART_UNREADABLE")
                }
                Transcode::Fetch(_) => (200, code::INVALID_PARAMS, "PART_NOT_FETCHED"),
                Transcode::Failed(_) => (200, code::INTERNAL_ERROR, "TRANSCODER_FAILED"),
                Transcode::Busy => (503, code::INTERNAL_ERROR, "TRANSCODER_BUSY"),
            },
            Self::Agent { problem, .. } => match problem {
                AgentProblem::Unreachable(_) | AgentProblem::BrokeOff(_) => {
                    (200, code::INTERNAL_ERROR, "AGENT_UNREACHABLE")
                }
                AgentProblem::Timeout(_) => (200, code::INTERNAL_ERROR, "AGENT_TIMEOUT"),
                // Callers and their retry logic act on these statuses, so they are passed on.
                AgentProblem::NotJsonRpc { status, .. }
                    if matches!(status.as_u16(), 413 | 429 | 503) =>
                {
                    (status.as_u16(), code::INVALID_AGENT_RESPONSE, "INVALID_AGENT_RESPONSE")
                }
                _ => (200, code::INVALID_AGENT_RESPONSE, "INVALID_AGENT_RESPONSE"),
            },
        }
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.class().0).expect("the statuses above are valid")
    }

    pub fn reason(&self) -> &'static str {
        self.class().2
    }

    /// Whether the operator, and not the caller, has something to mend.
    pub fn is_ours(&self) -> bool {
        matches!(self.class().1, code::INTERNAL_ERROR | code::INVALID_AGENT_RESPONSE)
    }

    pub fn json_rpc(&self, id: &RpcId) -> String {
        let (_, code, reason) = self.class();
        id.error(code, reason, &self.to_string())
    }

    pub fn response(&self, id: &RpcId) -> Response {
        let mut response = super::body::json(self.status(), self.json_rpc(id));
        if let Self::WrongVerb(allowed) = self {
            response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
        }
        response
    }
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(error: impl std::error::Error + Send + Sync + 'static) -> String {
    anyhow::Error::from(error).root_cause().to_string()
}
