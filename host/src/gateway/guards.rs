//! Which guards a call meets at each stage, and in what order.

use std::sync::Arc;

use super::route::{Guard, Route};
use super::snapshot::Snapshot;
use crate::config::Stage;
use crate::upstream::Agent;

impl Snapshot {
    /// Before the routing policy of a caller's message.
    pub fn request_guards<'a>(&'a self, route: &'a Route) -> Vec<&'a Arc<Guard>> {
        at(Stage::Request, &self.guards).chain(at(Stage::Request, &route.guards)).collect()
    }

    /// Before a message goes to `agent`. A member's `request` guards, and a specialist's, have yet to run.
    pub fn forward_guards<'a>(
        &'a self,
        route: &'a Route,
        agent: &str,
        is_consultation: bool,
    ) -> Vec<&'a Arc<Guard>> {
        let mut guards = Vec::from_iter(at(Stage::Forward, &self.guards));
        for (own, is_late) in
            [(&route.guards[..], is_consultation), (self.of_member(route, agent), true)]
        {
            guards
                .extend(at(Stage::Request, own).filter(|_| is_late).chain(at(Stage::Forward, own)));
        }
        guards
    }

    /// Those that `specialist` gets from elsewhere, when a message for `route` is consulted on at `stage`.
    /// It sees no more than any of `leads` would, and is not reached round its groups.
    pub fn inherited_guards(
        &self,
        route: &Route,
        leads: &[Arc<Agent>],
        stage: Stage,
        specialist: &Route,
    ) -> Vec<Arc<Guard>> {
        let mut guards =
            if stage == Stage::Request { self.request_guards(route) } else { Vec::new() };
        for lead in leads.iter().filter(|_| stage != Stage::Reply) {
            guards.extend(self.forward_guards(route, &lead.name, false));
        }
        let groups = specialist.protection.closed_by.iter();
        guards.extend(groups.flat_map(|group| &self.routes[group].guards));
        guards.into_iter().cloned().collect()
    }

    /// On what `agent` says to a caller of `route`.
    pub fn reply_guards<'a>(
        &'a self,
        route: &'a Route,
        agent: &str,
    ) -> impl Iterator<Item = &'a Arc<Guard>> + use<'a> {
        let levels = [self.of_member(route, agent), &route.guards, &self.guards];
        levels.into_iter().flat_map(|guards| at(Stage::Reply, guards))
    }

    /// Whether the replies of any of its agents are guarded, which a webhook would go round.
    pub fn guards_replies(&self, route: &Route) -> bool {
        route.is_guarded
            && route
                .members
                .iter()
                .any(|it| self.reply_guards(route, &it.name).any(|it| it.config.enforce))
    }

    /// Outside a group, the agent's guards are the route's own.
    fn of_member(&self, route: &Route, agent: &str) -> &[Arc<Guard>] {
        if route.group.is_some() { &self.routes[agent].guards } else { &[] }
    }
}

fn at(stage: Stage, guards: &[Arc<Guard>]) -> impl Iterator<Item = &Arc<Guard>> {
    guards.iter().filter(move |guard| guard.policy.at.stage == stage)
}
