//! What the store knows of a call's ids, and what follows from it for the call.

use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::ids::Ids;
use crate::a2a::protocol::Protocol;
use crate::proxy::context::{Continues, RequestContext};
use crate::proxy::error::ProxyError;
use crate::proxy::members::Agents;
use crate::store::Owner;
use crate::upstream::UpstreamRequest;

/// What is known of a call's ids.
pub struct Ownership {
    /// The caller's, now that its task has told 0.1 from 0.3.
    pub(super) protocol: Protocol,
    /// Who may get the call: the owner, or else every member that lets the caller in.
    pub agents: Agents,
    pub(super) task: Option<Box<Owner>>,
    pub(super) context: Option<Box<Owner>>,
}

impl Ownership {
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
}
