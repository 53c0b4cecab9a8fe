//! Finds what a request's path asks for: a call, a card or feedback.

use std::sync::Arc;
use std::time::SystemTime;

use http::header::{CONNECTION, HeaderValue};
use http::request::Parts;
use http::{Method, StatusCode};
use hyper::body::Incoming;

use super::cors::Cors;
use super::endpoints::{card, feedback};
use super::error::ProxyError;
use super::finish::OpenSession;
use super::inbound::{Inbound, Target};
use super::request_id::RequestId;
use super::session::{Role, Session};
use super::{pipeline, version};
use crate::a2a::card::PATHS;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Protocol;
use crate::a2a::rest::Resource;
use crate::gateway::{Gateway, Route, Snapshot};
use crate::net::{Peer, Response, body};
use crate::telemetry::Span;
use crate::upstream::CorsTarget;

/// What a path asks for.
enum Wanted {
    Feedback,
    Card,
    Call(Result<Option<Resource>, ProxyError>, String),
}

pub async fn handle(
    gateway: Arc<Gateway>,
    mut request: http::Request<Incoming>,
    peer: Peer,
) -> Response {
    gateway.note_use();
    let snapshot = gateway.snapshot();
    if let Some(query) = request.uri().query().map(String::from) {
        version::take_from_query(&query, request.headers_mut());
    }
    let (route, path) = find_route(&snapshot, request.uri().path());
    let wanted = match path {
        _ if request.uri().path() == "/feedback" => Wanted::Feedback,
        _ if PATHS.contains(&path) => Wanted::Card,
        _ => Wanted::Call(find_resource(request.method(), path), path.to_owned()),
    };
    let target = match &wanted {
        Wanted::Feedback => None,
        Wanted::Card => Some(CorsTarget::Card),
        Wanted::Call(_, path) => {
            Some(CorsTarget::Call(if path.is_empty() { Protocol::V1 } else { Protocol::Rest }))
        }
    };
    let cors = Cors::of(&snapshot, route.as_ref().ok().map(|it| &**it).zip(target), &request);
    if let Some(cors) = &cors
        && let Some(answer) = Box::pin(cors.preflight()).await
    {
        return answer;
    }

    let mut response = match wanted {
        Wanted::Feedback => Box::pin(feedback::handle(&gateway, request)).await,
        Wanted::Card => Box::pin(serve_card(&snapshot, route, &request.into_parts().0)).await,
        Wanted::Call(resource, path) => {
            let protocol =
                if matches!(resource, Ok(Some(_))) { Protocol::Rest } else { Protocol::V1 };
            let target = route.and_then(|route| Ok(Target { route, resource: resource?, path }));
            pipeline::serve(
                Inbound { gateway, snapshot, target, request, peer },
                Envelope::new(protocol),
            )
            .await
        }
    };
    if let Some(cors) = cors {
        Box::pin(cors.add_headers(&mut response)).await;
    }
    response
}

/// The route, and the path under its own.
fn find_route<'a>(snapshot: &Snapshot, path: &'a str) -> (Result<Arc<Route>, ProxyError>, &'a str) {
    let is_open = |route: &&Arc<Route>| route.protection.closed_by.is_empty();
    let (name, path) = match path.strip_prefix("/agents/") {
        // The JavaScript SDK puts the card's path in place of the URL's last segment.
        Some(path) if PATHS.contains(&path) => {
            let mut open = snapshot.routes.values().filter(is_open);
            let only = open.next().filter(|_| open.next().is_none());
            return (only.cloned().ok_or(ProxyError::NeedsSlash), path);
        }
        Some(path) => {
            path.split_once('/').map_or((Some(path), ""), |(name, rest)| (Some(name), rest))
        }
        None => (snapshot.config.default.as_deref(), path),
    };
    let route =
        name.ok_or(ProxyError::UnknownPath).and_then(|name| match snapshot.routes.get(name) {
            Some(route) if is_open(&route) => Ok(route.clone()),
            Some(_) => Err(ProxyError::OnlyThroughGroup(name.into())),
            None => Err(ProxyError::UnknownAgent(excerpt(name, 80))),
        });
    // Clients join a URL that ends in a slash to a path that starts with one.
    (route, path.trim_start_matches('/'))
}

/// None for JSON-RPC.
fn find_resource(verb: &Method, path: &str) -> Result<Option<Resource>, ProxyError> {
    match path {
        "" if verb == Method::POST => Ok(None),
        "" => Err(ProxyError::WrongVerb("POST")),
        _ => Resource::find(verb.as_str(), path)
            .map(Some)
            .map_err(|verb| verb.map_or(ProxyError::UnknownPath, ProxyError::WrongVerb)),
    }
}

async fn serve_card(
    snapshot: &Snapshot,
    route: Result<Arc<Route>, ProxyError>,
    request: &Parts,
) -> Response {
    let served = match (route, &request.method) {
        (Ok(route), &Method::GET | &Method::HEAD) => {
            card::serve(snapshot, &route, &request.headers).await
        }
        (route, _) => route.and(Err(ProxyError::WrongVerb("GET"))),
    };
    served.unwrap_or_else(|error| {
        let mut response = error.response(&Envelope::default());
        // Outside JSON-RPC, a client would take an error with status 200 for the card.
        if response.status() == StatusCode::OK {
            *response.status_mut() = StatusCode::BAD_GATEWAY;
        }
        response
    })
}

/// Answers a request on a connection that is over the limit.
pub fn turn_away(gateway: Arc<Gateway>, request: http::Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    body::discard(&head.headers, body);
    let snapshot = gateway.snapshot();
    let error = ProxyError::TooManyConnections(snapshot.config.limits.connections);
    let session =
        Session::new(gateway, RequestId::new(SystemTime::now()), Span::default(), Role::Caller);
    OpenSession::new(session, &snapshot, pipeline::consult).session.fail(&error);
    let mut response = error.response(&Envelope::default());
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
