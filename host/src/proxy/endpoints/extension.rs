//! Passes on a method that an extension defines. The proxy cannot read it, so no policy sees it or its reply.

use std::sync::Arc;

use crate::a2a::call::Call;
use crate::a2a::error::{Invalid, excerpt};
use crate::a2a::json::{Json, Object};
use crate::a2a::protocol::Protocol;
use crate::config::is_protective;
use crate::gateway::{Route, Snapshot};
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::proxy::members::{self, Agents};
use crate::proxy::session::Session;
use crate::upstream::{Agent, UpstreamResponse};

/// Whether any agent here may be sent a method that A2A does not have.
pub async fn is_taken(snapshot: &Snapshot, route: &Route, method: &str) -> bool {
    if is_open(snapshot, route) {
        route.members[0].discover().await;
    }
    route.members.iter().any(|it| takes(snapshot, route, it, method))
}

/// Whether nothing here relies on seeing every call.
fn is_open(snapshot: &Snapshot, route: &Route) -> bool {
    let arms = route.experiment.iter().flat_map(|it| &it.arms);
    let protects = arms.chain([&route.policies]).any(|it| is_protective(&it.policy.at.policy));
    !(route.is_guarded || protects || route.group.is_some() || snapshot.authenticator.is_some())
}

fn takes(snapshot: &Snapshot, route: &Route, agent: &Agent, method: &str) -> bool {
    let may_define =
        agent.has_private_card() || agent.usable_card().is_some_and(|it| it.has_extensions());
    agent.config.methods.iter().any(|it| it == method) || (may_define && is_open(snapshot, route))
}

/// In a group, it goes to the first member that lists it.
pub async fn forward(
    context: &Arc<RequestContext>,
    call: &Call,
    session: &mut Session,
) -> Result<UpstreamResponse, ProxyError> {
    let body = Object::parse(&call.body).map_err(|it| Invalid::Request(it.to_string()))?;
    let method: String = body.get("method").and_then(Json::read).unwrap_or_default();
    let RequestContext { snapshot, route, .. } = &**context;
    let takers = context.members().filter(|it| takes(snapshot, route, it, &method));
    let mut agents = Agents::from_iter(takers.cloned());
    if agents.is_empty() {
        return Err(Invalid::Method(excerpt(&method, 80)).into());
    }
    members::discover(context, &mut agents).await?;
    let mut request =
        context.request_to(members::offer(context, &agents)[0].clone(), call.protocol)?;
    if request.protocol().is_rest() || request.spoken() == Protocol::Grpc {
        return Err(ProxyError::Unsupported(
            "the agent takes no JSON-RPC, and an extension's method cannot be translated",
        ));
    }
    request.span = session.span.clone();
    session.attempt.member = route.group.as_ref().map(|_| request.agent.name.as_str().into());
    session.attempt.protocol = Some(request.spoken());
    Ok(request.relay(body).await?)
}
