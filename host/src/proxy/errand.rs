//! A message that the proxy sends by itself, to a specialist or in an evaluation, and whose answer
//! it waits for. It is decided and transcoded like a caller's.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::HeaderMap;

use super::Gateway;
use super::agent::discover_members;
use super::commission::{Commission, Line};
use super::fault::Fault;
use super::record::Record;
use super::routing::{Course, Routed};
use super::trace::Span;
use super::visit::Visit;
use crate::a2a::call::Call;
use crate::a2a::message::Message;

pub struct Errand {
    /// As the policy is to see it.
    pub visit: Visit,
    pub course: Course,
    pub message: Arc<Message>,
    /// The `SendMessage` and the headers that the agent is to get.
    pub call: Call,
    pub headers: Arc<HeaderMap>,
}

impl Errand {
    /// The agent's answer, as text. Boxed, since a message's transcoding may lead to another errand.
    pub fn run(self, record: &mut Record) -> BoxFuture<'_, Result<String, Fault>> {
        Box::pin(async move {
            let routed = self.route(record).await?;
            let plan = routed.decide(record).await?;
            let parts = routed.carry_out(&plan, record).await?;
            let (agent, request_id) = (routed.agent(&plan), record.id().to_owned());
            drop(routed);
            let visit = Visit { headers: self.headers, ..self.visit };
            Commission::new(Line { visit, agent, request_id })
                .answer(self.call, parts, record)
                .await
        })
    }

    /// Has the policy decide, and loads the models that its plan needs. It sends nothing.
    pub fn rehearse(self, gateway: Arc<Gateway>) -> BoxFuture<'static, Result<(), Fault>> {
        Box::pin(async move {
            let record = &mut Record::unlogged(gateway, Arc::default(), Span::default());
            let routed = self.route(record).await?;
            routed.rehearse(&routed.decide(record).await?).await
        })
    }

    async fn route(&self, record: &mut Record) -> Result<Routed<'_>, Fault> {
        record.call(&self.visit, &self.call);
        let members = Vec::from_iter(self.visit.members().cloned());
        if members.is_empty() {
            return Err(Fault::NotAllowed(self.visit.route.name.clone()));
        }
        discover_members(&members).await;
        Routed::new(&self.visit, self.course.clone(), &members, &self.message, record)
    }
}
