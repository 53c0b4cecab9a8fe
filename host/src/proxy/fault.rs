//! Everything that can end a request early, and the one place where it becomes a response.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::StatusCode;
use http::header::{ALLOW, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};

use super::{Response, response};
use crate::a2a::envelope::Envelope;
use crate::a2a::error::{self as code, Invalid, RpcError};
use crate::a2a::json::Loss;
use crate::a2a::protocol::Protocol;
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
    #[error("the proxy holds its limit of {0} in bodies (limits.buffered); try again later")]
    NoRoom(ByteSize),
    #[error("the proxy has its limit of {0} connections (limits.connections); try again later")]
    Crowded(usize),
    #[error("the request's body came too slowly, or broke off")]
    Incomplete,
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("A2A version {0:?} is not supported for this method; send A2A-Version: 1.0")]
    Version(String),
    #[error("{protocol} is switched off here; use {served}")]
    SwitchedOff { protocol: Protocol, served: String },
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("the request cannot be translated for the agent: {0}")]
    Untranslatable(Loss),
    #[error("the agent's reply cannot be translated: {loss}")]
    ReplyLost { loss: Loss, reply: Bytes },
    #[error("send a token as Authorization: Bearer TOKEN")]
    NoToken,
    #[error("the token is refused: {0}")]
    BadToken(&'static str),
    #[error("tokens cannot be verified while the issuer's keys are unavailable")]
    NoKeys,
    #[error("this caller may not call {0}")]
    NotAllowed(String),
    /// The same for what does not exist and for what is another caller's.
    #[error("{0} not found")]
    NotFound(&'static str),
    #[error(
        "the store is unavailable, so the task or context cannot be looked up; try again later"
    )]
    Unverifiable,
    #[error("policy {policy} failed: {failure}")]
    Policy { policy: String, failure: Failure },
    #[error("policy {policy} refused the message: {}", refusal.message)]
    Refused { policy: String, refusal: Refusal },
    #[error("{part} was not transcoded by {transcoder}: {error}")]
    Transcode { part: String, transcoder: String, error: transcode::Error },
    #[error("specialist {specialist} gave no answer for {part}: {cause}")]
    Consultation { part: String, specialist: String, cause: Arc<Fault> },
    /// A specialist's queue was full, or its deadline passed.
    #[error(transparent)]
    Unasked(transcode::Error),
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
    #[error("answered HTTP {status} with {content}, not with an A2A response")]
    NotA2a { status: StatusCode, content: String },
    #[error("answered HTTP {0} where it should take calls; check its `url`, or set its `endpoint`")]
    NoEndpoint(StatusCode),
    #[error("sent a reply larger than the limit of {0} (limits.reply)")]
    TooLarge(ByteSize),
    #[error("has no usable card: {0}")]
    Card(String),
    #[error(
        "offers only {0}, which modalgate does not speak; set its `protocol` if it speaks more"
    )]
    NoInterface(String),
    #[error("refused the proxy's credentials with HTTP {}; check its `token`", .0.as_u16())]
    Credentials(StatusCode),
    #[error("sent a reply in which {0}")]
    Malformed(Loss),
    /// Its `words` may quote the message, so the caller gets them and the records do not.
    #[error("{how}")]
    Unanswered { how: String, words: String },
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
            Self::NoRoom(_) | Self::Crowded(_) => (503, code::INTERNAL_ERROR, "OVERLOADED"),
            Self::Incomplete => (408, code::INVALID_REQUEST, "INVALID_REQUEST"),
            Self::Invalid(invalid) => (200, invalid.code(), "INVALID_REQUEST"),
            Self::Version(_) => (200, code::VERSION_NOT_SUPPORTED, "VERSION_NOT_SUPPORTED"),
            Self::SwitchedOff { .. } => (200, code::VERSION_NOT_SUPPORTED, "VERSION_NOT_SUPPORTED"),
            Self::Unsupported(_) => (200, code::UNSUPPORTED_OPERATION, "UNSUPPORTED_OPERATION"),
            Self::Untranslatable(loss) if loss.field.starts_with("params") => {
                (200, code::INVALID_PARAMS, "UNTRANSLATABLE")
            }
            Self::Untranslatable(_) => (200, code::UNSUPPORTED_OPERATION, "UNTRANSLATABLE"),
            Self::ReplyLost { .. } => (200, code::INVALID_AGENT_RESPONSE, "UNTRANSLATABLE"),
            Self::NoToken | Self::BadToken(_) => (401, code::INVALID_REQUEST, "UNAUTHENTICATED"),
            Self::NoKeys => (503, code::INTERNAL_ERROR, "KEYS_UNAVAILABLE"),
            Self::NotAllowed(_) => (403, code::INVALID_REQUEST, "NOT_ALLOWED"),
            Self::NotFound(_) => (200, code::TASK_NOT_FOUND, "TASK_NOT_FOUND"),
            Self::Unverifiable => (503, code::INTERNAL_ERROR, "STORE_UNAVAILABLE"),
            Self::Policy { failure: busy @ Failure::Busy(_), .. } => {
                (503, code::INTERNAL_ERROR, policy_reason(busy))
            }
            Self::Policy { failure, .. } => (200, code::INTERNAL_ERROR, policy_reason(failure)),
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
                Transcode::Failed(_) | Transcode::Unreachable(_) => {
                    (200, code::INTERNAL_ERROR, "TRANSCODER_FAILED")
                }
                Transcode::Busy => (503, code::INTERNAL_ERROR, "TRANSCODER_BUSY"),
            },
            Self::Unasked(Transcode::Busy) => (503, code::INTERNAL_ERROR, "TRANSCODER_BUSY"),
            Self::Unasked(_) => (200, code::INTERNAL_ERROR, "SPECIALIST_FAILED"),
            Self::Consultation { cause, .. } => match (&**cause, cause.class()) {
                (Self::Agent { .. }, (status @ (429 | 503), ..)) => {
                    (status, code::INTERNAL_ERROR, "SPECIALIST_FAILED")
                }
                (Self::Agent { .. }, _) => (200, code::INTERNAL_ERROR, "SPECIALIST_FAILED"),
                (_, class) => class,
            },
            Self::Agent { problem, .. } => match problem {
                AgentProblem::Unreachable(_) | AgentProblem::BrokeOff(_) => {
                    (200, code::INTERNAL_ERROR, "AGENT_UNREACHABLE")
                }
                AgentProblem::Unanswered { .. } => (200, code::INTERNAL_ERROR, "AGENT_ERROR"),
                AgentProblem::Credentials(_) => {
                    (200, code::INTERNAL_ERROR, "AGENT_REFUSED_CREDENTIALS")
                }
                AgentProblem::Timeout(_) => (200, code::INTERNAL_ERROR, "AGENT_TIMEOUT"),
                // Callers and their retry logic act on these statuses, so they are passed on.
                AgentProblem::NotA2a { status, .. }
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

    pub fn lost(loss: Loss, reply: &Bytes) -> Self {
        Self::ReplyLost { loss, reply: reply.clone() }
    }

    pub fn error(&self) -> RpcError {
        let (status, code, reason) = self.class();
        let message = match self.agents_problem() {
            Some(AgentProblem::Unanswered { words, .. }) if !words.is_empty() => {
                format!("{self}: {words}")
            }
            _ => self.to_string(),
        };
        RpcError::new(status, code, reason, message)
    }

    /// Whether an agent or a transcoder's server could not even be connected to.
    pub fn is_unreachable(&self) -> bool {
        match self {
            Self::Consultation { cause, .. } => cause.is_unreachable(),
            Self::Agent { problem, .. } => matches!(problem, AgentProblem::Unreachable(_)),
            Self::Transcode { error, .. } => matches!(error, transcode::Error::Unreachable(_)),
            _ => false,
        }
    }

    fn agents_problem(&self) -> Option<&AgentProblem> {
        match self {
            Self::Agent { problem, .. } => Some(problem),
            Self::Consultation { cause, .. } => cause.agents_problem(),
            _ => None,
        }
    }

    pub fn response(&self, envelope: &Envelope) -> Response {
        let (status, error) = envelope.error(self.error());
        let mut response =
            response::json(StatusCode::from_u16(status).unwrap_or(self.status()), error);
        response.headers_mut().insert(CONTENT_TYPE, response::content_type(envelope.protocol));
        self.explain(&mut response);
        response
    }

    /// Adds the header that goes with its status.
    pub fn explain(&self, response: &mut Response) {
        let (name, value) = match self {
            Self::WrongVerb(allowed) => (ALLOW, *allowed),
            Self::NoToken => (WWW_AUTHENTICATE, r#"Bearer realm="modalgate""#),
            Self::BadToken(_) => {
                (WWW_AUTHENTICATE, r#"Bearer realm="modalgate", error="invalid_token""#)
            }
            _ => return,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
}

pub fn policy_reason(failure: &Failure) -> &'static str {
    if matches!(failure, Failure::Busy(_)) { "POLICY_BUSY" } else { "POLICY_FAILED" }
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(error: impl std::error::Error + Send + Sync + 'static) -> String {
    anyhow::Error::from(error).root_cause().to_string()
}
