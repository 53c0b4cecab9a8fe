//! The headers and the query that an agent gets.

use std::borrow::Cow;
use std::sync::Arc;

use http::Version;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use crate::a2a::protocol::Protocol;
use crate::a2a::{self, credentials, rest};
use crate::net::Peer;
use crate::net::headers::{JSON, end_to_end, set};
use crate::policy::Caller;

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
#[derive(Clone)]
pub struct Downstream {
    pub protocol: Protocol,
    pub headers: Arc<HeaderMap>,
    pub query: Option<String>,
    pub peer: Option<Peer>,
    /// None unless the proxy has verified the caller.
    pub caller: Option<Arc<Caller>>,
    pub request_id: HeaderValue,
    /// The headers and query parameters by which the agent's server tells its agents apart.
    pub selectors: Option<Arc<[String]>>,
}

impl Downstream {
    /// For an agent that speaks `to`, and expects API keys under the names `keys`. A verified caller's
    /// name stands in place of its credentials.
    pub(super) fn headers_for(&self, to: Protocol, keys: &[String]) -> HeaderMap {
        let is_credential = |name: &str| {
            self.caller.is_some()
                && (credentials::is_withheld(name) || keys.iter().any(|it| it == name))
        };
        let mut headers = end_to_end(&self.headers, |name| {
            name != VERSION.as_str() && !self.steers(name) && !is_credential(name)
        });
        // The agent must decode the body as the policy saw it, whatever charset the caller named.
        headers.insert(header::CONTENT_TYPE, JSON);
        // The reply is read on its way back, so it must not be compressed.
        headers.insert(header::ACCEPT_ENCODING, const { HeaderValue::from_static("identity") });
        if let Some(peer) = &self.peer {
            headers.insert(FORWARDED_FOR, self.forwarded_for(&peer.address));
        }
        headers.append(
            header::VIA,
            match self.peer.as_ref().map(|peer| peer.version) {
                Some(Version::HTTP_2) => const { HeaderValue::from_static("2 modalgate") },
                Some(Version::HTTP_10) => const { HeaderValue::from_static("1.0 modalgate") },
                _ => const { HeaderValue::from_static("1.1 modalgate") },
            },
        );
        headers.insert(REQUEST_ID, self.request_id.clone());
        if let Some(version) = to.version() {
            headers.insert(VERSION, HeaderValue::from_static(version));
        }
        if !self.protocol.is_like(to) {
            rename_extensions(&mut headers, self.protocol, to);
            let accepted = "application/json, application/a2a+json, text/event-stream";
            headers.insert(header::ACCEPT, HeaderValue::from_static(accepted));
        }
        if let Some(caller) = &self.caller {
            const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b' ').add(b'%');
            set(&mut headers, CALLER, &Cow::from(utf8_percent_encode(&caller.name, ESCAPED)));
        }
        headers
    }

    pub(super) fn query_for(&self, to: Protocol, keys: &[String]) -> Option<String> {
        let mut query = self.query.clone()?;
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
            || self.selectors.iter().flat_map(|all| all.iter()).any(|it| is_twin(it, &name))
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

/// Whether a server that reads an underscore as a hyphen takes the two for one name.
pub(super) fn is_twin(one: &str, other: &str) -> bool {
    let plain = |byte: u8| if byte == b'_' { b'-' } else { byte };
    one.len() == other.len() && one.bytes().map(plain).eq(other.bytes().map(plain))
}

pub(super) fn rename_extensions(headers: &mut HeaderMap, from: Protocol, to: Protocol) {
    if let header::Entry::Occupied(entry) = headers.entry(from.extensions_header()) {
        let values = Vec::from_iter(entry.remove_entry_mult().1);
        headers.remove(to.extensions_header());
        values.into_iter().for_each(|value| _ = headers.append(to.extensions_header(), value));
    }
}

/// In lower case and without parameters, and empty when there is none.
pub fn content_type(headers: &HeaderMap) -> Cow<'_, str> {
    let given = headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let essence = given.split(|byte| *byte == b';').next().unwrap_or_default();
    let essence = str::from_utf8(essence.trim_ascii()).unwrap_or_default();
    let has_capitals = essence.bytes().any(|it| it.is_ascii_uppercase());
    if has_capitals { essence.to_ascii_lowercase().into() } else { essence.into() }
}

/// That of a reply which the proxy writes.
pub fn json_type(protocol: Protocol) -> HeaderValue {
    if protocol == Protocol::Rest { HeaderValue::from_static("application/a2a+json") } else { JSON }
}
