//! Whose task or context a call is about, which agent has it, and under what name.
//!
//! The store is asked in a group, under `[auth]`, and between 0.1 and a later generation.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::agent::{Agent, discover_members};
use super::fault::Fault;
use super::visit::Visit;
use crate::a2a::call::{Call, Ids};
use crate::a2a::error::Invalid;
use crate::a2a::protocol::Protocol;
use crate::store::{Owned, Owner, Store, Write};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// An id is stored whole, and its caller may have chosen it.
const MAX_ID_BYTES: usize = 4096;

/// What is known of a call's ids.
pub struct Standing {
    /// The caller's, now that its task has told 0.1 from 0.3.
    pub protocol: Protocol,
    /// Who may get the call: the owner, or else every member that lets the caller in.
    pub members: Vec<Arc<Agent>>,
    task: Option<Owner>,
    context: Option<Owner>,
}

/// The rows that the store has for a call's ids.
struct Rows<'a> {
    visit: &'a Visit,
    caller: String,
    rows: Vec<Owner>,
}

/// It also discovers the members that it gives, so that a call waits for a card only once.
pub async fn look_up(store: &Store, visit: &Visit, call: &Call) -> Result<Standing, Fault> {
    let (guarded, ambiguous) = (visit.is_guarded(), visit.is_ambiguous(call));
    let mut standing = Standing {
        protocol: call.protocol,
        members: visit.members().cloned().collect(),
        task: None,
        context: None,
    };
    // The agent might read it, and so reach a task that was never checked.
    if let Some(stray) = call.stray.filter(|_| guarded) {
        return Err(Invalid::Params(format!(
            "`{stray}` is not a field of this method in {}",
            call.protocol
        ))
        .into());
    }
    if !guarded {
        standing.members[0].discover().await;
    }
    let agent_is_01 = !guarded && standing.members[0].endpoint(call.protocol)?.protocol.is_01();
    let crosses_01 = agent_is_01 != call.protocol.is_01();
    if !guarded && !crosses_01 && !ambiguous {
        return Ok(standing);
    }
    let rows = match Box::pin(Rows::fetch(store, visit, call)).await {
        // Without them the agent can still answer a later caller, as it knows the same ids.
        Err(Fault::Unverifiable) if !guarded && !call.protocol.is_01() => Rows::none(visit),
        rows => rows?,
    };

    let Ids { task, context } = &call.ids;
    let (alias, own) = (rows.mine(Owned::TaskAlias, task, None), rows.my_task(&call.ids)?);
    if ambiguous && (alias.is_some() || (agent_is_01 && own.is_none())) {
        standing.protocol = Protocol::V01;
    }
    let is_01 = standing.protocol.is_01();
    standing.task = if is_01 { alias.or(own) } else { own };
    let creates = is_01 && call.method.sends();
    // A 0.1 caller's task that was answered with a message is none to the agent.
    let is_unknown = standing.task.as_ref().map_or(guarded, |row| row.ids.task.is_none());
    if task.is_some() && is_unknown && !creates {
        return Err(Fault::NotFound("task"));
    }

    let agent = standing.task.as_ref().map(|task| task.agent.as_str());
    let alias = rows.mine(Owned::SessionAlias, context, agent).filter(|_| is_01);
    standing.context = alias.or_else(|| rows.mine(Owned::Context, context, agent));
    if standing.context.is_none()
        && call.method.sends()
        && rows.others(Owned::Context, context).next().is_some()
    {
        return Err(Fault::NotFound("context"));
    }
    if visit.caller.is_some() && !call.references.iter().all(|task| rows.may_mention(task)) {
        return Err(Fault::NotFound("task"));
    }
    if let Some(owner) = standing.task.as_ref().or(standing.context.as_ref()) {
        standing.members.retain(|member| member.name == owner.agent);
    }
    if guarded {
        discover_members(&standing.members).await;
    }
    match standing.members.is_empty() {
        true => Err(Fault::NotAllowed(visit.route.name.clone())),
        false => Ok(standing),
    }
}

impl<'a> Rows<'a> {
    fn none(visit: &'a Visit) -> Self {
        Self { visit, caller: visit.caller_key(), rows: Vec::new() }
    }

    async fn fetch(store: &Store, visit: &'a Visit, call: &Call) -> Result<Self, Fault> {
        let (mut found, mut keys) = (Self::none(visit), Vec::new());
        let Ids { task, context } = &call.ids;
        let wanted = [
            (Owned::Task, task),
            (Owned::TaskAlias, task),
            (Owned::Context, context),
            (Owned::SessionAlias, context),
        ];
        let mentioned =
            call.references.iter().filter(|_| visit.caller.is_some()).map(|id| (Owned::Task, id));
        for (kind, id) in
            wanted.into_iter().filter_map(|(kind, id)| Some((kind, id.as_ref()?))).chain(mentioned)
        {
            if id.len() > MAX_ID_BYTES {
                return Err(Invalid::Params(format!(
                    "an id passes the limit of {MAX_ID_BYTES} bytes"
                ))
                .into());
            }
            keys.push(kind.key(id, &found.caller));
        }
        if !keys.is_empty() {
            let rows = timeout(LOOKUP_TIMEOUT, store.owners(&keys)).await.ok().and_then(Result::ok);
            // While writes fail, a row that is missing may be one that waits to be written.
            let rows = rows.filter(|rows| !rows.is_empty() || !store.committer.is_down());
            found.rows = rows.ok_or(Fault::Unverifiable)?;
        }
        Ok(found)
    }

    fn about(&self, kind: Owned, id: Option<&str>) -> impl Iterator<Item = &Owner> {
        let key = id.map(|id| kind.key(id, &self.caller));
        self.rows.iter().filter(move |row| row.kind == kind && Some(&row.key) == key.as_ref())
    }

    fn is_mine(&self, row: &Owner) -> bool {
        self.visit.caller.is_none() || row.caller == self.caller
    }

    fn is_here(&self, row: &Owner) -> bool {
        self.visit.route.members.iter().any(|member| member.name == row.agent)
    }

    /// The caller's own, at any member.
    fn all_mine(&self, kind: Owned, id: &Option<String>) -> impl Iterator<Item = &Owner> {
        self.about(kind, id.as_deref()).filter(|row| self.is_mine(row) && self.is_here(row))
    }

    /// The caller's own, at `agent` or else at any member.
    fn mine(&self, kind: Owned, id: &Option<String>, agent: Option<&str>) -> Option<Owner> {
        self.all_mine(kind, id).find(|row| agent.is_none_or(|agent| row.agent == agent)).cloned()
    }

    /// Members that number their tasks may each have one with this id.
    fn my_task(&self, ids: &Ids) -> Result<Option<Owner>, Invalid> {
        let mut rows = Vec::from_iter(self.all_mine(Owned::Task, &ids.task));
        if rows.len() > 1 && ids.context.is_some() {
            rows.retain(|row| row.ids.context == ids.context);
        }
        match rows[..] {
            [_, _, ..] => Err(Invalid::Params(
                "several members have a task with this id; call the member under its own name"
                    .into(),
            )),
            _ => Ok(rows.pop().cloned()),
        }
    }

    /// At any agent, since two names in the configuration may lead to the same one.
    fn others(&self, kind: Owned, id: &Option<String>) -> impl Iterator<Item = &Owner> {
        self.about(kind, id.as_deref()).filter(|row| !self.is_mine(row))
    }

    /// The caller's task at any agent will do, unless the same id is another's here.
    fn may_mention(&self, task: &str) -> bool {
        let rows = || self.about(Owned::Task, Some(task));
        rows().any(|row| self.is_mine(row))
            && rows().all(|row| self.is_mine(row) || !self.is_here(row))
    }
}

impl Standing {
    pub fn has_task(&self) -> bool {
        self.task.is_some()
    }

    /// What a 0.1 caller calls its task's context, if the agent calls it something else.
    pub fn session(&self) -> Option<String> {
        self.task.as_ref()?.session.clone()
    }

    /// The call's ids as `agent` is to get them, in protocol `to`.
    pub fn ids_for(&self, call: &Call, agent: &Agent, to: Protocol) -> Ids {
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
    pub async fn claim(
        &self,
        store: &Store,
        visit: &Visit,
        call: &Call,
        agent: &Agent,
        ids: &Ids,
    ) -> Result<(), Fault> {
        if visit.caller.is_none() {
            return Ok(());
        }
        let chosen = [
            ("context", Owned::Context, &call.ids.context, &ids.context, &self.context),
            ("task", Owned::Task, &call.ids.task, &ids.task, &self.task),
        ];
        for (what, kind, given, sent, known) in chosen {
            let Some(id) = sent.as_ref().filter(|_| given.is_some() && known.is_none()) else {
                continue;
            };
            let owner = Owner::new(kind, id, &agent.name, &visit.caller_key(), ids);
            match Box::pin(timeout(LOOKUP_TIMEOUT, store.committer.commit(Write::Claim(owner))))
                .await
            {
                Ok(Ok(0)) => return Err(Fault::NotFound(what)),
                Ok(Ok(_)) => {}
                Ok(Err(_)) | Err(_) => return Err(Fault::Unverifiable),
            }
        }
        Ok(())
    }
}

/// What the store must learn from the reply to a message.
pub struct Deed {
    agent: String,
    caller: String,
    /// Whether rows are needed under the agent's own ids.
    is_owned: bool,
    /// A 0.1 caller's names.
    aliases: Option<Ids>,
    sent: Ids,
    /// What the agent had revealed when the store last heard.
    saved: Option<Ids>,
}

impl Deed {
    /// None if no later call will ask.
    pub fn new(
        visit: &Visit,
        call: &Call,
        agent: &Agent,
        to: Protocol,
        sent: &Ids,
    ) -> Option<Self> {
        let is_01 = call.protocol.is_01();
        (visit.is_guarded() || is_01 != to.is_01()).then(|| Self {
            agent: agent.name.clone(),
            caller: visit.caller_key(),
            is_owned: visit.is_guarded() || to.is_01(),
            aliases: is_01.then(|| call.ids.clone()),
            sent: sent.clone(),
            saved: None,
        })
    }

    /// The write for the ids that the agent has `revealed`, unless they are saved.
    pub fn news(&mut self, revealed: &Ids) -> Option<Write> {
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
            Some(Owner { session, ..Owner::new(kind, id?, &self.agent, &self.caller, &ids) })
        }));
        (!owners.is_empty()).then_some(Write::Owners(owners))
    }
}
