//! Finds what a request's path asks for: a call, a card or feedback.

use std::sync::Arc;

use http::header::{CONNECTION, HeaderValue};
use http::{Method, StatusCode};
use hyper::body::Incoming;

use super::call_log::CallLog;
use super::endpoints::{card, feedback};
use super::error::ProxyError;
use super::inbound::{Inbound, Target};
use super::pipeline;
use crate::a2a::card::PATHS;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Protocol;
use crate::a2a::rest::Resource;
use crate::gateway::Gateway;
use crate::net::{Peer, Response, body};
use crate::telemetry::Span;

pub async fn handle(
    gateway: Arc<Gateway>,
    request: http::Request<Incoming>,
    peer: Peer,
) -> Response {
    gateway.note_use();
    let (snapshot, path, verb) = (gateway.snapshot(), request.uri().path(), request.method());
    let (name, path) = match path.strip_prefix("/agents/") {
        _ if path == "/feedback" => return Box::pin(feedback::handle(&gateway, request)).await,
        Some(path) => {
            path.split_once('/').map_or((Some(path), ""), |(name, rest)| (Some(name), rest))
        }
        None => (snapshot.config.default.as_deref(), path),
    };
    // Clients join a URL that ends in a slash to a path that starts with one.
    let path = path.trim_start_matches('/');
    let route = name.ok_or(ProxyError::UnknownPath).and_then(|name| {
        snapshot
            .routes
            .get(name)
            .cloned()
            .ok_or_else(|| ProxyError::UnknownAgent(excerpt(name, 80)))
    });

    if PATHS.contains(&path) {
        let served = match (route, verb) {
            (Ok(route), &Method::GET | &Method::HEAD) => {
                Box::pin(card::serve(&snapshot, &route, request.headers())).await
            }
            (route, _) => route.and(Err(ProxyError::WrongVerb("GET"))),
        };
        return served.unwrap_or_else(|error| {
            let mut response = error.response(&Envelope::default());
            // Outside JSON-RPC, a client would take an error with status 200 for the card.
            if response.status() == StatusCode::OK {
                *response.status_mut() = StatusCode::BAD_GATEWAY;
            }
            response
        });
    }

    let resource = match path {
        "" if verb == Method::POST => Ok(None),
        "" => Err(ProxyError::WrongVerb("POST")),
        _ => Resource::find(verb.as_str(), path)
            .map(Some)
            .map_err(|verb| verb.map_or(ProxyError::UnknownPath, ProxyError::WrongVerb)),
    };
    let envelope =
        Envelope::new(if matches!(resource, Ok(Some(_))) { Protocol::Rest } else { Protocol::V1 });
    let target =
        route.and_then(|route| Ok(Target { route, resource: resource?, path: path.to_owned() }));
    pipeline::serve(Inbound { gateway, snapshot, target, request, peer }, envelope).await
}

/// Answers a request on a connection that is over the limit.
pub fn turn_away(gateway: Arc<Gateway>, request: http::Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    body::discard(&head.headers, body);
    let error = ProxyError::TooManyConnections(gateway.snapshot().config.limits.connections);
    CallLog::new(gateway, Span::default()).failed(&error);
    let mut response = error.response(&Envelope::default());
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
