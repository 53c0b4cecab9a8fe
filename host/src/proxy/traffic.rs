//! The traffic listener's routes.

use std::net::SocketAddr;
use std::sync::Arc;

use http::header::{CACHE_CONTROL, ETAG, HOST, HeaderMap, IF_NONE_MATCH};
use http::uri::Authority;
use http::{Method, StatusCode};
use hyper::body::Incoming;
use sha2::{Digest, Sha256};

use super::fault::Fault;
use super::{Gateway, Response, Route, Snapshot, body, exchange, feedback, headers};
use crate::a2a::card::{self, Card};
use crate::a2a::error::{RpcId, excerpt};

pub async fn handle(
    gateway: Arc<Gateway>,
    request: http::Request<Incoming>,
    peer: SocketAddr,
) -> Response {
    if request.uri().path() == "/feedback" {
        return feedback::handle(&gateway, request).await;
    }
    let snapshot = gateway.snapshot();
    let path = request.uri().path();
    let (name, rest) = match path.strip_prefix("/agents/") {
        Some(path) => {
            path.split_once('/').map_or((Some(path), ""), |(name, rest)| (Some(name), rest))
        }
        None => (snapshot.config.default.as_deref(), path.trim_start_matches('/')),
    };
    let route = name.ok_or(Fault::UnknownPath).and_then(|name| {
        snapshot.routes.get(name).cloned().ok_or_else(|| Fault::UnknownAgent(excerpt(name, 80)))
    });
    let is_card = card::PATHS.contains(&rest);
    let route = route.and_then(|route| {
        if rest.is_empty() || is_card { Ok(route) } else { Err(Fault::UnknownPath) }
    });
    let answered = match (route, request.method()) {
        (route, &Method::POST) if !is_card => {
            return exchange::run(gateway, snapshot, route, request, peer).await;
        }
        (Ok(route), &Method::GET | &Method::HEAD) if is_card => {
            card(&snapshot, &route, request.headers()).await
        }
        (Ok(_), _) => Err(Fault::WrongVerb(if is_card { "GET" } else { "POST" })),
        (Err(fault), _) => Err(fault),
    };
    answered.unwrap_or_else(|fault| {
        let mut response = fault.response(&RpcId::default());
        // Outside JSON-RPC, a client would take an error with status 200 for the card.
        if response.status() == StatusCode::OK {
            *response.status_mut() = StatusCode::BAD_GATEWAY;
        }
        response
    })
}

async fn card(snapshot: &Snapshot, route: &Route, caller: &HeaderMap) -> Result<Response, Fault> {
    let known = route.agent.discover().await;
    let card = known.card.as_ref().filter(|card| card.original().is_some());
    let card = card.ok_or_else(|| route.agent.lacks_card(&known))?;
    let json = served_card(snapshot, route, caller, card).to_string();
    let tag = format!("\"{}\"", hex::encode(&Sha256::digest(&json)[..12]));
    let mut response = match headers::text(caller, IF_NONE_MATCH) {
        Some(tags) if tags.contains(&tag) => body::json(StatusCode::NOT_MODIFIED, String::new()),
        _ => body::json(StatusCode::OK, json),
    };
    let freshness = format!("max-age={}", route.agent.config.card_ttl.as_secs());
    headers::set(response.headers_mut(), ETAG, &tag);
    headers::set(response.headers_mut(), CACHE_CONTROL, &freshness);
    Ok(response)
}

/// An agent's card as this caller should see it.
pub(super) fn served_card(
    snapshot: &Snapshot,
    route: &Route,
    caller: &HeaderMap,
    card: &Card,
) -> serde_json::Value {
    let path = format!("agents/{}", route.agent.name);
    let url = match &snapshot.config.public_url {
        Some(public) => public.under(&path).to_string(),
        None => {
            let host = caller.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
            let host =
                host.map_or_else(|| snapshot.config.listen.to_string(), |host| host.to_string());
            let secure = caller.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
            format!("{}://{host}/{path}", if secure { "https" } else { "http" })
        }
    };
    card.served(&url, &route.routing.transcoders.media_types())
}
