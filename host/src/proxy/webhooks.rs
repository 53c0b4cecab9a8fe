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
use crate::a2a::push::{Configs, PATH, PushConfig, SECRET_DIGITS, Webhook, without_secrets};
use crate::store::{self, Registration};
use crate::upstream::{Content, UpstreamError, UpstreamRequest, UpstreamResponse};

const MAX_WEBHOOK_BYTES: usize = 16 << 10;

/// What the store keeps a webhook under, so that reading the store does not let anyone post to it.
pub fn id_of(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

/// The call with the proxy's webhook in it, and that webhook's id. None if it sets none, or the agent may post to the caller itself.
pub async fn register(
    context: &RequestContext,
    request: &UpstreamRequest,
    call: &Call,
    ids: &Ids,
) -> Result<Option<(Call, String)>, ProxyError> {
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
        state: None,
        message: None,
        is_closed: false,
    };
    let id = id_of(&secret);
    let added = store::with_timeout(gateway.store.database.add_webhook(&id, &registration)).await;
    added.map_err(|_| ProxyError::StoreUnavailable)?;
    Ok(Some((call.with_params(params)?, id)))
}

/// Notes the task that the agent's answer names, so that it can be asked about though no post ever comes.
pub async fn note_task(context: &RequestContext, id: &str, task: String) {
    let database = &context.gateway.store.database;
    if let Ok(Some(mut webhook)) = store::with_timeout(database.webhook(id)).await
        && webhook.registration.agents_ids.task.is_none()
    {
        webhook.registration.agents_ids.task = Some(task);
        let _ = store::with_timeout(database.enqueue(id, &webhook, &[], u64::MAX)).await;
    }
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

/// The agent's answer without the proxy's webhooks, which only the agent may know.
pub async fn read_back(
    context: &RequestContext,
    call: &Call,
    envelope: &Envelope,
    mut response: UpstreamResponse,
) -> Result<UpstreamResponse, ProxyError> {
    if let Content::Stream(stream) = &mut response.content {
        stream.hide_webhooks();
    }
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
                store::look_up(context.gateway.store.database.registration(&id_of(secret))).await;
            if let Some(found) = found.map_err(|_| ProxyError::StoreUnavailable)? {
                *webhook = found.webhook;
            }
        }
        *bytes = envelope.result(configs.write(call.method, envelope.protocol));
        response.normalize_head(envelope.protocol);
    } else if has_ours {
        *bytes = without_secrets(std::mem::take(bytes));
    }
    Ok(response)
}
