//! Which headers belong to one connection, and reading and writing headers as text.

use std::borrow::Cow;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// Whether a header is meant for the far end, and does not describe one connection or a body that the
/// proxy may change. Only the proxy itself speaks as `Modalgate-*`. `name` is in lower case.
pub fn crosses(name: &str) -> bool {
    !is_ours(name)
        && !matches!(
            name,
            "connection"
                | "keep-alive"
                | "proxy-authenticate"
                | "proxy-authorization"
                | "proxy-connection"
                | "te"
                | "trailer"
                | "transfer-encoding"
                | "upgrade"
                | "host"
                | "expect"
                | "content-length"
                | "content-digest"
                | "alt-svc"
        )
}

/// The same, less those that `Connection` names.
fn is_end_to_end(headers: &HeaderMap) -> impl Fn(&HeaderName) -> bool {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed =
        SmallVec::<[_; 2]>::from_iter(listed.flat_map(|names| names.split(',')).map(str::trim));
    move |name| {
        crosses(name.as_str()) && !listed.iter().any(|it| it.eq_ignore_ascii_case(name.as_str()))
    }
}

/// A copy of the headers that are meant for the far end and are `wanted`, with room for the proxy's own.
pub fn end_to_end(headers: &HeaderMap, wanted: impl Fn(&str) -> bool) -> HeaderMap {
    let (mut kept, is_kept) = (HeaderMap::with_capacity(headers.len() + 6), is_end_to_end(headers));
    for (name, value) in headers.iter().filter(|(name, _)| is_kept(name) && wanted(name.as_str())) {
        kept.append(name, value.clone());
    }
    kept
}

/// Leaves only those that are meant for the far end.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let is_kept = is_end_to_end(headers);
    let names = SmallVec::<[_; 4]>::from_iter(headers.keys().filter(|it| !is_kept(it)).cloned());
    drop(is_kept);
    for name in names {
        headers.remove(name);
    }
}

pub fn is_cors(name: &HeaderName) -> bool {
    name.as_str().starts_with("access-control-")
}

/// Some servers read an underscore in a header's name as a hyphen.
fn is_ours(name: &str) -> bool {
    name.strip_prefix("modalgate").is_some_and(|rest| rest.starts_with(['-', '_']))
}

/// Sets a header to text that the proxy made from names, digests and valid header values.
pub fn set(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    headers.insert(name, HeaderValue::from_str(text).expect("the text has no control characters"));
}

pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<Cow<'_, str>> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}
