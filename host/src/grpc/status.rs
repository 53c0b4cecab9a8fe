//! An error as the trailers of gRPC, which carry what the body of a REST error does.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::HeaderMap;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use prost::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::a2a::error::{RpcError, excerpt};
use crate::a2a::protocol::Protocol;

/// By its number, each code's name and HTTP status.
const CODES: [(&str, u16); 17] = [
    ("OK", 200),
    ("CANCELLED", 500),
    ("UNKNOWN", 500),
    ("INVALID_ARGUMENT", 400),
    ("DEADLINE_EXCEEDED", 504),
    ("NOT_FOUND", 404),
    ("ALREADY_EXISTS", 400),
    ("PERMISSION_DENIED", 403),
    ("RESOURCE_EXHAUSTED", 429),
    ("FAILED_PRECONDITION", 400),
    ("ABORTED", 500),
    ("OUT_OF_RANGE", 400),
    ("UNIMPLEMENTED", 501),
    ("INTERNAL", 500),
    ("UNAVAILABLE", 503),
    ("DATA_LOSS", 500),
    ("UNAUTHENTICATED", 401),
];
const UNKNOWN: usize = 2;

const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
const BAD_REQUEST: &str = "type.googleapis.com/google.rpc.BadRequest";

/// Clients drop a reply whose trailers pass 8 KiB, and the message is in them twice.
const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_DETAILS_BYTES: usize = 1500;

#[derive(Message)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Detail>,
}

#[derive(Message)]
struct Detail {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(default)]
struct ErrorInfo {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(string, tag = "2")]
    domain: String,
    #[prost(btree_map = "string, string", tag = "3")]
    metadata: BTreeMap<String, String>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BadRequest {
    #[prost(message, repeated, tag = "1")]
    field_violations: Vec<Violation>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(default)]
struct Violation {
    #[prost(string, tag = "1")]
    field: String,
    #[prost(string, tag = "2")]
    description: String,
}

/// What ends a call, with or without an error.
pub fn trailers(error: Option<RpcError>) -> HeaderMap {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let mut trailers = HeaderMap::new();
    let Some((_, error)) = error.map(|it| it.write(Protocol::Rest)) else {
        trailers.insert("grpc-status", 0.into());
        return trailers;
    };
    let code = CODES.iter().position(|it| error["status"] == it.0).unwrap_or(UNKNOWN) as i32;
    let message = excerpt(error["message"].as_str().unwrap_or_default().trim(), MAX_MESSAGE_BYTES);
    let escaped = utf8_percent_encode(&message, ESCAPED).to_string();
    let mut room = MAX_DETAILS_BYTES;
    let details = error["details"].as_array().into_iter().flatten().filter_map(packed);
    let fits = |it: &Detail| room.checked_sub(it.encoded_len()).map(|left| room = left).is_some();
    let status = Status { code, message, details: details.filter(fits).collect() };
    let status = STANDARD_NO_PAD.encode(status.encode_to_vec());
    trailers.insert("grpc-status", code.into());
    for (name, text) in [("grpc-message", escaped), ("grpc-status-details-bin", status)] {
        trailers.insert(name, text.try_into().expect("it is printable ASCII"));
    }
    trailers
}

/// The error with which these trailers end a call, and its HTTP status.
pub fn error_in(trailers: &HeaderMap) -> Option<(u16, RpcError)> {
    let bytes = |name: &str| trailers.get(name).map_or(&[][..], |it| it.as_bytes());
    let code = str::from_utf8(bytes("grpc-status")).ok().and_then(|it| it.parse::<usize>().ok());
    let (name, http) = *code.and_then(|it| CODES.get(it)).unwrap_or(&CODES[UNKNOWN]);
    if code == Some(0) {
        return None;
    }
    let unpadded = bytes("grpc-status-details-bin").split(|it| *it == b'=').next();
    let status = STANDARD_NO_PAD.decode(unpadded.unwrap_or_default());
    let status = Status::decode(&*status.unwrap_or_default()).unwrap_or_default();
    let mut details = Vec::from_iter(status.details.iter().filter_map(unpacked));
    if name == "UNIMPLEMENTED" && details.is_empty() {
        details.push(json!({ "@type": ERROR_INFO, "reason": "UNSUPPORTED_OPERATION", "domain": "a2a-protocol.org" }));
    }
    let message = percent_decode(bytes("grpc-message")).decode_utf8_lossy();
    let message = if message.is_empty() { name } else { &message };
    Some((
        http,
        RpcError::read(Protocol::Rest, http, json!({ "message": message, "details": details })),
    ))
}

/// Only the kinds of detail that A2A uses have a known encoding.
fn packed(detail: &Value) -> Option<Detail> {
    fn encoded<T: Message + DeserializeOwned>(detail: &Value) -> Option<Vec<u8>> {
        Some(T::deserialize(detail).ok()?.encode_to_vec())
    }
    let (type_url, value) = match detail["@type"].as_str()? {
        ERROR_INFO => (ERROR_INFO, encoded::<ErrorInfo>(detail)?),
        BAD_REQUEST => (BAD_REQUEST, encoded::<BadRequest>(detail)?),
        _ => return None,
    };
    Some(Detail { type_url: type_url.into(), value })
}

fn unpacked(Detail { type_url, value }: &Detail) -> Option<Value> {
    let mut detail = match type_url.as_str() {
        ERROR_INFO => json!(ErrorInfo::decode(&**value).ok()?),
        BAD_REQUEST => json!(BadRequest::decode(&**value).ok()?),
        _ => return None,
    };
    detail["@type"] = type_url.as_str().into();
    Some(detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_a2as_errors_keeps_its_code_and_its_words() {
        for code in (-32009..=-32001).chain(-32603..=-32600) {
            let error = RpcError::new(200, code, "OWN", "100 % größer".into());
            let (_, back) = error_in(&trailers(Some(error))).unwrap();
            assert_eq!((back.code, &*back.message), (code, "100 % größer"));
        }
        assert!(error_in(&trailers(None)).is_none());
    }
}
