//! The cards that the proxy serves.

use futures_util::future::join_all;
use http::StatusCode;
use http::header::{CACHE_CONTROL, ETAG, HOST, HeaderMap, IF_NONE_MATCH};
use http::uri::Authority;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::a2a::call::Call;
use crate::a2a::card::{Card, Front};
use crate::a2a::envelope::Envelope;
use crate::a2a::media::Modality;
use crate::gateway::{Route, Snapshot};
use crate::net::{Response, headers};
use crate::proxy::context::RequestContext;
use crate::proxy::error::{ProxyError, json_response};
use crate::upstream::{UpstreamRequest, UpstreamResponse};

/// A group's card leaves out members that have none to give.
pub async fn serve(
    snapshot: &Snapshot,
    route: &Route,
    caller: &HeaderMap,
) -> Result<Response, ProxyError> {
    let url = public_url(snapshot, route, caller);
    join_all(route.members.iter().map(|member| member.discover())).await;
    let cards = route.members.iter().filter_map(|member| {
        let card = member.card_state().card.clone().filter(|card| card.original().is_some())?;
        Some((member.name.as_str(), card.presentable(&member.config.url, &url)))
    });
    let mut cards: Vec<_> = cards.collect();
    let card = match &route.group {
        _ if cards.is_empty() => return Err(route.members[0].lacks_card().into()),
        Some(group) => Card::merged(&route.name, group.description.as_deref(), cards),
        None => cards.remove(0).1,
    };

    let json = completed(snapshot, route, &url, card).to_string();
    let tag = format!("\"{}\"", hex::encode(&Sha256::digest(&json)[..12]));
    let mut response = match headers::text(caller, IF_NONE_MATCH) {
        Some(tags) if tags.contains(&tag) => json_response(StatusCode::NOT_MODIFIED, String::new()),
        _ => json_response(StatusCode::OK, json),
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

/// The agent's extended card, presented as its public one is.
pub async fn fetch_extended(
    context: &RequestContext,
    request: UpstreamRequest,
    call: &Call,
    envelope: &Envelope,
) -> Result<UpstreamResponse, ProxyError> {
    let RequestContext { snapshot, route, headers, .. } = context;
    let (agent, url) = (request.agent.clone(), public_url(snapshot, route, headers));
    let prepared = request.prepare(call, envelope, &call.ids, None)?;
    let served = request.forward(call, prepared).await?.with_card(envelope, |card| {
        completed(snapshot, route, &url, card.presentable(&agent.config.url, &url))
    });
    Ok(served.map_err(|problem| agent.error(problem))?)
}

fn completed(snapshot: &Snapshot, route: &Route, url: &str, card: Value) -> Value {
    let transcoders = &route.policies.transcoders;
    let consulted = transcoders.specialists().flat_map(|(modality, specialist)| {
        let cards = snapshot.routes[specialist]
            .members
            .iter()
            .filter_map(|it| it.card_state().card.clone());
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
        allows_push: !snapshot.guards_replies(route),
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
