//! Who may use the admin API: whoever has the token or, with none set, programs on this machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::api::Problem;
use crate::a2a::credentials;
use crate::gateway::Gateway;

pub async fn guard(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let config = gateway.snapshot().config.clone();
    let headers = request.headers();
    let forbidden = |why: &str| Problem(StatusCode::FORBIDDEN, why.into()).into_response();
    let refusal = match &config.admin.token {
        _ if is_cross_origin(headers) => {
            forbidden("web pages from other origins may not use the admin API")
        }
        Some(token) if !presents(headers, token.expose()) => {
            let problem = Problem(
                StatusCode::UNAUTHORIZED,
                "send the admin token as Authorization: Bearer TOKEN".into(),
            );
            ([(WWW_AUTHENTICATE, "Bearer")], problem).into_response()
        }
        None if !names_loopback(headers) => {
            forbidden("without admin.token, the Host must be localhost or a loopback address")
        }
        _ => return next.run(request).await,
    };
    let (head, body) = request.into_parts();
    crate::net::body::discard(&head.headers, body);
    refusal
}

/// Digests are compared, so that the time taken says nothing about the token.
fn presents(headers: &HeaderMap, token: &str) -> bool {
    credentials::bearer(headers).is_some_and(|given| Sha256::digest(given) == Sha256::digest(token))
}

fn is_cross_origin(headers: &HeaderMap) -> bool {
    headers.get(ORIGIN).is_some_and(|origin| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        origin.zip(headers.get(HOST)).is_none_or(|((_, origin), host)| host != origin)
    })
}

/// A page can point its own name at 127.0.0.1, but then that name is in the Host header.
fn names_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
    })
}
