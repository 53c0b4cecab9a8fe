//! What can be wrong with a request, and errors as each protocol writes them.

use serde_json::{Value, json};

use super::protocol::Protocol;
use super::scanner::SyntaxError;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
pub const TASK_NOT_FOUND: i32 = -32001;
pub const TASK_NOT_CANCELABLE: i32 = -32002;
pub const PUSH_NOT_SUPPORTED: i32 = -32003;
pub const UNSUPPORTED_OPERATION: i32 = -32004;
pub const CONTENT_TYPE_NOT_SUPPORTED: i32 = -32005;
pub const INVALID_AGENT_RESPONSE: i32 = -32006;
pub const VERSION_NOT_SUPPORTED: i32 = -32009;

/// Each code's reason in 1.0, and its HTTP status and gRPC name in the REST binding.
const CODES: [(i32, &str, u16, &str); 14] = [
    (INTERNAL_ERROR, "INTERNAL_ERROR", 500, "INTERNAL"),
    (INVALID_PARAMS, "INVALID_PARAMS", 400, "INVALID_ARGUMENT"),
    (INVALID_REQUEST, "INVALID_REQUEST", 400, "INVALID_ARGUMENT"),
    (PARSE_ERROR, "INVALID_REQUEST", 400, "INVALID_ARGUMENT"),
    (TASK_NOT_FOUND, "TASK_NOT_FOUND", 404, "NOT_FOUND"),
    (METHOD_NOT_FOUND, "METHOD_NOT_FOUND", 404, "NOT_FOUND"),
    (TASK_NOT_CANCELABLE, "TASK_NOT_CANCELABLE", 400, "FAILED_PRECONDITION"),
    (-32003, "PUSH_NOTIFICATION_NOT_SUPPORTED", 400, "FAILED_PRECONDITION"),
    (UNSUPPORTED_OPERATION, "UNSUPPORTED_OPERATION", 400, "FAILED_PRECONDITION"),
    (CONTENT_TYPE_NOT_SUPPORTED, "CONTENT_TYPE_NOT_SUPPORTED", 400, "INVALID_ARGUMENT"),
    (INVALID_AGENT_RESPONSE, "INVALID_AGENT_RESPONSE", 500, "INTERNAL"),
    (-32007, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", 400, "FAILED_PRECONDITION"),
    (-32008, "EXTENSION_SUPPORT_REQUIRED", 400, "FAILED_PRECONDITION"),
    (VERSION_NOT_SUPPORTED, "VERSION_NOT_SUPPORTED", 400, "FAILED_PRECONDITION"),
];

const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";

/// Wraps an older generation's `data`, which may be any JSON.
const ANY_VALUE: &str = "type.googleapis.com/google.protobuf.Value";

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("malformed JSON: {0}")]
    Json(#[from] SyntaxError),
    #[error("{0}")]
    Request(String),
    #[error("{0:?} is not an A2A method; messages are sent with SendMessage")]
    Method(String),
    #[error("{0}")]
    Params(String),
    #[error("{0}")]
    Content(String),
}

impl Invalid {
    pub fn code(&self) -> i32 {
        match self {
            Self::Json(_) => PARSE_ERROR,
            Self::Request(_) => INVALID_REQUEST,
            Self::Method(_) => METHOD_NOT_FOUND,
            Self::Params(_) => INVALID_PARAMS,
            Self::Content(_) => CONTENT_TYPE_NOT_SUPPORTED,
        }
    }

    /// Says which part the problem is in.
    pub(super) fn in_part(self, index: usize) -> Self {
        match self {
            Self::Params(problem) => Self::Params(format!("part {index}: {problem}")),
            Self::Content(problem) => Self::Content(format!("part {index}: {problem}")),
            other => other,
        }
    }
}

/// An error in the terms of 1.0.
#[derive(Debug, Clone, PartialEq)]
pub struct RpcError {
    pub code: i32,
    pub message: String,
    details: Vec<Value>,
    /// 200 unless the HTTP status has a meaning of its own, as 429 has.
    status: u16,
}

impl RpcError {
    /// One of modalgate's own. `reason` is for programs, `message` for people.
    pub fn new(status: u16, code: i32, reason: &str, message: String) -> Self {
        Self { code, message, details: vec![info(reason, "modalgate")], status }
    }

    /// Reads the `error` object of an agent's reply.
    pub fn read(protocol: Protocol, status: u16, mut error: Value) -> Self {
        let message = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
        let data = error.get_mut(if protocol == Protocol::Rest { "details" } else { "data" });
        let details = match data.map(Value::take).unwrap_or_default() {
            Value::Null => Vec::new(),
            Value::Array(details) if protocol.is_current() => details,
            other => vec![json!({ "@type": ANY_VALUE, "value": other })],
        };
        let code = match protocol {
            Protocol::Rest => {
                let named = CODES.iter().find(|it| details.iter().any(|has| has["reason"] == it.1));
                named.or(CODES.iter().find(|it| it.2 == status)).map(|it| it.0)
            }
            _ => error["code"].as_i64().and_then(|code| code.try_into().ok()),
        };
        let status = if matches!(status, 401 | 403 | 413 | 429 | 503) { status } else { 200 };
        let error = Self { code: code.unwrap_or(INTERNAL_ERROR), message, details, status };
        // In 0.1 these meant no streaming, two refusals of credentials, and a task in the wrong state.
        match error.code {
            -32006 | -32009 if protocol.is_01() => error.recoded(UNSUPPORTED_OPERATION),
            -32007 | -32008 if protocol.is_01() => error.recoded(INVALID_REQUEST),
            // Flat agents have one code for every error.
            INTERNAL_ERROR
                if protocol == Protocol::Flat && error.message.starts_with("Task not found") =>
            {
                error.recoded(TASK_NOT_FOUND)
            }
            _ => error,
        }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    fn recoded(mut self, code: i32) -> Self {
        let was = std::mem::replace(&mut self.code, code).to_string();
        let mut note = info("CODE_TRANSLATED", "modalgate");
        note["metadata"] = json!({ "code": was });
        self.details.push(note);
        self
    }

    /// The HTTP status, and the `error` object.
    pub fn write(self, protocol: Protocol) -> (u16, Value) {
        let Self { code, message, mut details, status } = match self.code {
            INVALID_AGENT_RESPONSE if protocol.is_01() => self.recoded(INTERNAL_ERROR),
            -32009..=-32007 if protocol.is_01() => self.recoded(UNSUPPORTED_OPERATION),
            _ => self,
        };
        let known = CODES.iter().find(|it| it.0 == code);
        let (_, reason, rest_status, name) = *known.unwrap_or(&CODES[0]);
        let standard = info(reason, "a2a-protocol.org");
        let lacks_reason = details.iter().all(|it| it["reason"] != reason);
        let data = match (protocol, &mut details[..]) {
            (Protocol::Rest, _) => {
                // REST has no code, so clients go by the first reason.
                if known.is_none() {
                    return Self { code, message, details, status }
                        .recoded(INTERNAL_ERROR)
                        .write(protocol);
                }
                details.splice(..0, lacks_reason.then_some(standard));
                let status = if status == 200 { rest_status } else { status };
                let name = match status {
                    401 => "UNAUTHENTICATED",
                    403 => "PERMISSION_DENIED",
                    404 => "NOT_FOUND",
                    413 | 429 => "RESOURCE_EXHAUSTED",
                    503 => "UNAVAILABLE",
                    _ => name,
                };
                let error = json!({ "code": status, "status": name, "message": message, "details": details });
                return (status, error);
            }
            (Protocol::V1, _) => {
                let is_a2a = known.is_some() && code > -32100;
                details.extend((is_a2a && lacks_reason).then_some(standard));
                details.into()
            }
            (_, []) => Value::Null,
            (_, [only])
                if only["@type"] == ANY_VALUE
                    && (protocol == Protocol::V03 || only["value"].is_object()) =>
            {
                only["value"].take()
            }
            (Protocol::V03, _) => details.into(),
            _ => json!({ "details": details }),
        };
        let mut error = json!({ "code": code, "message": message });
        if !data.is_null() {
            error["data"] = data;
        }
        (status, error)
    }
}

fn info(reason: &str, domain: &str) -> Value {
    json!({ "@type": ERROR_INFO, "reason": reason, "domain": domain })
}

/// Shortens text that someone else chose, before it goes into an error or a record.
pub fn excerpt(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(most_bytes)])
}
