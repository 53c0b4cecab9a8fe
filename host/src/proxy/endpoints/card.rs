//! The cards that the proxy serves.

use std::sync::Arc;

use futures_util::future::join_all;
use http::StatusCode;
use http::header::{CACHE_CONTROL, ETAG, HOST, HeaderMap, IF_NONE_MATCH, USER_AGENT, VARY};
use http::uri::Authority;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::a2a::call::Call;
use crate::a2a::card::{Card, Front, Reader};
use crate::a2a::envelope::Envelope;
use crate::a2a::media::Modality;
use crate::gateway::{Route, Snapshot};
use crate::net::{Response, headers};
use crate::proxy::context::RequestContext;
use crate::proxy::error::{ProxyError, json_response};
use crate::proxy::{auth, version};
use crate::upstream::{
    Agent, AgentProblem, Local, UpstreamRequest, UpstreamResponse, discover_members,
};

/// A group's card leaves out members that have none to give.
pub async fn serve(
    snapshot: &Snapshot,
    route: &Route,
    caller: &HeaderMap,
) -> Result<Response, ProxyError> {
    let url = public_url(snapshot, route, caller);
    discover_members(&route.members).await;
    let mut members = route.members.clone();
    // Under `[auth]`, callers' credentials are not for agents.
    let mut is_private =
        snapshot.authenticator.is_none() && members.iter().any(|it| it.has_private_card());
    if is_private {
        members = join_all(
            members.iter().map(|member| member.as_seen_by(caller, route.members.len() > 1)),
        )
        .await;
    }
    if snapshot.authenticator.is_some() {
        (members, is_private) = shown_under_auth(snapshot, route, caller).await?;
    }
    let cards = members.iter().filter_map(|member| {
        let state = member.card_state();
        let is_refused = matches!(state.problem, Some(AgentProblem::CardRefused(..)));
        let card = state.card.clone().filter(|card| card.original().is_some() && !is_refused)?;
        Some((
            card.has_bare_scopes(),
            (member.name.as_str(), card.presentable(&member.config.url, &url)),
        ))
    });
    let (bare_scopes, mut cards): (Vec<_>, Vec<_>) = cards.unzip();
    let card = match &route.group {
        _ if cards.is_empty() => return Err(members[0].lacks_card().into()),
        Some(group) => Card::merged(&route.name, group.description.as_deref(), cards),
        None => cards.remove(0).1,
    };

    let mut card = completed(snapshot, route, &url, card);
    reader(caller, bare_scopes.contains(&true)).fit(&mut card);
    let json = card.to_string();
    // A cache must not give the card without CORS headers to a page, either.
    let vary = match json.contains("securityRequirements") {
        true => "A2A-Version, Origin, User-Agent",
        false => "A2A-Version, Origin",
    };
    let tag = format!("\"{}\"", hex::encode(&Sha256::digest(&json)[..12]));
    let mut response = match headers::text(caller, IF_NONE_MATCH) {
        Some(tags) if tags.contains(&tag) => json_response(StatusCode::NOT_MODIFIED, String::new()),
        _ => json_response(StatusCode::OK, json),
    };
    let freshness = route.members.iter().map(|member| member.config.card_ttl).min();
    headers::set(response.headers_mut(), ETAG, &tag);
    let caching = match is_private {
        true => "private, no-store".into(),
        false => format!("max-age={}", freshness.unwrap_or_default().as_secs()),
    };
    headers::set(response.headers_mut(), CACHE_CONTROL, &caching);
    headers::set(response.headers_mut(), VARY, vary);
    response.extensions_mut().insert(Local);
    Ok(response)
}

/// The members whose cards the caller may see, and whether others would see different ones. A card that
/// its agent gives only for the proxy's credentials is for those who may call that agent.
async fn shown_under_auth(
    snapshot: &Snapshot,
    route: &Route,
    headers: &HeaderMap,
) -> Result<(Vec<Arc<Agent>>, bool), ProxyError> {
    let is_secret = async |member: &Arc<Agent>| {
        member.card_state().original().is_some() && !member.is_card_public().await
    };
    let secrets = join_all(route.members.iter().map(is_secret)).await;
    if !secrets.contains(&true) {
        return Ok((route.members.clone(), false));
    }
    let caller = auth::authenticate(snapshot, Some(route), headers).await;
    let may_call =
        |member| caller.as_ref().is_ok_and(|it| auth::lets_in(route, member, it.as_deref()));
    let shown =
        route.members.iter().zip(secrets).filter(|(it, is_secret)| !is_secret || may_call(it));
    let shown = Vec::from_iter(shown.map(|(member, _)| member.clone()));
    if shown.iter().all(|member| member.card_state().original().is_none()) {
        return Err(caller.err().unwrap_or_else(|| ProxyError::NotAllowed(route.name.clone())));
    }
    Ok((shown, true))
}

/// The Go SDK states no version, and fails on a card whose scopes have the specification's form. So do
/// the other clients, if any, of an agent that writes `bare_scopes` itself.
fn reader(caller: &HeaderMap, bare_scopes: bool) -> Reader {
    let is_current = version::asks_for_current(caller);
    let is_go =
        headers::text(caller, USER_AGENT).is_some_and(|it| it.starts_with("Go-http-client/"));
    Reader { is_current, has_bare_scopes: is_go || (bare_scopes && !is_current) }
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
        let mut served =
            completed(snapshot, route, &url, card.presentable(&agent.config.url, &url));
        reader(headers, card.has_bare_scopes()).fit(&mut served);
        served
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
        name: &route.name,
        url,
        protocols: &snapshot.config.protocols,
        transcodable: &transcodable,
        bearer: snapshot.authenticator.as_ref().map(|it| it.takes_only_jwts()),
        allows_push: !snapshot.guards_replies(route)
            || route.members.iter().all(|it| snapshot.config.url_for(&it.config, None).is_some()),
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
