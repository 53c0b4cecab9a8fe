//! Reads a request's body within its limits.

use bytes::Bytes;
use bytesize::ByteSize;
use http::header::{CONTENT_ENCODING, HeaderMap, ORIGIN};
use http_body::Body;
use hyper::body::Incoming;

use super::error::ProxyError;
use crate::config::Limits;
use crate::net::body::{self, ReadError, Room};
use crate::upstream::headers::content_type;

/// Reads a caller's JSON body, of at most `most` bytes.
pub async fn read_body(
    headers: &HeaderMap,
    mut body: Incoming,
    most: ByteSize,
    limits: &Limits,
) -> Result<Bytes, ProxyError> {
    if let Err(error) = check_plain_json(headers, &body) {
        body::discard(headers, body);
        return Err(error);
    }
    let declared = body.size_hint().exact();
    let error =
        match body::read(&mut body, most.0, Room::Refuse(limits.buffered().0), limits.read_timeout)
            .await
        {
            Ok(bytes) => return Ok(bytes),
            Err(ReadError::TooLarge) => ProxyError::TooLarge(most),
            Err(ReadError::NoRoom) => ProxyError::NoRoom(limits.buffered()),
            Err(ReadError::Stalled | ReadError::Broken(_)) => return Err(ProxyError::Incomplete),
        };
    // A caller that waits to be asked for its body has been asked, once any of it has been read.
    let is_begun = declared.is_none() || body.size_hint().exact() != declared;
    if is_begun {
        body::drain(body)
    } else {
        body::discard(headers, body)
    }
    Err(error)
}

fn check_plain_json(headers: &HeaderMap, body: &Incoming) -> Result<(), ProxyError> {
    if headers.get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        Err(ProxyError::NotPlainJson(
            "a body with a Content-Encoding is not accepted; send it uncompressed",
        ))
    } else if headers.contains_key(ORIGIN)
        && !body.is_end_stream()
        && !content_type(headers).ends_with("json")
    {
        // Any web page may post a form or plain text without the browser asking us first.
        Err(ProxyError::NotPlainJson("a browser must send Content-Type: application/json"))
    } else {
        Ok(())
    }
}
