//! Sends a caller's call to its agent, under the agent's names for the task and the context.

use super::call_log::CallLog;
use super::context::RequestContext;
use super::error::ProxyError;
use super::ownership::{Ownership, OwnershipWrite};
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::splice::Written;
use crate::upstream::{UpstreamRequest, UpstreamResponse};

/// `parts` stand in place of the message's own, if the plan changed any.
pub async fn send(
    context: &RequestContext,
    request: UpstreamRequest,
    call: &Call,
    parts: Option<Vec<Written>>,
    envelope: &Envelope,
    ownership: &Ownership,
    log: &mut CallLog,
) -> Result<UpstreamResponse, ProxyError> {
    let ids = ownership.ids_for(call, &request);
    let prepared = request.prepare(call, envelope, &ids, parts)?;
    if call.method.sends() {
        let claims = match context.caller {
            Some(_) => {
                let is_repeat = log.was_sent_to(&request.agent.name);
                Box::pin(ownership.claim(context, &request, call, envelope, &ids, is_repeat))
                    .await?
            }
            None => Vec::new(),
        };
        let owners = OwnershipWrite::new(context, call, &request, &ids, claims);
        log.sending(&request, &prepared, &ids, owners);
    }
    Ok(request.forward(call, prepared).await?)
}
