//! Gives a verified caller the ids that it has chosen, unless they are another's.

use super::known::Ownership;
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::ids::Ids;
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::store::{self, Owned, Owner, Write};
use crate::upstream::UpstreamRequest;

impl Ownership {
    /// Takes the new ids that an authenticated caller has chosen, before the agent hears of them.
    /// If the message `is_repeat` at this agent, a task of that name is its own.
    pub async fn claim(
        &self,
        context: &RequestContext,
        request: &UpstreamRequest,
        call: &Call,
        envelope: &Envelope,
        ids: &Ids,
        is_repeat: bool,
    ) -> Result<Vec<Owner>, ProxyError> {
        // In 0.1 one call both makes a task and continues it, whoever it was made for.
        let names_task = call.protocol.is_01() && request.protocol().is_01();
        if names_task
            && !is_repeat
            && self.task.is_none()
            && request.has_task(call, envelope, ids).await?
        {
            return Err(ProxyError::NotFound("task"));
        }
        let (store, agent) = (&context.gateway.store, &request.agent);
        let chosen = [
            ("context", Owned::Context, &call.ids.context, &ids.context, &self.context),
            ("task", Owned::Task, &call.ids.task, &ids.task, &self.task),
        ];
        let mut claims = Vec::new();
        for (what, kind, given, sent, known) in chosen {
            let Some(id) = sent.as_ref().filter(|_| given.is_some() && known.is_none()) else {
                continue;
            };
            let owner = Owner::new(kind, id, &agent.name, &context.caller_key(), ids);
            match store::look_up(store.committer.commit(Write::Claim(owner.clone()))).await {
                Ok(0) => return Err(ProxyError::NotFound(what)),
                Ok(_) => claims.push(owner),
                Err(_) => return Err(ProxyError::StoreUnavailable),
            }
        }
        Ok(claims)
    }
}
