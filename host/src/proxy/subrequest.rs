//! Messages that the proxy sends by itself: to a specialist or a judge, or in an evaluation.
//!
//! They go through the same pipeline as a caller's, and the proxy waits for their answers.

use std::sync::Arc;

use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::json::{Json, Object};
use crate::a2a::media::Modality;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::translate;
use crate::gateway::{Guard, PolicyConfig, Route};
use crate::net::buffer;
use crate::proxy::auth;
use crate::proxy::context::{Inherited, RequestContext, SelectedPolicy, Sender};
use crate::proxy::error::ProxyError;
use crate::proxy::request_id::RequestId;
use crate::upstream::UpstreamError;

/// The caller's other headers, its credentials above all, were meant for the agent that it called.
const PASSED_ON: [&str; 5] =
    ["accept-language", "baggage", "traceparent", "tracestate", "x-forwarded-for"];

pub struct Subrequest {
    pub context: RequestContext,
    /// A `SendMessage` of 1.0.
    pub call: Call,
}

impl Subrequest {
    /// The specialist gets the part and the message's text. The policy also sees the message's
    /// metadata and headers, so that it decides as it did for the message. `guards` run beside its own.
    pub fn consultation(
        outer: &RequestContext,
        policy: &SelectedPolicy,
        message: &Message,
        part: usize,
        specialist: &Arc<Route>,
        guards: Vec<Arc<Guard>>,
    ) -> Result<Self, ProxyError> {
        let mut groups =
            specialist.protection.closed_by.iter().map(|it| &outer.snapshot.routes[it]);
        let is_barred = |group: &&Arc<Route>| {
            !auth::lets_in(group, &specialist.members[0], outer.caller.as_deref())
        };
        if let Some(group) = groups.find(is_barred).filter(|_| outer.peer.is_some()) {
            return Err(ProxyError::NotAllowed(group.name.clone()));
        }
        let parts = message.parts.iter().enumerate();
        let parts = parts.filter(|(at, it)| *at == part || it.modality == Modality::Text);
        let mut call = question(parts.map(|(_, part)| part))?;
        // Each consultation has its own copy of the message's text.
        call.body = buffer::counted(call.body);
        call.message = call.message.map(|asked| asked.on_behalf_of(message).into());
        let config = PolicyConfig {
            transcoders: policy.config.transcoders.within(&specialist.name),
            members: None,
            ..PolicyConfig::clone(&policy.config)
        };
        let headers = outer.headers.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str()));
        let sender = Sender::Consultation(Box::new(Inherited {
            headers: Arc::new(headers.map(|(name, it)| (name.clone(), it.clone())).collect()),
            guards,
            quotas: outer.quotas.clone(),
            masks_fields: outer.masks_fields(),
            is_for_judge: false,
        }));
        let RequestContext { gateway, snapshot, id, headers, .. } = outer;
        let context = RequestContext {
            caller: outer.caller.clone(),
            peer: outer.peer.clone(),
            policy: Some(SelectedPolicy { config: Arc::new(config), ..policy.clone() }),
            private_keys: outer.key_headers().into(),
            ..RequestContext::new(
                gateway.clone(),
                snapshot.clone(),
                specialist.clone(),
                id.clone(),
                headers.clone(),
                sender,
                &call,
            )
        };
        Ok(Self { context, call })
    }

    /// The judge's own policy routes it, and sees none of the caller's headers, so that every arm's
    /// answers reach the judge alike.
    pub fn judgement(
        outer: &RequestContext,
        id: RequestId,
        parts: &[Part],
        judge: &Arc<Route>,
        guards: Vec<Arc<Guard>>,
    ) -> Result<Self, ProxyError> {
        let call = question(parts.iter())?;
        let sender = Sender::Consultation(Box::new(Inherited {
            headers: Arc::default(),
            guards,
            quotas: outer.quotas.clone(),
            masks_fields: outer.masks_fields(),
            is_for_judge: true,
        }));
        let (gateway, snapshot) = (outer.gateway.clone(), outer.snapshot.clone());
        let mut context = RequestContext::new(
            gateway,
            snapshot,
            judge.clone(),
            id,
            Arc::default(),
            sender,
            &call,
        );
        context.caller.clone_from(&outer.caller);
        context.policy = Some(context.policy_in(&judge.policies, ""));
        Ok(Self { context, call })
    }
}

fn question<'a>(parts: impl Iterator<Item = &'a Part>) -> Result<Call, ProxyError> {
    let parts = translate::parts(parts.map(Part::written).collect(), Protocol::V1);
    let parts = parts.map_err(UpstreamError::Request)?.into_iter().map(Json::from);
    let message = Object::of([
        ("messageId", uuid::Uuid::new_v4().to_string().into()),
        ("role", "ROLE_USER".into()),
        ("parts", Json::Array(parts.collect())),
    ]);
    let params = Object::of([("message", message.into())]);
    Ok(Call::compose(&Envelope::own(), Method::Send, params.into())?)
}
