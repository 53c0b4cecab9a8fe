//! What goes round a result or an error: a JSON-RPC response, or nothing in REST.

use bytes::Bytes;
use serde_json::Value;

use super::error::RpcError;
use super::json::{Json, Object, TranslateError};
use super::protocol::{Dialect, Protocol};

/// How one caller is answered.
#[derive(Debug, Clone, Default)]
pub struct Envelope {
    pub protocol: Protocol,
    pub dialect: Option<Dialect>,
    /// The JSON-RPC id as the caller wrote it, so that its type and digits come back unchanged.
    pub(super) id: Option<Bytes>,
}

impl Envelope {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    /// For a call that the proxy makes by itself.
    pub fn own() -> Self {
        Self { id: Some(Bytes::from_static(b"1")), ..Self::new(Protocol::V1) }
    }

    pub fn is_bare(&self) -> bool {
        self.protocol == Protocol::Rest
    }

    pub fn result(&self, result: Json) -> Bytes {
        match self.protocol {
            Protocol::Rest if result.is_empty() => Bytes::from_static(b"{}"),
            Protocol::Rest => result.into_bytes(),
            _ => self.response("result", result),
        }
    }

    /// The HTTP status and the body.
    pub fn error(&self, error: RpcError) -> (u16, Bytes) {
        let (status, error) = error.write(self.protocol);
        match self.protocol {
            Protocol::Rest => (status, Object::of([("error", error.into())]).into_bytes()),
            _ => (status, self.response("error", error.into())),
        }
    }

    fn response(&self, key: &str, value: Json) -> Bytes {
        let id = self.id.clone().map_or(Value::Null.into(), Json::from);
        Object::of([("jsonrpc", "2.0".into()), ("id", id), (key, value)]).into_bytes()
    }
}

/// Takes the result or the error out of an agent's reply, or out of one event.
pub fn open(
    protocol: Protocol,
    status: u16,
    reply: &Bytes,
) -> Result<Result<Json, RpcError>, TranslateError> {
    if reply.is_empty() {
        return Ok(Ok(Object::default().into()));
    }
    let mut reply = Object::parse(reply).map_err(|error| error.within("the reply"))?;
    if let Some(error) = reply.take("error") {
        return Ok(Err(RpcError::read(protocol, status, error.read().unwrap_or_default())));
    }
    // Agents that read flat file parts stream their events bare too.
    let is_bare = protocol == Protocol::Rest || (protocol.is_01() && reply.get("result").is_none());
    Ok(Ok(if is_bare { reply.into() } else { reply.take("result").unwrap_or(Value::Null.into()) }))
}
