//! Gives an agent a webhook at the proxy in place of its caller's, and shows the caller its own again.

use bytes::Bytes;
use http::HeaderValue;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::context::RequestContext;
use super::error::ProxyError;
use super::ownership::OwnershipWrite;
use crate::a2a::call::Call;
use crate::a2a::envelope::{self, Envelope};
use crate::a2a::error::Invalid;
use crate::a2a::ids::Ids;
use crate::a2a::json::{Object, TranslateError};
use crate::a2a::protocol::Method;
use crate::a2a::push::{Configs, PATH, PushConfig, Webhook};
use crate::store::{self, Registration};
use crate::upstream::{Content, UpstreamError, UpstreamRequest, UpstreamResponse};

const MAX_WEBHOOK_BYTES: usize = 16 << 10;

const SECRET_DIGITS: usize = 64;

/// What the store keeps a webhook under, so that reading the store does not let anyone post to it.
pub fn id_of(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

/// The call with the proxy's webhook in it. None if it sets none, or the agent may post to the caller itself.
pub async fn register(
    context: &RequestContext,
    request: &UpstreamRequest,
    call: &Call,
    ids: &Ids,
) -> Result<Option<Call>, ProxyError> {
    let is_translated = call.protocol.generation() != request.protocol().generation();
    let sets_one = call.method.sends() || call.method == Method::SetPush;
    if !sets_one || !(is_translated || context.guards_replies()) {
        return Ok(None);
    }
    let RequestContext { gateway, snapshot, route, .. } = context;
    let proxy = snapshot.config.url_for(&request.agent.config, gateway.port.get().copied());
    let proxy = proxy.ok_or(ProxyError::Webhook)?;
    let secret = hex::encode(rand::random::<[u8; SECRET_DIGITS / 2]>());
    let url = proxy.under(&format!("{}{secret}", &PATH[1..])).into();
    let swapped = swap(call, Webhook { url, ..Webhook::default() });
    let swapped = swapped.map_err(|it| Invalid::Params(it.within("params").to_string()))?;
    let Some((params, webhook)) = swapped else { return Ok(None) };
    check(context, &webhook)
        .await
        .map_err(|why| Invalid::Params(format!("the webhook is refused: {why}")))?;

    let ownership =
        call.method.sends().then(|| OwnershipWrite::new(context, call, request, ids, Vec::new()));
    let registration = Registration {
        webhook,
        route: route.name.clone(),
        agent: request.agent.name.clone(),
        caller: context.caller.as_deref().cloned(),
        callers_protocol: call.protocol.generation().json_rpc(),
        agents_protocol: request.protocol().generation().json_rpc(),
        callers_ids: call.ids.clone(),
        agents_ids: ids.clone(),
        ownership: json!(ownership.flatten()),
    };
    let task = task_so_far(context, request, ids).await.unwrap_or_default();
    let id = id_of(&secret);
    let added =
        store::with_timeout(gateway.store.database.add_webhook(&id, &registration, &task)).await;
    added.map_err(|_| ProxyError::StoreUnavailable)?;
    Ok(Some(call.with_params(params)?))
}

/// The call's params with another webhook, and the one that they had.
fn swap(call: &Call, new: Webhook) -> Result<Option<(Bytes, Webhook)>, TranslateError> {
    let mut params = Object::parse(&call.params)?;
    if call.method == Method::SetPush {
        let (task, PushConfig { id, webhook }) = PushConfig::of_task(params, call.protocol)?;
        let params = PushConfig { id, webhook: new }.for_task(task, call.protocol);
        return Ok(Some((params.into_bytes(), webhook)));
    }
    let Some(PushConfig { id, webhook }) = PushConfig::take_from_message(&mut params)? else {
        return Ok(None);
    };
    PushConfig { id, webhook: new }.put_in_message(&mut params, call.protocol)?;
    Ok(Some((params.into_bytes(), webhook)))
}

async fn check(context: &RequestContext, webhook: &Webhook) -> Result<(), String> {
    if json!(webhook).to_string().len() > MAX_WEBHOOK_BYTES {
        return Err(format!("it passes the limit of {MAX_WEBHOOK_BYTES} bytes"));
    }
    let mut in_headers = webhook.token.iter().chain(&webhook.credentials).chain(&webhook.schemes);
    if in_headers.any(|it| HeaderValue::from_str(it).is_err()) {
        return Err("its token or credentials have a character that HTTP does not allow".into());
    }
    let url = webhook.url.parse().map_err(|error| format!("its `url` is malformed: {error}"))?;
    context.snapshot.webhook_client.check(&url).await
}

/// An agent of 1.0 posts only what changes from now on.
async fn task_so_far(
    context: &RequestContext,
    request: &UpstreamRequest,
    ids: &Ids,
) -> Option<String> {
    let (task, envelope) =
        (ids.task.as_ref().filter(|_| request.protocol().is_current())?, Envelope::own());
    let get = Call::compose(&envelope, Method::Get, json!({ "id": task }).into()).ok()?;
    let request = context.request_to(request.agent.clone(), get.protocol).ok()?;
    let prepared = request.prepare(&get, &envelope, ids, None).ok()?;
    let Content::Whole(reply, _) = request.forward(&get, prepared).await.ok()?.content else {
        return None;
    };
    String::from_utf8(envelope::open(get.protocol, 200, &reply).ok()?.ok()?.into_bytes().into())
        .ok()
}

/// The agent's answer without the proxy's webhooks, which only the agent may know.
pub async fn read_back(
    context: &RequestContext,
    call: &Call,
    envelope: &Envelope,
    mut response: UpstreamResponse,
) -> Result<UpstreamResponse, ProxyError> {
    let Content::Whole(bytes, reply) = &mut response.content else { return Ok(response) };
    let has_ours = memchr::memmem::find(bytes, PATH.trim_matches('/').as_bytes()).is_some();
    if call.method.is_push() && !reply.is_error && (has_ours || context.guards_replies()) {
        let unreadable = |error| UpstreamError::Reply { error, reply: Bytes::new() };
        let result = envelope::open(envelope.protocol, 200, bytes).map_err(unreadable)?;
        let result = result.unwrap_or(Object::default().into());
        let mut configs =
            Configs::read(result, call.method, envelope.protocol).map_err(unreadable)?;
        for (_, PushConfig { webhook, .. }) in &mut configs.all {
            let Some((_, secret)) = webhook.url.rsplit_once(PATH) else { continue };
            let found =
                store::look_up(context.gateway.store.database.webhook(&id_of(secret))).await;
            if let Some(found) = found.map_err(|_| ProxyError::StoreUnavailable)? {
                *webhook = found.registration.webhook;
            }
        }
        *bytes = envelope.result(configs.write(call.method, envelope.protocol));
        response.normalize_head(envelope.protocol);
    } else if has_ours {
        *bytes = without_secrets(bytes);
    }
    Ok(response)
}

/// An agent that refuses a webhook may quote its URL.
fn without_secrets(reply: &[u8]) -> Bytes {
    let mut clean = reply.to_vec();
    for start in memchr::memmem::find_iter(reply, PATH).map(|at| at + PATH.len()) {
        let secret = clean.get_mut(start..start + SECRET_DIGITS);
        secret
            .filter(|it| it.iter().all(u8::is_ascii_hexdigit))
            .into_iter()
            .for_each(|it| it.fill(b'x'));
    }
    clean.into()
}
