//! Asks the store whose task and context a call is about.

use super::known::Ownership;
use super::rows::Rows;
use crate::a2a::call::Call;
use crate::a2a::error::Invalid;
use crate::a2a::ids::Ids;
use crate::a2a::protocol::Protocol;
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::proxy::{members, version};
use crate::store::Owned;

/// The agents that it gives have been discovered.
pub async fn look_up(context: &RequestContext, call: &Call) -> Result<Ownership, ProxyError> {
    let agents = context.members().cloned().collect();
    let mut ownership = Ownership { protocol: call.protocol, agents, task: None, context: None };
    // The proxy's own messages open tasks that no caller comes back to.
    if context.is_subrequest() {
        return members::discover(context, &mut ownership.agents).await.map(|()| ownership);
    }
    let is_tracked = context.tracks_owners();
    // The agent might read it, and so reach a task that was never checked.
    if let Some(stray) = call.stray.filter(|_| is_tracked) {
        let problem = format!("`{stray}` is not a field of this method in {}", call.protocol);
        return Err(Invalid::Params(problem).into());
    }
    if !is_tracked {
        members::discover(context, &mut ownership.agents).await?;
    }
    let agent_is_01 = !is_tracked && ownership.agents[0].protocol_for(call.protocol)?.is_01();
    let is_ambiguous =
        version::is_ambiguous(call, &context.headers, &context.snapshot.config.protocols);
    let names_any = call.ids != Ids::default() || !call.references.is_empty();
    if names_any && (is_tracked || is_ambiguous || agent_is_01 != call.protocol.is_01()) {
        Box::pin(find(context, call, &mut ownership, is_ambiguous, agent_is_01)).await?;
    }
    if is_tracked {
        members::discover(context, &mut ownership.agents).await?;
    }
    Ok(ownership)
}

/// A call `is_ambiguous` if only its task can tell 0.1 from 0.3.
async fn find(
    context: &RequestContext,
    call: &Call,
    ownership: &mut Ownership,
    is_ambiguous: bool,
    agent_is_01: bool,
) -> Result<(), ProxyError> {
    let is_tracked = context.tracks_owners();
    let rows = match Rows::fetch(context, call).await {
        // Without them the agent can still answer a later caller, as it knows the same ids.
        Err(ProxyError::StoreUnavailable) if !is_tracked && !call.protocol.is_01() => {
            Rows::none(context)
        }
        rows => rows?,
    };

    let Ids { task, context: context_id } = &call.ids;
    let (alias, own) = (rows.mine(Owned::TaskAlias, task, None), rows.my_task(&call.ids)?);
    if is_ambiguous && (alias.is_some() || (agent_is_01 && own.is_none())) {
        ownership.protocol = Protocol::V01;
    }
    let is_01 = ownership.protocol.is_01();
    ownership.task = if is_01 { alias.or(own) } else { own }.map(Box::new);
    let creates = is_01 && call.method.sends();
    // If the agent replied to a 0.1 caller with a message, it created no task, so it does not know this id.
    let is_unknown = ownership.task.as_ref().map_or(is_tracked, |row| row.ids.task.is_none());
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
    if context.is_verified() && !call.references.iter().all(|task| rows.may_mention(task)) {
        return Err(ProxyError::NotFound("task"));
    }
    if let Some(owner) = ownership.task.as_ref().or(ownership.context.as_ref()) {
        ownership.agents.retain(|member| member.name == owner.agent);
    }
    Ok(())
}
