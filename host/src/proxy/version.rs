//! Which protocol a caller speaks, and whether it is served.

use http::header::{HeaderMap, HeaderName};

use super::context::RequestContext;
use super::error::ProxyError;
use crate::a2a::VERSION_HEADER;
use crate::a2a::call::Call;
use crate::a2a::error::excerpt;
use crate::a2a::protocol::{Generation, Protocol};
use crate::net::headers;

pub fn check_served(context: &RequestContext, protocol: Protocol) -> Result<(), ProxyError> {
    let served = &context.snapshot.config.protocols;
    match served.contains(&protocol) {
        true => Ok(()),
        false => Err(ProxyError::SwitchedOff {
            protocol,
            served: Vec::from_iter(served.iter().map(|it| it.name())).join(", "),
        }),
    }
}

/// The method's name shows the generation, so a missing header is not taken to mean 0.3.
pub fn protocol_of(
    call: &Call,
    headers: &HeaderMap,
    served: &[Protocol],
) -> Result<Protocol, ProxyError> {
    let stated = stated_version(headers);
    let generation = stated.as_deref().and_then(Generation::of_version);
    if let Some(version) = stated
        && (generation.is_none()
            || (call.protocol.is_current() && generation != Some(Generation::V1)))
    {
        return Err(ProxyError::Version(excerpt(&version, 20)));
    }
    let is_01 = is_ambiguous(call, headers, served)
        && (generation == Some(Generation::V01) || !served.contains(&Protocol::V03));
    Ok(if is_01 { Protocol::V01 } else { call.protocol })
}

/// An extension's method shows no generation, so a caller that states none is taken to speak 0.3.
pub fn of_extension(headers: &HeaderMap, served: &[Protocol]) -> Protocol {
    let is_current = asks_for_current(headers) || !served.contains(&Protocol::V03);
    if is_current { Protocol::V1 } else { Protocol::V03 }
}

/// Whether the call reads as 0.3, but a 0.1 caller would have made it in the same words.
pub fn is_ambiguous(call: &Call, headers: &HeaderMap, served: &[Protocol]) -> bool {
    call.protocol == Protocol::V03
        && call.method.is_shared()
        && served.contains(&Protocol::V01)
        && stated_version(headers).and_then(|it| Generation::of_version(&it))
            != Some(Generation::V03)
}

/// The specification also lets a caller state its version in the query.
pub fn take_from_query(query: &str, headers: &mut HeaderMap) {
    let mut pairs = url::form_urlencoded::parse(query.as_bytes());
    let stated = pairs.find(|(key, _)| key.eq_ignore_ascii_case(VERSION_HEADER));
    if let Some(version) =
        stated.and_then(|(_, it)| it.parse().ok()).filter(|_| stated_version(headers).is_none())
    {
        headers.insert(VERSION_HEADER, version);
    }
}

pub fn asks_for_current(headers: &HeaderMap) -> bool {
    stated_version(headers).and_then(|it| Generation::of_version(&it)) == Some(Generation::V1)
}

fn stated_version(headers: &HeaderMap) -> Option<std::borrow::Cow<'_, str>> {
    headers::text(headers, const { HeaderName::from_static(VERSION_HEADER) })
        .filter(|it| !it.is_empty())
}
