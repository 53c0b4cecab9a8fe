//! Responses that the proxy writes itself.

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};

use super::Response;
use crate::a2a::protocol::Protocol;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub fn content_type(protocol: Protocol) -> HeaderValue {
    if protocol == Protocol::Rest { HeaderValue::from_static("application/a2a+json") } else { JSON }
}

pub fn json(status: StatusCode, json: impl Into<axum::body::Body>) -> Response {
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
    }
    response
}
