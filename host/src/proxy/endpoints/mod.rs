//! What the proxy answers by itself.

pub mod card;
pub mod feedback;
mod list_tasks;

use std::sync::Arc;

use super::context::RequestContext;
use super::error::ProxyError;
use super::guard::Guards;
use super::session::Session;
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Method;
use crate::upstream::UpstreamResponse;

/// Whether no one agent can answer the call, since it is for a group or for one caller among several.
pub fn is_for_the_proxy(context: &RequestContext, call: &Call) -> bool {
    match call.method {
        Method::List => context.tracks_owners(),
        Method::ExtendedCard => context.route.group.is_some(),
        _ => false,
    }
}

pub async fn answer(
    context: &Arc<RequestContext>,
    call: &Call,
    envelope: &Envelope,
    session: &mut Session,
) -> Result<UpstreamResponse, ProxyError> {
    match call.method {
        Method::List => {
            list_tasks::answer(context, call, envelope, &Guards::new(context), session).await
        }
        _ => Err(ProxyError::Unsupported("a group has no extended card")),
    }
}
