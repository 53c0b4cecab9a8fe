//! Serves a file that an agent has been given by URL. Whoever knows the URL may fetch it.

use std::ops::Range;

use axum::body::Body;
use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http::{Method, StatusCode};

use crate::a2a::envelope::Envelope;
use crate::gateway::Snapshot;
use crate::net::{Response, headers};
use crate::proxy::error::ProxyError;

/// A caller chose the content, so no browser may run it under the proxy's origin.
const INERT: [(header::HeaderName, &str); 5] = [
    (header::CONTENT_DISPOSITION, "attachment"),
    (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "private, no-store"),
    (header::ACCEPT_RANGES, "bytes"),
];

pub async fn serve(snapshot: &Snapshot, name: &str, request: &Parts) -> Response {
    let served = file(snapshot, name, request).await;
    served.unwrap_or_else(|error| error.response(&Envelope::default()))
}

async fn file(snapshot: &Snapshot, name: &str, request: &Parts) -> Result<Response, ProxyError> {
    if !matches!(request.method, Method::GET | Method::HEAD) {
        return Err(ProxyError::WrongVerb("GET"));
    }
    let files = snapshot.files.as_ref().ok_or(ProxyError::UnknownPath)?;
    let size = files.size(name).await?.ok_or(ProxyError::UnknownPath)?;
    let mut response = Response::default();
    response
        .headers_mut()
        .extend(INERT.map(|(name, value)| (name, HeaderValue::from_static(value))));
    let asked = asked_range(&request.headers, size);
    if let Some(Range { start, end }) = asked {
        let (status, range) = match start < end {
            true => (StatusCode::PARTIAL_CONTENT, format!("{start}-{}", end - 1)),
            false => (StatusCode::RANGE_NOT_SATISFIABLE, "*".into()),
        };
        *response.status_mut() = status;
        headers::set(
            response.headers_mut(),
            header::CONTENT_RANGE,
            &format!("bytes {range}/{size}"),
        );
    }
    let range = asked.unwrap_or(0..size);
    headers::set(response.headers_mut(), header::CONTENT_TYPE, inert_type(name));
    response
        .headers_mut()
        .insert(header::CONTENT_LENGTH, range.end.saturating_sub(range.start).into());
    if request.method == Method::GET && !range.is_empty() {
        *response.body_mut() = Body::from_stream(files.read(name, range).await?);
    }
    Ok(response)
}

/// None for anything but one range of bytes, since a server may always send the whole.
fn asked_range(request: &HeaderMap, size: u64) -> Option<Range<u64>> {
    let range = headers::text(request, header::RANGE)?;
    match range.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", last) => Some(size.saturating_sub(last.parse().ok()?)..size),
        (start, "") => Some(start.parse().ok()?..size),
        (start, last) => {
            let (start, last): (u64, u64) = (start.parse().ok()?, last.parse().ok()?);
            (start <= last).then_some(start..size.min(last.saturating_add(1)))
        }
    }
}

fn inert_type(name: &str) -> &'static str {
    let is_active =
        |it: &&str| ["html", "xml", "script", "css", "wasm"].iter().any(|kind| it.ends_with(kind));
    mime_guess::from_path(name)
        .first_raw()
        .filter(|it| !is_active(it))
        .unwrap_or("application/octet-stream")
}
