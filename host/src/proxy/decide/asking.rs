//! The questions for which a policy waits: to a service, to the embedder, and to a 0.1 agent about a task.

use std::time::Instant;

use http::HeaderMap;

use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::ids::Ids;
use crate::a2a::protocol::{Method, Protocol};
use crate::policy::{Answer, HostCall};
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::services::{Asker, BUSY};
use crate::telemetry::Span;
use crate::upstream::headers::REQUEST_ID;

/// None for a call that needs no wait, and for a shadow that finds no room.
pub async fn ask(
    context: &RequestContext,
    call: &HostCall,
    policy: &str,
    is_shadow: bool,
    parent: &Span,
) -> Option<Answer> {
    let (services, started) = (&context.snapshot.services, Instant::now());
    let (name, span, error, answer) = match call {
        HostCall::Service { service, path, body } => {
            let span = parent.outgoing("service");
            let mut headers = HeaderMap::from_iter([(REQUEST_ID, context.id.header().clone())]);
            span.inject(&mut headers);
            let reply = services
                .call(service, path, body.as_deref(), Asker { policy, is_shadow, headers })
                .await;
            // A label is never a policy's own text.
            let name = if services.has(service) { service } else { "" };
            (name, span, reply.as_ref().err().cloned(), Answer::Service(reply))
        }
        HostCall::Similarity { text, candidates } => {
            let span = parent.child("similarity");
            let scores = services.embedder.similarity(text, candidates, is_shadow).await;
            ("embedder", span, scores.as_ref().err().cloned(), Answer::Similarity(scores))
        }
        _ => return None,
    };
    span.set("modalgate.service", name);
    span.end(error.as_ref().map(|_| "SERVICE_FAILED"));
    context.gateway.metrics.asked(name, error.is_none(), started.elapsed());
    match error {
        Some(error) if is_shadow && error.ends_with(BUSY) => return None,
        Some(error) => tracing::warn!(
            id = context.id.as_str(),
            policy,
            error,
            "a policy's question got no answer"
        ),
        None => {}
    }
    Some(answer)
}

/// Whether the route's one agent has a task of this name.
pub async fn has_task(context: &RequestContext, task: &str) -> Result<bool, ProxyError> {
    let (envelope, ids) = (Envelope::own(), Ids { task: Some(task.into()), context: None });
    let call = Call::compose(&envelope, Method::Get, serde_json::json!({ "id": task }).into())?;
    let request =
        context.request_to(context.own_view_of(&context.route.members[0]).await, Protocol::V01)?;
    Ok(request.has_task(&call, &envelope, &ids).await?)
}
