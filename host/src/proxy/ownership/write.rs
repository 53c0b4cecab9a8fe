//! The owners that a reply reveals.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::a2a::call::Call;
use crate::a2a::ids::Ids;
use crate::proxy::context::RequestContext;
use crate::store::{Owned, Owner, Write};
use crate::upstream::UpstreamRequest;

/// What the store must learn from the reply to a message.
#[derive(Serialize, Deserialize)]
pub struct OwnershipWrite {
    agent: CompactString,
    caller: String,
    /// Whose list the task is in.
    task_owner: String,
    /// Whether rows are needed under the agent's own ids.
    is_owned: bool,
    /// A 0.1 caller's names.
    aliases: Option<Ids>,
    sent: Ids,
    /// What the agent had revealed when the store last heard.
    saved: Option<Ids>,
    /// The rows that were written before the message went.
    #[serde(skip)]
    claims: Vec<Owner>,
}

impl OwnershipWrite {
    /// None if no later call will ask.
    pub fn new(
        context: &RequestContext,
        call: &Call,
        request: &UpstreamRequest,
        sent: &Ids,
        claims: Vec<Owner>,
    ) -> Option<Box<Self>> {
        let (is_01, to) = (call.protocol.is_01(), request.protocol());
        (context.tracks_owners() || is_01 != to.is_01()).then(|| {
            Box::new(Self {
                agent: request.agent.name.as_str().into(),
                caller: context.caller_key(),
                task_owner: context.task_owner(),
                is_owned: context.tracks_owners() || to.is_01(),
                aliases: is_01.then(|| call.ids.clone()),
                sent: sent.clone(),
                saved: None,
                claims,
            })
        })
    }

    /// The writes after which the message has left no owner.
    pub fn releases(self) -> impl DoubleEndedIterator<Item = Write> {
        self.claims.into_iter().map(Write::Release)
    }

    /// The write for the ids that the agent has `revealed`, unless they are saved.
    pub fn pending(&mut self, revealed: &Ids) -> Option<Write> {
        if self.saved.as_ref() == Some(revealed) {
            return None;
        }
        let ids = revealed.clone().or(&self.sent);
        let before = self.saved.replace(revealed.clone());
        if before.is_some_and(|before| before.or(&self.sent) == ids) {
            return None;
        }
        let aliases = self.aliases.clone().map(|names| names.or(&ids)).unwrap_or_default();
        let is_answered = ids.task.is_some() || revealed.context.is_some();
        let named = [
            (Owned::Task, ids.task.as_ref().filter(|_| self.is_owned)),
            (Owned::Context, ids.context.as_ref().filter(|_| self.is_owned)),
            (Owned::TaskAlias, aliases.task.as_ref().filter(|_| is_answered)),
            (Owned::SessionAlias, ids.context.as_ref().and(aliases.context.as_ref())),
        ];
        let session = aliases.context.clone().filter(|name| Some(name) != ids.context.as_ref());
        let owners = Vec::from_iter(named.into_iter().filter_map(|(kind, id)| {
            let session = session.clone().filter(|_| kind == Owned::TaskAlias);
            let caller = if kind == Owned::Task { &self.task_owner } else { &self.caller };
            Some(Owner { session, ..Owner::new(kind, id?, &self.agent, caller, &ids) })
        }));
        (!owners.is_empty()).then_some(Write::Owners(owners))
    }
}
