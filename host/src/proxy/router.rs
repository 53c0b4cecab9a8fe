//! Finds what a request's path asks for: a call, a card, feedback, a file or a webhook.

use std::sync::Arc;
use std::time::SystemTime;

use http::header::{CONNECTION, HeaderValue};
use http::request::Parts;
use http::{Method, StatusCode};
use hyper::body::Incoming;

use super::cors::Cors;
use super::endpoints::{card, feedback, files, webhook};
use super::error::ProxyError;
use super::finish::OpenSession;
use super::inbound::Inbound;
use super::request_id::RequestId;
use super::session::{Role, Session};
use super::target::{Target, find_route};
use super::{grpc, pipeline, version};
use crate::a2a::card::PATHS;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Protocol;
use crate::a2a::push;
use crate::a2a::rest::Resource;
use crate::gateway::files::PATH as FILES;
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
    if !request.uri().path().starts_with("/agents/") && is_special(request.uri().path()) {
        return Box::pin(handle_special(gateway, snapshot, request, peer)).await;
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
            let target =
                route.and_then(|route| Ok(Target::Http { route, resource: resource?, path }));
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

/// Whether it is one that no browser's page calls.
fn is_special(path: &str) -> bool {
    [crate::grpc::SERVICE, FILES, push::PATH].iter().any(|it| path.starts_with(it))
}

async fn handle_special(
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    request: http::Request<Incoming>,
    peer: Peer,
) -> Response {
    let path = request.uri().path().to_owned();
    if let Some(name) = path.strip_prefix(FILES) {
        return files::serve(&snapshot, name, &request.into_parts().0).await;
    }
    if let Some(secret) = path.strip_prefix(push::PATH) {
        return webhook::receive(gateway, snapshot, secret, request, pipeline::consult).await;
    }
    let (request, method) = grpc::as_json_rpc(request);
    let (answered, target) = (method.as_ref().ok().copied(), method.map(Target::Grpc));
    let inbound = Inbound { gateway, snapshot, target, request, peer };
    grpc::response(pipeline::serve(inbound, Envelope::own()).await, answered)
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
