//! What the proxy answers by itself.

pub mod card;
pub mod extension;
pub mod feedback;
pub mod files;
mod list_tasks;
pub mod webhook;

use std::sync::Arc;

use super::context::RequestContext;
use super::error::ProxyError;
use super::guard::Guards;
use super::session::Session;
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Method;
use crate::upstream::UpstreamResponse;

/// Whether the call takes no phases: no one agent can answer it, or the proxy cannot read it.
pub fn is_for_the_proxy(context: &RequestContext, call: &Call) -> bool {
    match call.method {
        Method::List => context.tracks_owners(),
        Method::ExtendedCard => context.route.group.is_some(),
        Method::Extension => true,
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
        Method::Extension => extension::forward(context, call, session).await,
        _ => Err(ProxyError::Unsupported("a group has no extended card")),
    }
}
