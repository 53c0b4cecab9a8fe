//! The traffic listener's routes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::header::{CONNECTION, HeaderValue};
use http::{Method, StatusCode};
use hyper::body::Incoming;

use super::fault::Fault;
use super::record::Record;
use super::trace::Span;
use super::visit::Target;
use super::{Gateway, Response, body, cards, exchange, feedback};
use crate::a2a::card;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Protocol;
use crate::a2a::rest::Resource;

pub async fn handle(
    gateway: Arc<Gateway>,
    request: http::Request<Incoming>,
    peer: SocketAddr,
) -> Response {
    gateway.is_in_use.store(true, Ordering::Relaxed);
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
    let route = name.ok_or(Fault::UnknownPath).and_then(|name| {
        snapshot.routes.get(name).cloned().ok_or_else(|| Fault::UnknownAgent(excerpt(name, 80)))
    });

    if card::PATHS.contains(&path) {
        let served = match (route, verb) {
            (Ok(route), &Method::GET | &Method::HEAD) => {
                Box::pin(cards::serve(&snapshot, &route, request.headers())).await
            }
            (route, _) => route.and(Err(Fault::WrongVerb("GET"))),
        };
        return served.unwrap_or_else(|fault| {
            let mut response = fault.response(&Envelope::default());
            // Outside JSON-RPC, a client would take an error with status 200 for the card.
            if response.status() == StatusCode::OK {
                *response.status_mut() = StatusCode::BAD_GATEWAY;
            }
            response
        });
    }

    let resource = match path {
        "" if verb == Method::POST => Ok(None),
        "" => Err(Fault::WrongVerb("POST")),
        _ => Resource::find(verb.as_str(), path)
            .map(Some)
            .map_err(|verb| verb.map_or(Fault::UnknownPath, Fault::WrongVerb)),
    };
    let envelope =
        Envelope::new(if matches!(resource, Ok(Some(_))) { Protocol::Rest } else { Protocol::V1 });
    let target =
        route.and_then(|route| Ok(Target { route, resource: resource?, path: path.to_owned() }));
    exchange::run(gateway, snapshot, target, envelope, request, peer).await
}

/// Answers a request on a connection that is over the limit.
pub fn turn_away(gateway: Arc<Gateway>, request: http::Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    body::discard(&head.headers, body);
    let fault = Fault::Crowded(gateway.snapshot().config.limits.connections);
    Record::new(gateway, Span::default()).fail(&fault);
    let mut response = fault.response(&Envelope::default());
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
