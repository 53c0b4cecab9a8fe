//! What can be wrong with a request, and how an error is written on the wire.

use bytes::Bytes;
use serde_json::{Value, json};

use super::scanner::SyntaxError;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
pub const UNSUPPORTED_OPERATION: i32 = -32004;
pub const CONTENT_TYPE_NOT_SUPPORTED: i32 = -32005;
pub const INVALID_AGENT_RESPONSE: i32 = -32006;
pub const VERSION_NOT_SUPPORTED: i32 = -32009;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("malformed JSON: {0}")]
    Json(#[from] SyntaxError),
    #[error("{0}")]
    Request(String),
    #[error("{0:?} is not an A2A 1.0 method; messages are sent with SendMessage")]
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

/// A JSON-RPC id as the caller wrote it, so that its type and digits come back unchanged.
#[derive(Debug, Clone, PartialEq)]
pub struct RpcId(pub(super) Bytes);

impl Default for RpcId {
    fn default() -> Self {
        Self(Bytes::from_static(b"null"))
    }
}

impl RpcId {
    /// A JSON-RPC error response on one line. `reason` is for programs, `message` for people.
    pub fn error(&self, code: i32, reason: &str, message: &str) -> String {
        let info = json!({
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": reason,
            "domain": "modalgate",
        });
        self.response("error", &json!({ "code": code, "message": message, "data": [info] }))
    }

    pub fn result(&self, result: &Value) -> String {
        self.response("result", result)
    }

    fn response(&self, key: &str, value: &Value) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"{key}":{value}}}"#, String::from_utf8_lossy(&self.0))
    }
}

/// Shortens text that someone else chose, before it goes into an error or a record.
pub fn excerpt(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(most_bytes)])
}
