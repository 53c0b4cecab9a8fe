//! The cards that the proxy serves.

use futures_util::future::join_all;
use http::StatusCode;
use http::header::{CACHE_CONTROL, ETAG, HOST, HeaderMap, IF_NONE_MATCH};
use http::uri::Authority;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::agent::Agent;
use super::fault::Fault;
use super::visit::Visit;
use super::{Response, Route, Snapshot, headers, response};
use crate::a2a::card::{Card, Front};
use crate::a2a::media::Modality;

/// A group's card leaves out members that have none to give.
pub async fn serve(
    snapshot: &Snapshot,
    route: &Route,
    caller: &HeaderMap,
) -> Result<Response, Fault> {
    let url = public_url(snapshot, route, caller);
    let known = join_all(route.members.iter().map(|member| member.discover())).await;
    let cards = route.members.iter().zip(&known).filter_map(|(member, known)| {
        let card = known.card.as_ref().filter(|card| card.original().is_some())?;
        Some((member.name.as_str(), card.presentable(&member.config.url, &url)))
    });
    let mut cards: Vec<_> = cards.collect();
    let card = match &route.group {
        _ if cards.is_empty() => return Err(route.members[0].lacks_card(&known[0])),
        Some(group) => Card::merged(&route.name, group.description.as_deref(), cards),
        None => cards.remove(0).1,
    };

    let json = completed(snapshot, route, &url, card).to_string();
    let tag = format!("\"{}\"", hex::encode(&Sha256::digest(&json)[..12]));
    let mut response = match headers::text(caller, IF_NONE_MATCH) {
        Some(tags) if tags.contains(&tag) => {
            response::json(StatusCode::NOT_MODIFIED, String::new())
        }
        _ => response::json(StatusCode::OK, json),
    };
    let freshness = route.members.iter().map(|member| member.config.card_ttl).min();
    headers::set(response.headers_mut(), ETAG, &tag);
    headers::set(
        response.headers_mut(),
        CACHE_CONTROL,
        &format!("max-age={}", freshness.unwrap_or_default().as_secs()),
    );
    Ok(response)
}

pub fn extended(visit: &Visit, agent: &Agent, card: &Card) -> Value {
    let url = public_url(&visit.snapshot, &visit.route, &visit.headers);
    completed(&visit.snapshot, &visit.route, &url, card.presentable(&agent.config.url, &url))
}

fn completed(snapshot: &Snapshot, route: &Route, url: &str, card: Value) -> Value {
    let transcoders = &route.routing.transcoders;
    let consulted = transcoders.specialists().flat_map(|(modality, specialist)| {
        let cards =
            snapshot.routes[specialist].members.iter().filter_map(|it| it.known().card.clone());
        let modes = cards.flat_map(|card| card.input_modes.clone());
        modes.filter(move |mode| mode.contains('/') && Modality::of_file(mode) == modality)
    });
    let consulted = Vec::from_iter(consulted);
    let mut transcodable = transcoders.media_types();
    for mode in &consulted {
        if !transcodable.contains(&mode.as_str()) {
            transcodable.push(mode);
        }
    }
    let front = Front {
        url,
        protocols: &snapshot.config.protocols,
        transcodable: &transcodable,
        bearer: snapshot.authenticator.as_ref().map(|it| it.takes_only_jwts()),
    };
    front.serve(card)
}

/// The route's URL as this caller reaches it.
fn public_url(snapshot: &Snapshot, route: &Route, caller: &HeaderMap) -> String {
    let path = format!("agents/{}", route.name);
    if let Some(public) = &snapshot.config.public_url {
        return public.under(&path).to_string();
    }
    let host = caller.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = host.map_or_else(|| snapshot.config.listen.to_string(), |host| host.to_string());
    // Each proxy in a chain adds its own, and the first is the caller's.
    let forwarded = headers::text(caller, "x-forwarded-proto");
    let secure = forwarded.map_or(snapshot.config.tls.is_some(), |it| it.starts_with("https"));
    format!("{}://{host}/{path}", if secure { "https" } else { "http" })
}
