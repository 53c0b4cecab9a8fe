//! The agents that a call may go to, and the order in which its policy is offered them.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;
use smallvec::SmallVec;

use super::context::RequestContext;
use super::error::ProxyError;
use crate::config::Order;
use crate::upstream::{Agent, discover_members};

/// Never empty once a call has been admitted.
pub type Agents = SmallVec<[Arc<Agent>; 4]>;

/// Waits for their cards, so that a call does so only once. Where a card is private, it gets the caller's own.
pub async fn discover(context: &RequestContext, agents: &mut Agents) -> Result<(), ProxyError> {
    match &agents[..] {
        [] => return Err(ProxyError::NotAllowed(context.route.name.clone())),
        all if all.iter().all(|agent| agent.is_discovered()) => {}
        all => Box::pin(discover_members(all)).await,
    }
    if agents.iter().any(|agent| agent.has_private_card()) {
        *agents =
            Box::pin(join_all(agents.iter().map(|agent| context.own_view_of(agent)))).await.into();
    }
    Ok(())
}

/// Those for the policy to pick from, in the group's order.
pub fn offer<'a>(context: &RequestContext, agents: &'a [Arc<Agent>]) -> Cow<'a, [Arc<Agent>]> {
    let group = context.route.group.as_ref();
    let Some(group) = group.filter(|group| group.fails_over() && agents.len() > 1) else {
        return Cow::Borrowed(agents);
    };
    agents.iter().for_each(|agent| agent.review());
    let is_up = |agent: &&Arc<Agent>| !agent.stats.is_down() && agent.usable_card().is_some();
    let mut offer = Vec::from_iter(agents.iter().filter(is_up).cloned());
    if offer.is_empty() {
        offer = agents.to_vec();
    }
    if group.order == Order::LeastBusy {
        offer = least_busy_first(offer, context.route.turn.fetch_add(1, Ordering::Relaxed));
    }
    offer.into()
}

/// Leaves out a member that cannot be connected to, if its group fails over and another can take the message.
/// Says whether it has. A message of a known conversation has only its own member.
pub fn fail_over(context: &RequestContext, agents: &mut Agents, dead: &Agent) -> bool {
    let has_other = agents.iter().any(|it| it.name != dead.name && it.usable_card().is_some());
    let fails_over = has_other && context.route.fails_over();
    if fails_over {
        agents.retain(|it| it.name != dead.name);
    }
    fails_over
}

/// Those with equally many open messages take turns.
fn least_busy_first(agents: Vec<Arc<Agent>>, turn: usize) -> Vec<Arc<Agent>> {
    let mut loads =
        Vec::from_iter(agents.into_iter().map(|agent| (agent.stats.open_messages(), agent)));
    loads.sort_by_key(|(open, _)| *open);
    for tied in loads.chunk_by_mut(|a, b| a.0 == b.0) {
        tied.rotate_left(turn % tied.len());
    }
    loads.into_iter().map(|(_, agent)| agent).collect()
}
