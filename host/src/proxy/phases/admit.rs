//! Lets a call in: who is calling, what they ask, and whose task that is about.

use std::sync::Arc;

use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::net::{body, headers};
use crate::proxy::context::{RequestContext, Sender};
use crate::proxy::error::ProxyError;
use crate::proxy::headers::UNIT;
use crate::proxy::inbound::Inbound;
use crate::proxy::ownership::{self, Ownership};
use crate::proxy::session::{Role, Session};
use crate::proxy::target::Target;
use crate::proxy::{auth, version};
use crate::store;

/// Nothing of the body has been read when a caller is refused.
pub async fn read(
    inbound: Inbound,
    envelope: &mut Envelope,
    session: &mut Session,
) -> Result<(Arc<RequestContext>, Call), ProxyError> {
    let route = inbound.target.as_ref().ok().and_then(Target::route);
    match auth::authenticate(&inbound.snapshot, route, inbound.request.headers()).await {
        Ok(caller) => inbound.read(caller, envelope, session).await,
        Err(error) => {
            let (head, body) = inbound.request.into_parts();
            body::discard(&head.headers, body);
            Err(error)
        }
    }
}

/// Notes the call in its session, and refuses one that its route cannot serve.
pub fn check(
    context: &RequestContext,
    call: &Call,
    session: &mut Session,
) -> Result<(), ProxyError> {
    note(context, call, session);
    if let Sender::Caller = context.sender {
        version::check_served(context, context.spoken(call))?;
    }
    if context.members().next().is_none() {
        return Err(ProxyError::NotAllowed(context.route.name.clone()));
    }
    match &context.route.protection.unconfirmed {
        Some(guard) => Err(ProxyError::GuardUnconfirmed(guard.clone())),
        None => Ok(()),
    }
}

pub fn note(context: &RequestContext, call: &Call, session: &mut Session) {
    session.address(&context.route);
    session.quotas.clone_from(&context.quotas);
    session.file_names = context.masks_fields().then(Box::default);
    if let Some(message) = &call.message {
        session.set_parts(message);
    }
    let message_id = call.message_id.as_ref().and_then(|json| serde_json::from_slice(json).ok());
    let unit = headers::text(&context.headers, UNIT).filter(|unit| !unit.is_empty());
    let summary = &mut session.call;
    summary.method = Some(call.method);
    summary.protocol = Some(context.spoken(call));
    summary.caller.clone_from(&context.caller);
    summary.bytes = call.body.len() as u64;
    summary.ids.clone_from(&call.ids);
    summary.keeps_ids = call.protocol.is_01() || call.method.is_shared();
    summary.message_id =
        message_id.map(|id: compact_str::CompactString| store::into_key(id.as_str().into()).into());
    summary.named_unit = unit.map(|unit| store::into_key(unit).into_owned());
    summary.is_in_experiment =
        context.route.experiment.is_some() && matches!(session.role, Role::Caller);
}

/// Looks up the task's owner, and fills in what the stored task says about the call, such as its protocol.
pub async fn find_owner(
    context: &RequestContext,
    call: &mut Call,
    envelope: &mut Envelope,
    session: &mut Session,
) -> Result<Ownership, ProxyError> {
    let ownership = ownership::look_up(context, call).await?;
    ownership.fill_in(context, call, envelope);
    session.call.protocol = Some(context.spoken(call));
    Ok(ownership)
}
