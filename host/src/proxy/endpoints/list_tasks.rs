//! `ListTasks` in a group or under `[auth]`, where no agent could give the right list: the store
//! names the caller's tasks, and their agents describe them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryFutureExt, stream};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::a2a::call::Call;
use crate::a2a::envelope::{self, Envelope};
use crate::a2a::error::{Invalid, TASK_NOT_FOUND};
use crate::a2a::json::{Json, Object};
use crate::a2a::listing::Wanted;
use crate::a2a::protocol::{Method, Protocol};
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::proxy::guard::{Guards, ReplyGuards};
use crate::proxy::session::Session;
use crate::store::{Listing, Owner};
use crate::telemetry::Span;
use crate::upstream::{Agent, Content, UpstreamResponse};

/// Only an agent knows when a task's status last changed. So the tasks are taken in batches of this many, by their
/// last message, and each batch is put in order.
const MAX_SCANNED: u32 = 500;
const AT_ONCE: usize = 8;

/// A member that is slow to list only leaves out the tasks of a caller's earlier credentials.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// A time in microseconds, and a task's key.
type Place = (i64, String);

/// Where the batch begins, and the last of its tasks that has been listed.
type Cursor = (Place, Option<Place>);

enum Found {
    Task(Object),
    Forgotten,
    /// Any other answer ends the listing, and is the caller's.
    Refused(Box<UpstreamResponse>),
}

pub async fn answer(
    context: &RequestContext,
    call: &Call,
    envelope: &Envelope,
    guards: &Guards<'_>,
    session: &mut Session,
) -> Result<UpstreamResponse, ProxyError> {
    let wanted = Wanted::read(&call.params)?;
    let cursor: Cursor = match &wanted.page_token {
        Some(token) => URL_SAFE_NO_PAD
            .decode(token)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok())
            .filter(|((_, key), _): &Cursor| !key.contains('\0'))
            .ok_or_else(|| Invalid::Params("`pageToken` is not one that this list gave".into()))?,
        None => ((i64::MAX, String::new()), None),
    };
    let (batch, after) = cursor;
    let listing = Listing {
        agents: context.members().map(|member| member.name.as_str()).collect(),
        caller: &context.task_owner(),
        also: &listed_by_agents(context, call, envelope).await,
        context: call.ids.context.as_deref(),
    };
    let known =
        context.gateway.store.database.tasks(&listing, (batch.0, &batch.1), MAX_SCANNED + 1).await;
    let (total, rows) = known.map_err(|_| ProxyError::StoreUnavailable)?;

    let listed = context.members().filter(|member| rows.iter().any(|row| row.agent == member.name));
    join_all(listed.map(|member| member.discover())).await;

    let (scanned, span) = (rows.len().min(MAX_SCANNED as usize), session.span.clone());
    let found = stream::iter(0..scanned).map(|index| {
        get(context, &rows[index], &wanted, envelope, guards, &span).map_ok(move |it| (index, it))
    });
    let (mut found, mut newest, mut matches) = (found.buffered(AT_ONCE), BTreeMap::new(), 0);
    let mut is_cut = false;
    while let Some((index, (response, guards))) = found.next().await.transpose()? {
        // Filtered first, so that no guard refuses the list over something that it will not show.
        let shown = match open(response, envelope)? {
            Found::Task(task) => wanted.shown(task),
            Found::Forgotten => None,
            Found::Refused(response) => return judged(*response, guards, session).await,
        };
        let Some((changed, task)) = shown else { continue };
        let changed = changed.and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        let place =
            (changed.map_or(rows[index].used, |it| it.as_micros() as i64), rows[index].key.clone());
        matches += 1;
        if after.as_ref().is_none_or(|after| place < *after) {
            newest.insert(place, (task, guards));
        }
        if newest.len() > wanted.page_size {
            is_cut = newest.pop_first().is_some();
        }
    }
    let next: Option<Cursor> = match rows[..scanned].last() {
        _ if is_cut => Some((batch.clone(), newest.keys().next().cloned())),
        Some(last) if scanned < rows.len() => Some(((last.used, last.key.clone()), None)),
        _ => None,
    };
    let next = next.map(|it| URL_SAFE_NO_PAD.encode(json!(it).to_string()));
    let is_whole = scanned == rows.len() && batch.0 == i64::MAX;
    let total: Value = if is_whole { matches.into() } else { total.into() };

    let mut tasks = Vec::new();
    for (task, guards) in newest.into_values().rev() {
        let response =
            judged(UpstreamResponse::own(envelope, task.into()), guards, session).await?;
        match open(response, envelope)? {
            Found::Task(task) => tasks.push(task.into()),
            Found::Forgotten => {}
            Found::Refused(response) => return Ok(*response),
        }
    }
    let page = Object::of([
        ("tasks", Json::Array(tasks)),
        ("nextPageToken", next.unwrap_or_default().into()),
        ("pageSize", json!(wanted.page_size).into()),
        ("totalSize", total.into()),
    ]);
    Ok(UpstreamResponse::own(envelope, page.into()))
}

async fn judged(
    mut response: UpstreamResponse,
    guards: Option<Box<ReplyGuards>>,
    session: &mut Session,
) -> Result<UpstreamResponse, ProxyError> {
    if let Some(mut guards) = guards {
        guards.judge(&mut response, session).await?;
    }
    Ok(response)
}

/// Without `[auth]`, only an agent can tell that a caller with a new token is the same as before.
/// Gives each agent's name with the latest tasks that it lists for the caller's credentials.
async fn listed_by_agents(
    context: &RequestContext,
    call: &Call,
    envelope: &Envelope,
) -> Vec<(String, String)> {
    if context.caller.is_some() || context.task_owner().is_empty() {
        return Vec::new();
    }
    let ask = async |agent: &Arc<Agent>| {
        let params = json!({ "contextId": call.ids.context, "pageSize": 100, "historyLength": 0 });
        let list = compose(envelope, Method::List, params).ok()?;
        let request = context.request_to(context.own_view_of(agent).await, list.protocol).ok()?;
        let prepared = request.prepare(&list, envelope, &list.ids, None).ok()?;
        let response = timeout(LIST_TIMEOUT, request.forward(&list, prepared)).await.ok()?.ok()?;
        let Found::Task(mut page) = open(response, envelope).ok()? else { return None };
        let tasks = page.take("tasks")?.into_array().ok()?.into_iter().take(100);
        let ids = tasks.filter_map(|task| task.into_object().ok()?.take_string("id").ok()?);
        Some(Vec::from_iter(ids.map(|id| (agent.name.clone(), id))))
    };
    join_all(context.members().map(ask)).await.into_iter().flatten().flatten().collect()
}

fn compose(envelope: &Envelope, method: Method, params: Value) -> Result<Call, Invalid> {
    match envelope.protocol {
        Protocol::Rest => Call::of_params(method, params.to_string().into(), 0),
        _ => Call::compose(envelope, method, params.into()),
    }
}

async fn get(
    context: &RequestContext,
    row: &Owner,
    wanted: &Wanted,
    envelope: &Envelope,
    guards: &Guards<'_>,
    span: &Span,
) -> Result<(UpstreamResponse, Option<Box<ReplyGuards>>), ProxyError> {
    let agent = context
        .members()
        .find(|member| member.name == row.agent)
        .ok_or(ProxyError::StoreUnavailable)?;
    let params = json!({ "id": row.ids.task, "historyLength": wanted.history_length });
    let call = compose(envelope, Method::Get, params)?;
    let (mut call, agent) = (Cow::Owned(call), context.own_view_of(agent).await);
    let guards = guards.prepare_for_reply(&agent, &mut call);
    let mut request = context.request_to(agent, call.protocol)?;
    request.span = span.clone();
    let prepared = request.prepare(&call, envelope, &row.ids, None)?;
    Ok((request.forward(&call, prepared).await?, guards))
}

fn open(response: UpstreamResponse, envelope: &Envelope) -> Result<Found, ProxyError> {
    let opened = match &response.content {
        Content::Whole(bytes, reply) => envelope::open(
            if envelope.is_bare() { Protocol::Rest } else { Protocol::V1 },
            response.head.status.as_u16(),
            bytes,
        )
        .ok()
        .filter(|it| it.is_err() == reply.is_error),
        Content::Stream(_) => {
            return Err(ProxyError::Unsupported("an agent gave a task as a stream"));
        }
        Content::Unusable(..) => None,
    };
    Ok(match opened.map(|result| result.map(Json::into_object)) {
        Some(Ok(Ok(task))) => Found::Task(task),
        Some(Err(error)) if error.code == TASK_NOT_FOUND => Found::Forgotten,
        _ => Found::Refused(response.into()),
    })
}
