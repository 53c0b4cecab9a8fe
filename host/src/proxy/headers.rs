//! Which headers cross the proxy, and the ones that it reads and adds.

use std::borrow::Cow;
use std::net::SocketAddr;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::response::JSON;
use crate::a2a::protocol::Protocol;
use crate::a2a::{self, credentials, media};

pub const PRIORITY: HeaderName = HeaderName::from_static("modalgate-priority");
pub const UNIT: HeaderName = HeaderName::from_static("modalgate-unit");
pub const ARM: HeaderName = HeaderName::from_static("modalgate-arm");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("modalgate-request-id");
pub const POLICY: HeaderName = HeaderName::from_static("modalgate-policy");
pub const ACTIONS: HeaderName = HeaderName::from_static("modalgate-actions");
pub const AGENT: HeaderName = HeaderName::from_static("modalgate-agent");
const CALLER: HeaderName = HeaderName::from_static("modalgate-caller");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// These describe one connection, or a body that the proxy may change.
const NOT_RELAYED: [&str; 14] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "host",
    "expect",
    "content-length",
    "content-digest",
    "alt-svc",
];

/// The headers that are meant for the far end. Only the proxy itself speaks as `Modalgate-*`.
pub fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<&str> = listed.flat_map(|names| names.split(',')).map(str::trim).collect();
    let mut kept = HeaderMap::with_capacity(headers.len() + 6);
    for (name, value) in headers {
        let text = name.as_str();
        if !NOT_RELAYED.contains(&text)
            && !is_ours(text)
            && !listed.iter().any(|listed| listed.eq_ignore_ascii_case(text))
        {
            kept.append(name, value.clone());
        }
    }
    kept
}

/// Some servers read an underscore in a header's name as a hyphen.
fn is_ours(name: &str) -> bool {
    name.strip_prefix("modalgate").is_some_and(|rest| rest.starts_with(['-', '_']))
}

pub fn for_agent(caller: &HeaderMap, peer: Option<SocketAddr>, request_id: &str) -> HeaderMap {
    let mut headers = end_to_end(caller);
    // The agent must decode the body as the policy saw it, whatever charset the caller named.
    headers.insert(header::CONTENT_TYPE, JSON);
    // The reply is read on its way back, so it must not be compressed.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if let Some(peer) = peer.map(|peer| peer.ip().to_string()) {
        let earlier = caller.get_all(FORWARDED_FOR).iter().filter_map(|value| value.to_str().ok());
        set(&mut headers, FORWARDED_FOR, &Vec::from_iter(earlier.chain([&*peer])).join(", "));
    }
    set(&mut headers, REQUEST_ID, request_id);
    headers
}

/// Makes the headers of a request in protocol `from` those of one in `to`.
pub fn restate(headers: &mut HeaderMap, from: Protocol, to: Protocol) {
    match to.version() {
        Some(version) => set(headers, HeaderName::from_static(a2a::VERSION_HEADER), version),
        None => _ = headers.remove(a2a::VERSION_HEADER),
    }
    if !from.is_like(to) {
        rename_extensions(headers, from, to);
        set(headers, header::ACCEPT, "application/json, application/a2a+json, text/event-stream");
    }
}

pub fn rename_extensions(headers: &mut HeaderMap, from: Protocol, to: Protocol) {
    if let header::Entry::Occupied(entry) = headers.entry(from.extensions_header()) {
        let values = Vec::from_iter(entry.remove_entry_mult().1);
        headers.remove(to.extensions_header());
        values.into_iter().for_each(|value| _ = headers.append(to.extensions_header(), value));
    }
}

/// Puts a verified caller's name in place of its credentials. `key_headers` are from the card.
pub fn vouch(headers: &mut HeaderMap, caller: &str, key_headers: &[String]) {
    let is_credential = |name: &&HeaderName| {
        credentials::is_withheld(name.as_str())
            || key_headers.iter().any(|key| key == name.as_str())
    };
    for name in Vec::from_iter(headers.keys().filter(is_credential).cloned()) {
        headers.remove(name);
    }
    const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b' ').add(b'%');
    set(headers, CALLER, &utf8_percent_encode(caller, ESCAPED).to_string());
}

/// Sets a header to text that the proxy made from names, digests and valid header values.
pub fn set(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    headers.insert(name, HeaderValue::from_str(text).expect("the text has no control characters"));
}

pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<Cow<'_, str>> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

/// Canonical, and empty when there is none.
pub fn content_type(headers: &HeaderMap) -> String {
    media::canonical(&text(headers, header::CONTENT_TYPE).unwrap_or_default())
}
