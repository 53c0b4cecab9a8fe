//! Who may use the admin API, and for what: whoever has a token or, with none set, programs on this machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::api::Problem;
use crate::a2a::credentials;
use crate::gateway::{Gateway, Snapshot};

/// Handlers find it among the request's extensions.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Full,
    /// It changes nothing, and sees nothing that may hold a message's content.
    Read,
}

impl Access {
    pub fn require_full(self) -> Result<(), Problem> {
        let why = "admin.read_token changes nothing and reads no content; this needs admin.token";
        if self == Self::Full { Ok(()) } else { Err(Problem(StatusCode::FORBIDDEN, why.into())) }
    }
}

pub async fn guard(
    State(gateway): State<Arc<Gateway>>,
    mut request: Request,
    next: Next,
) -> Response {
    let problem = match admit(&gateway.snapshot(), &request) {
        Ok(access) => {
            request.extensions_mut().insert(access);
            return next.run(request).await;
        }
        Err(problem) => problem,
    };
    let (head, body) = request.into_parts();
    crate::net::body::discard(&head.headers, body);
    let mut refusal = problem.into_response();
    if refusal.status() == StatusCode::UNAUTHORIZED {
        refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    refusal
}

fn admit(snapshot: &Snapshot, request: &Request) -> Result<Access, Problem> {
    let (headers, [token, read_token]) = (request.headers(), &snapshot.admin_tokens);
    let is_open = snapshot.config.admin.token.is_none();
    let forbidden = |why: &str| Err(Problem(StatusCode::FORBIDDEN, why.into()));
    match (token, read_token) {
        _ if is_cross_origin(headers) => {
            forbidden("web pages from other origins may not use the admin API")
        }
        _ if is_open && names_loopback(headers) => Ok(Access::Full),
        _ if is_open => {
            forbidden("without admin.token, the Host must be localhost or a loopback address")
        }
        (Some(token), _) if presents(headers, token) => Ok(Access::Full),
        (_, Some(token)) if presents(headers, token) => match request.method().is_safe() {
            true => Ok(Access::Read),
            false => Access::Read.require_full().map(|()| Access::Read),
        },
        _ => Err(Problem(
            StatusCode::UNAUTHORIZED,
            "send the admin token as Authorization: Bearer TOKEN".into(),
        )),
    }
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
