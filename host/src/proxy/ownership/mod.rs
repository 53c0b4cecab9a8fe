//! Whose task or context a call is about, which agent has it, and under what name.
//!
//! The store is asked in a group, under `[auth]`, and between 0.1 and a later generation.

mod rows;
mod write;

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::context::{Continues, RequestContext};
use super::error::ProxyError;
use super::version;
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::Invalid;
use crate::a2a::ids::Ids;
use crate::a2a::protocol::Protocol;
use crate::store::{Owned, Owner, Write};
use crate::upstream::{Agent, UpstreamRequest, discover_members};
use rows::{LOOKUP_TIMEOUT, Rows};

pub use write::OwnershipWrite;

/// What is known of a call's ids.
pub struct Ownership {
    /// The caller's, now that its task has told 0.1 from 0.3.
    protocol: Protocol,
    /// Who may get the call: the owner, or else every member that lets the caller in.
    pub agents: Vec<Arc<Agent>>,
    task: Option<Box<Owner>>,
    context: Option<Box<Owner>>,
}

/// It also discovers the members that it gives, so that a call waits for a card only once.
pub async fn look_up(context: &RequestContext, call: &Call) -> Result<Ownership, ProxyError> {
    let tracked = context.tracks_owners();
    let ambiguous =
        version::is_ambiguous(call, &context.headers, &context.snapshot.config.protocols);
    let mut ownership = Ownership {
        protocol: call.protocol,
        agents: context.members().cloned().collect(),
        task: None,
        context: None,
    };
    // The proxy's own messages open tasks that no caller comes back to.
    if context.subrequest.is_some() {
        return Box::pin(ownership.discover(context)).await;
    }
    // The agent might read it, and so reach a task that was never checked.
    if let Some(stray) = call.stray.filter(|_| tracked) {
        return Err(Invalid::Params(format!(
            "`{stray}` is not a field of this method in {}",
            call.protocol
        ))
        .into());
    }
    if !tracked {
        ownership.agents[0].discover().await;
        ownership.use_callers_cards(context).await;
    }
    let agent_is_01 = !tracked && ownership.agents[0].protocol_for(call.protocol)?.is_01();
    let crosses_01 = agent_is_01 != call.protocol.is_01();
    if !tracked && !crosses_01 && !ambiguous {
        return Ok(ownership);
    }
    let rows = match Box::pin(Rows::fetch(context, call)).await {
        // Without them the agent can still answer a later caller, as it knows the same ids.
        Err(ProxyError::StoreUnavailable) if !tracked && !call.protocol.is_01() => {
            Rows::none(context)
        }
        rows => rows?,
    };

    let Ids { task, context: context_id } = &call.ids;
    let (alias, own) = (rows.mine(Owned::TaskAlias, task, None), rows.my_task(&call.ids)?);
    if ambiguous && (alias.is_some() || (agent_is_01 && own.is_none())) {
        ownership.protocol = Protocol::V01;
    }
    let is_01 = ownership.protocol.is_01();
    ownership.task = if is_01 { alias.or(own) } else { own }.map(Box::new);
    let creates = is_01 && call.method.sends();
    // A 0.1 caller's task that was answered with a message is none to the agent.
    let is_unknown = ownership.task.as_ref().map_or(tracked, |row| row.ids.task.is_none());
    if task.is_some() && is_unknown && !creates {
        return Err(ProxyError::NotFound("task"));
    }

    let agent = ownership.task.as_ref().map(|task| task.agent.as_str());
    let alias = rows.mine(Owned::SessionAlias, context_id, agent).filter(|_| is_01);
    ownership.context =
        alias.or_else(|| rows.mine(Owned::Context, context_id, agent)).map(Box::new);
    if ownership.context.is_none()
        && call.method.sends()
        && rows.others(Owned::Context, context_id).next().is_some()
    {
        return Err(ProxyError::NotFound("context"));
    }
    if context.caller.is_some() && !call.references.iter().all(|task| rows.may_mention(task)) {
        return Err(ProxyError::NotFound("task"));
    }
    if let Some(owner) = ownership.task.as_ref().or(ownership.context.as_ref()) {
        ownership.agents.retain(|member| member.name == owner.agent);
    }
    if tracked { Box::pin(ownership.discover(context)).await } else { Ok(ownership) }
}

impl Ownership {
    async fn discover(mut self, context: &RequestContext) -> Result<Self, ProxyError> {
        if self.agents.is_empty() {
            return Err(ProxyError::NotAllowed(context.route.name.clone()));
        }
        discover_members(&self.agents).await;
        self.use_callers_cards(context).await;
        Ok(self)
    }

    async fn use_callers_cards(&mut self, context: &RequestContext) {
        if self.agents.iter().any(|agent| agent.has_private_card()) {
            self.agents =
                Box::pin(join_all(self.agents.iter().map(|agent| context.own_view_of(agent))))
                    .await;
        }
    }

    /// Whether the call's conversation is already with one member of a group.
    pub fn has_member(&self, context: &RequestContext) -> bool {
        context.route.group.is_some() && (self.task.is_some() || self.context.is_some())
    }

    /// Keeps a new conversation to an arm's `members`.
    pub fn narrow(
        &mut self,
        context: &RequestContext,
        members: Option<&[String]>,
    ) -> Result<(), ProxyError> {
        if let Some(members) = members.filter(|_| !self.has_member(context)) {
            self.agents.retain(|agent| members.contains(&agent.name));
        }
        if self.agents.is_empty() {
            Err(ProxyError::NotAllowed(context.route.name.clone()))
        } else {
            Ok(())
        }
    }

    /// Adds what only its task could tell of a call: whether it is 0.1 or 0.3, and a 0.1 caller's
    /// name for the context, and whether a message continues that task.
    pub fn fill_in(&self, context: &RequestContext, call: &mut Call, envelope: &mut Envelope) {
        (call.protocol, envelope.protocol) = (self.protocol, self.protocol);
        if call.ids.context.is_none() {
            call.ids.context = self.task.as_ref().and_then(|task| task.session.clone());
        }
        let Some(task) = call.ids.task.as_ref().filter(|_| call.method.sends()) else { return };
        let is_known = self.task.as_ref().is_some_and(|row| row.ids.task.is_some());
        if is_known || !self.protocol.is_01() {
            context.continues.get_or_init(|| Continues::Task);
        } else if !context.tracks_owners()
            && self.agents[0].protocol_for(self.protocol).is_ok_and(Protocol::is_01)
        {
            context.continues.get_or_init(|| Continues::IfKnown(task.clone()));
        }
    }

    /// The call's ids as the agent of `request` is to get them.
    pub fn ids_for(&self, call: &Call, request: &UpstreamRequest) -> Ids {
        let (agent, to) = (&request.agent, request.protocol());
        let (mut given, renames) = (call.ids.clone(), call.protocol.is_01() && !to.is_01());
        if renames && call.method.sends() {
            given.task = None;
            given.context = given.context.filter(|_| !agent.config.own_contexts);
        }
        let context = self.context.as_ref().and_then(|row| row.ids.context.clone());
        let known = Ids { task: self.task.as_ref().and_then(|row| row.ids.task.clone()), context };
        let ids = known.or(&given);
        match (&self.task, to.is_01() && !call.protocol.is_01()) {
            (Some(task), to_01) if to_01 || renames => ids.or(&task.ids),
            (None, true) if call.method.sends() => ids.or_new(),
            _ => ids,
        }
    }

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
            match timeout(LOOKUP_TIMEOUT, store.committer.commit(Write::Claim(owner.clone()))).await
            {
                Ok(Ok(0)) => return Err(ProxyError::NotFound(what)),
                Ok(Ok(_)) => claims.push(owner),
                Ok(Err(_)) | Err(_) => return Err(ProxyError::StoreUnavailable),
            }
        }
        Ok(claims)
    }
}
