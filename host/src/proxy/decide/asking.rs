//! The questions for which a policy waits: to a service, to the embedder or the recognizer, and to a 0.1 agent about a task.

use std::time::Instant;

use http::HeaderMap;

use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::excerpt;
use crate::a2a::ids::Ids;
use crate::a2a::protocol::{Method, Protocol};
use crate::policy::{Answer, HostCall};
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::services::{Asker, Failure};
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
    let services = &context.snapshot.services;
    let question = |name, span| Question { context, policy, name, span, started: Instant::now() };
    match call {
        HostCall::Service { service: name, path, body } => {
            let span = parent.outgoing("service");
            let Some(service) = services.get(name) else {
                let error = format!("there is no service named {:?}", excerpt(name, 80));
                // A metric's label is never a policy's own text.
                question("", span).end(Some(&error));
                return Some(Answer::Service(Err(error)));
            };
            let mut headers = HeaderMap::from_iter([(REQUEST_ID, context.id.header().clone())]);
            span.inject(&mut headers);
            let question = question(name, span);
            let asker = Asker { policy, is_shadow, headers };
            let reply = service.call(path, body.as_deref(), asker).await;
            question.answer(reply, &format!("service {name}"), is_shadow).map(Answer::Service)
        }
        HostCall::Similarity { text, candidates } => {
            let question = question("embedder", parent.child("similarity"));
            let scores = services.embedder.similarity(text, candidates, is_shadow).await;
            question.answer(scores, "the embedder", is_shadow).map(Answer::Similarity)
        }
        HostCall::Embed { text } => {
            let question = question("embedder", parent.child("embedding"));
            let vector = services.embedder.vector(text, is_shadow).await;
            question.answer(vector, "the embedder", is_shadow).map(Answer::Embed)
        }
        HostCall::Entities { text } => {
            let question = question("recognizer", parent.child("entities"));
            let found = services.recognizer.entities(text, is_shadow).await;
            question.answer(found, "the recognizer", is_shadow).map(Answer::Entities)
        }
        _ => None,
    }
}

/// A question that is under way, for the trace, the metrics and the log.
struct Question<'a> {
    context: &'a RequestContext,
    policy: &'a str,
    name: &'a str,
    span: Span,
    started: Instant,
}

impl Question<'_> {
    /// What the policy is told. An error begins with `subject`.
    fn answer<T>(
        self,
        result: Result<T, Failure>,
        subject: &str,
        is_shadow: bool,
    ) -> Option<Result<T, String>> {
        if is_shadow && matches!(result, Err(Failure::Busy)) {
            self.count(false);
            return None;
        }
        let result = result.map_err(|failure| format!("{subject} {failure}"));
        self.end(result.as_ref().err());
        Some(result)
    }

    fn end(self, error: Option<&String>) {
        if let Some(error) = error {
            let id = self.context.id.as_str();
            tracing::warn!(id, policy = self.policy, error, "a policy's question got no answer");
        }
        self.count(error.is_none());
    }

    fn count(self, is_answered: bool) {
        self.span.set("modalgate.service", self.name);
        self.span.end((!is_answered).then_some("SERVICE_FAILED"));
        self.context.gateway.metrics.asked(self.name, is_answered, self.started.elapsed());
    }
}

/// Whether the route's one agent has a task of this name.
pub async fn has_task(context: &RequestContext, task: &str) -> Result<bool, ProxyError> {
    let envelope = Envelope::own();
    let ids = Ids { task: Some(task.into()), context: None };
    let call = Call::compose(&envelope, Method::Get, serde_json::json!({ "id": task }).into())?;
    let request =
        context.request_to(context.own_view_of(&context.route.members[0]).await, Protocol::V01)?;
    Ok(request.has_task(&call, &envelope, &ids).await?)
}
