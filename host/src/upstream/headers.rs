//! The headers and the query that an agent gets.

use std::borrow::Cow;
use std::sync::Arc;

use http::Version;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use crate::a2a::protocol::Protocol;
use crate::a2a::{self, credentials, media, rest};
use crate::net::Peer;
use crate::net::headers::{JSON, end_to_end, set, text};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("modalgate-request-id");
const CALLER: HeaderName = HeaderName::from_static("modalgate-caller");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const VERSION: HeaderName = HeaderName::from_static(a2a::VERSION_HEADER);

/// After `x-`, the headers that servers and frameworks take in place of a request's host, path or verb.
const OVERRIDES: [&str; 12] = [
    "forwarded-host",
    "forwarded-server",
    "forwarded-port",
    "forwarded-prefix",
    "forwarded-path",
    "forwarded-uri",
    "host",
    "rewrite-url",
    "script-name",
    "http-method",
    "http-method-override",
    "method-override",
];

/// The caller's side of a request, as far as its agent hears of it.
pub struct Downstream<'a> {
    pub protocol: Protocol,
    pub headers: &'a HeaderMap,
    pub query: Option<&'a str>,
    pub peer: Option<&'a Peer>,
    /// The caller's name, if the proxy has verified it.
    pub caller: Option<&'a str>,
    pub request_id: &'a HeaderValue,
    /// The headers and query parameters by which the agent's server tells its agents apart.
    pub selectors: Option<Arc<[String]>>,
}

impl Downstream<'_> {
    /// For an agent that speaks `to`, and expects API keys under the names `keys`.
    pub(super) fn headers_for(&self, to: Protocol, keys: &[String]) -> HeaderMap {
        let mut headers = end_to_end(self.headers);
        for name in self.headers.keys().filter(|name| self.steers(name.as_str())) {
            headers.remove(name);
        }
        // The agent must decode the body as the policy saw it, whatever charset the caller named.
        headers.insert(header::CONTENT_TYPE, JSON);
        // The reply is read on its way back, so it must not be compressed.
        headers.insert(header::ACCEPT_ENCODING, const { HeaderValue::from_static("identity") });
        if let Some(peer) = self.peer {
            headers.insert(FORWARDED_FOR, self.forwarded_for(&peer.address));
        }
        headers.append(
            header::VIA,
            match self.peer.map(|peer| peer.version) {
                Some(Version::HTTP_2) => const { HeaderValue::from_static("2 modalgate") },
                Some(Version::HTTP_10) => const { HeaderValue::from_static("1.0 modalgate") },
                _ => const { HeaderValue::from_static("1.1 modalgate") },
            },
        );
        headers.insert(REQUEST_ID, self.request_id.clone());
        match to.version() {
            Some(version) => headers.insert(VERSION, HeaderValue::from_static(version)),
            None => headers.remove(VERSION),
        };
        if !self.protocol.is_like(to) {
            rename_extensions(&mut headers, self.protocol, to);
            let accepted = "application/json, application/a2a+json, text/event-stream";
            headers.insert(header::ACCEPT, HeaderValue::from_static(accepted));
        }
        if let Some(caller) = self.caller {
            vouch(&mut headers, caller, keys);
        }
        headers
    }

    pub(super) fn query_for(&self, to: Protocol, keys: &[String]) -> Option<String> {
        let mut query = self.query?.to_owned();
        if self.protocol == Protocol::Rest || !self.protocol.is_like(to) {
            query = rest::other_than_params(&query);
        }
        if self.caller.is_some() {
            query = credentials::removed_from_query(&query, keys);
        }
        Some(query)
    }

    /// Whether a server might pick another agent, path or verb by a header of this name.
    fn steers(&self, name: &str) -> bool {
        // Some servers read an underscore as a hyphen.
        let name = if name.contains('_') { name.replace('_', "-").into() } else { Cow::from(name) };
        let is_override = name.strip_prefix("x-").is_some_and(|rest| {
            OVERRIDES.contains(&rest) || rest.starts_with("original-") || rest.starts_with("envoy-")
        });
        is_override
            || name == "forwarded"
            || self
                .selectors
                .iter()
                .flat_map(|all| all.iter())
                .any(|it| it.replace('_', "-") == name)
    }

    fn forwarded_for(&self, peer: &HeaderValue) -> HeaderValue {
        if !self.headers.contains_key(FORWARDED_FOR) {
            return peer.clone();
        }
        let hops = self.headers.get_all(FORWARDED_FOR).iter().chain([peer]);
        let hops = Vec::from_iter(hops.filter_map(|hop| hop.to_str().ok())).join(", ");
        hops.try_into().expect("each was a header's value")
    }
}

pub(super) fn rename_extensions(headers: &mut HeaderMap, from: Protocol, to: Protocol) {
    if let header::Entry::Occupied(entry) = headers.entry(from.extensions_header()) {
        let values = Vec::from_iter(entry.remove_entry_mult().1);
        headers.remove(to.extensions_header());
        values.into_iter().for_each(|value| _ = headers.append(to.extensions_header(), value));
    }
}

/// Puts a verified caller's name in place of its credentials. `key_headers` are from the card.
fn vouch(headers: &mut HeaderMap, caller: &str, key_headers: &[String]) {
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

/// Canonical, and empty when there is none.
pub fn content_type(headers: &HeaderMap) -> String {
    media::canonical(&text(headers, header::CONTENT_TYPE).unwrap_or_default())
}

/// That of a reply which the proxy writes.
pub fn json_type(protocol: Protocol) -> HeaderValue {
    if protocol == Protocol::Rest { HeaderValue::from_static("application/a2a+json") } else { JSON }
}
