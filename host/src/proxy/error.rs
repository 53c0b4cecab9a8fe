//! Everything that can end a request early, and the one place where it becomes a response.

use std::sync::Arc;

use bytesize::ByteSize;
use http::StatusCode;
use http::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};

use crate::a2a::envelope::Envelope;
use crate::a2a::error as code;
use crate::a2a::error::{Invalid, RpcError};
use crate::a2a::protocol::Protocol;
use crate::gateway::auth::AuthError;
use crate::gateway::files::FilesError;
use crate::net::Response;
use crate::policy::{Failure, Refusal, RefusalKind};
use crate::transcode;
use crate::upstream::headers::json_type;
use crate::upstream::{AgentProblem, Local, UpstreamError};

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("there is no agent named {0:?}")]
    UnknownAgent(String),
    #[error("agent {0} is served only through its group")]
    OnlyThroughGroup(String),
    #[error("nothing is served at this path; an agent is at /agents/NAME")]
    UnknownPath,
    #[error(
        "this URL names no agent; give a JavaScript client the agent's URL with a slash at its end"
    )]
    NeedsSlash,
    #[error("this path takes {0} requests")]
    WrongVerb(&'static str),
    #[error("{0}")]
    NotPlainJson(&'static str),
    #[error("the request is larger than the limit of {0} (limits.body)")]
    TooLarge(ByteSize),
    #[error(
        "the parts that stand in for the message's own pass the limit of {0} (limits.buffered)"
    )]
    ExpandsTooFar(ByteSize),
    #[error("the proxy holds its limit of {0} in bodies (limits.buffered); try again later")]
    NoRoom(ByteSize),
    #[error("the proxy has its limit of {0} connections (limits.connections); try again later")]
    TooManyConnections(usize),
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
    #[error(transparent)]
    Auth(#[from] AuthError),
    #[error("this caller may not call {0}")]
    NotAllowed(String),
    /// The same for what does not exist and for what is another caller's.
    #[error("{0} not found")]
    NotFound(&'static str),
    #[error(
        "the store is unavailable, so the task or context cannot be looked up; try again later"
    )]
    StoreUnavailable,
    #[error(
        "this replica has yet to get the current version of guard {0} from the store or its registry; try again later"
    )]
    GuardUnconfirmed(String),
    #[error("policy {policy} failed: {failure}")]
    Policy { policy: String, failure: Failure },
    #[error("policy {policy} refused the message: {}", refusal.message)]
    Refused { policy: String, refusal: Refusal },
    #[error("{part} was not transcoded by {transcoder}: {error}")]
    Transcode { part: String, transcoder: String, error: transcode::Error },
    #[error("{part} was not converted to {media_type}: {error}")]
    Convert { part: String, media_type: String, error: transcode::Error },
    #[error("specialist {specialist} gave no answer for {part}: {cause}")]
    Consultation { part: String, specialist: String, cause: Arc<ProxyError> },
    /// A specialist's queue was full, or its deadline passed.
    #[error(transparent)]
    NotConsulted(transcode::Error),
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error(
        "push notifications are not offered here: the proxy must relay them, and its agent has no address for it (internal_url)"
    )]
    Webhook,
    #[error("a file cannot be handed to the agent by URL: {0}")]
    Handover(#[from] FilesError),
    /// What kept a reply from passing its guards.
    #[error("the agent's reply was withheld: {0}")]
    ReplyWithheld(Box<ProxyError>),
    #[error("it cannot be read for certain: {0}")]
    AmbiguousReply(Invalid),
    #[error("what its guards must judge at once passes the limit of {0} (limits.reply)")]
    HoldsTooMuch(ByteSize),
}

impl ProxyError {
    /// The HTTP status, the JSON-RPC code, and a reason for programs.
    ///
    /// A call that was understood gets HTTP 200, as A2A has it: the SDKs hide the body of any other
    /// status from their users, and load balancers resend on 502 and 504.
    fn class(&self) -> (u16, i32, &'static str) {
        use transcode::Error as Transcode;
        match self {
            Self::UnknownAgent(_) | Self::OnlyThroughGroup(_) => {
                (404, code::INVALID_REQUEST, "UNKNOWN_AGENT")
            }
            Self::UnknownPath | Self::NeedsSlash => (404, code::INVALID_REQUEST, "UNKNOWN_PATH"),
            Self::WrongVerb(_) => (405, code::INVALID_REQUEST, "INVALID_REQUEST"),
            Self::NotPlainJson(_) => (415, code::INVALID_REQUEST, "INVALID_REQUEST"),
            Self::TooLarge(_) | Self::ExpandsTooFar(_) => {
                (413, code::INVALID_REQUEST, "REQUEST_TOO_LARGE")
            }
            Self::NoRoom(_) | Self::TooManyConnections(_) => {
                (503, code::INTERNAL_ERROR, "OVERLOADED")
            }
            Self::Incomplete => (408, code::INVALID_REQUEST, "INVALID_REQUEST"),
            Self::Invalid(invalid) => (200, invalid.code(), "INVALID_REQUEST"),
            Self::Version(_) => (200, code::VERSION_NOT_SUPPORTED, "VERSION_NOT_SUPPORTED"),
            Self::SwitchedOff { .. } => (200, code::VERSION_NOT_SUPPORTED, "VERSION_NOT_SUPPORTED"),
            Self::Unsupported(_) | Self::Upstream(UpstreamError::TaskEnded) => {
                (200, code::UNSUPPORTED_OPERATION, "UNSUPPORTED_OPERATION")
            }
            Self::Upstream(UpstreamError::Request(error)) if error.field.starts_with("params") => {
                (200, code::INVALID_PARAMS, "UNTRANSLATABLE")
            }
            Self::Upstream(UpstreamError::Request(_)) => {
                (200, code::UNSUPPORTED_OPERATION, "UNTRANSLATABLE")
            }
            Self::Upstream(UpstreamError::Reply { .. }) => {
                (200, code::INVALID_AGENT_RESPONSE, "UNTRANSLATABLE")
            }
            Self::Auth(AuthError::NoToken | AuthError::BadToken(_)) => {
                (401, code::INVALID_REQUEST, "UNAUTHENTICATED")
            }
            Self::Auth(AuthError::NoKeys) => (503, code::INTERNAL_ERROR, "KEYS_UNAVAILABLE"),
            Self::NotAllowed(_) => (403, code::INVALID_REQUEST, "NOT_ALLOWED"),
            Self::NotFound(_) => (200, code::TASK_NOT_FOUND, "TASK_NOT_FOUND"),
            Self::StoreUnavailable | Self::GuardUnconfirmed(_) => {
                (503, code::INTERNAL_ERROR, "STORE_UNAVAILABLE")
            }
            Self::Policy { failure: busy @ Failure::Busy(_), .. } => {
                (503, code::INTERNAL_ERROR, policy_reason(busy))
            }
            Self::Policy { failure, .. } => (200, code::INTERNAL_ERROR, policy_reason(failure)),
            Self::Refused { refusal, .. } => match refusal.kind {
                RefusalKind::Content => (200, code::CONTENT_TYPE_NOT_SUPPORTED, "POLICY_REFUSED"),
                RefusalKind::Forbidden => (403, code::INVALID_REQUEST, "POLICY_REFUSED"),
                RefusalKind::Overloaded => (429, code::INTERNAL_ERROR, "POLICY_REFUSED"),
            },
            Self::Transcode { error, .. } | Self::Convert { error, .. } => match error {
                Transcode::Unreadable(_) | Transcode::OverLimit(_) => {
                    (200, code::CONTENT_TYPE_NOT_SUPPORTED, "PART_UNREADABLE")
                }
                Transcode::Fetch(_) => (200, code::INVALID_PARAMS, "PART_NOT_FETCHED"),
                Transcode::Failed(_) | Transcode::Unreachable(_) => {
                    (200, code::INTERNAL_ERROR, "TRANSCODER_FAILED")
                }
                Transcode::Busy => (503, code::INTERNAL_ERROR, "TRANSCODER_BUSY"),
                Transcode::NoRoom(_) => (503, code::INTERNAL_ERROR, "OVERLOADED"),
            },
            Self::NotConsulted(Transcode::Busy) => (503, code::INTERNAL_ERROR, "TRANSCODER_BUSY"),
            Self::NotConsulted(_) => (200, code::INTERNAL_ERROR, "SPECIALIST_FAILED"),
            Self::Consultation { cause, .. } => match (&**cause, cause.class()) {
                (Self::Upstream(UpstreamError::Agent { .. }), (status @ (429 | 503), ..)) => {
                    (status, code::INTERNAL_ERROR, "SPECIALIST_FAILED")
                }
                (Self::Upstream(UpstreamError::Agent { .. }), _) => {
                    (200, code::INTERNAL_ERROR, "SPECIALIST_FAILED")
                }
                (_, class) => class,
            },
            Self::Handover(_) => (503, code::INTERNAL_ERROR, "FILES_UNAVAILABLE"),
            Self::Webhook => (200, code::PUSH_NOT_SUPPORTED, "PUSH_NOT_SUPPORTED"),
            // The agent has acted, so no status may invite the caller to send its message again.
            Self::ReplyWithheld(cause) => match cause.class() {
                (403, code, reason) => (403, code, reason),
                (_, code, reason) => (200, code, reason),
            },
            Self::AmbiguousReply(_) | Self::HoldsTooMuch(_) => {
                (200, code::INVALID_AGENT_RESPONSE, "INVALID_AGENT_RESPONSE")
            }
            Self::Upstream(UpstreamError::Agent { problem, .. }) => match problem {
                AgentProblem::Unreachable(_) | AgentProblem::BrokeOff(_) => {
                    (200, code::INTERNAL_ERROR, "AGENT_UNREACHABLE")
                }
                AgentProblem::NoToken(_) => (200, code::INTERNAL_ERROR, "TOKEN_UNAVAILABLE"),
                AgentProblem::Unanswered { .. } => (200, code::INTERNAL_ERROR, "AGENT_ERROR"),
                AgentProblem::Credentials(_) => {
                    (200, code::INTERNAL_ERROR, "AGENT_REFUSED_CREDENTIALS")
                }
                AgentProblem::CardRefused(status, _) => {
                    let reason = if *status == 401 { "UNAUTHENTICATED" } else { "NOT_ALLOWED" };
                    (status.as_u16(), code::INVALID_REQUEST, reason)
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

    /// Whether the operator, and not the caller, has something to mend. A policy that refuses is working.
    pub fn is_ours(&self) -> bool {
        !matches!(self, Self::Refused { .. })
            && matches!(self.class().1, code::INTERNAL_ERROR | code::INVALID_AGENT_RESPONSE)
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

    /// Without what the agent said, which the caller would get with it.
    pub fn without_agents_words(mut self) -> Self {
        if let Self::Upstream(UpstreamError::Agent {
            problem: AgentProblem::Unanswered { words, .. },
            ..
        }) = &mut self
        {
            words.clear();
        }
        self
    }

    /// Whether a policy has refused the message, or a consultation about it.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Consultation { cause, .. } => cause.is_refusal(),
            other => matches!(other, Self::Refused { .. }),
        }
    }

    /// Whether an agent or a transcoder's server could not even be connected to.
    pub fn is_unreachable(&self) -> bool {
        match self {
            Self::Consultation { cause, .. } => cause.is_unreachable(),
            Self::Upstream(UpstreamError::Agent { problem, .. }) => {
                matches!(problem, AgentProblem::Unreachable(_))
            }
            Self::Transcode { error, .. } => matches!(error, transcode::Error::Unreachable(_)),
            _ => false,
        }
    }

    fn agents_problem(&self) -> Option<&AgentProblem> {
        match self {
            Self::Upstream(UpstreamError::Agent { problem, .. }) => Some(problem),
            Self::Consultation { cause, .. } => cause.agents_problem(),
            _ => None,
        }
    }

    pub fn response(&self, envelope: &Envelope) -> Response {
        let (status, error) = envelope.error(self.error());
        let mut response =
            json_response(StatusCode::from_u16(status).unwrap_or(self.status()), error);
        response.headers_mut().insert(CONTENT_TYPE, json_type(envelope.protocol));
        response.extensions_mut().insert(Local);
        self.explain(&mut response);
        response
    }

    /// Adds the header that goes with its status.
    pub fn explain(&self, response: &mut Response) {
        if let Some(AgentProblem::CardRefused(_, Some(challenge))) = self.agents_problem() {
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge.clone());
        }
        let (name, value) = match self {
            Self::WrongVerb(allowed) => (ALLOW, *allowed),
            Self::Auth(AuthError::NoToken) => (WWW_AUTHENTICATE, r#"Bearer realm="modalgate""#),
            Self::Auth(AuthError::BadToken(_)) => {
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

/// A status that asks the caller to come back also says when.
pub fn json_response(status: StatusCode, json: impl Into<axum::body::Body>) -> Response {
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, crate::net::headers::JSON);
    if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
    }
    response
}
