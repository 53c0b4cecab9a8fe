//! Warns of a policy that an arm, a group or a consultation replaces, since it may be there to protect data.

use std::collections::BTreeSet;

use super::route::Route;
use super::snapshot::Snapshot;
use crate::config::unpinned;

impl Snapshot {
    /// A sentence for each.
    pub fn hidden_policies(&self) -> Vec<String> {
        self.routes.values().flat_map(|route| hidden_policies(self, route)).collect()
    }
}

/// Policies that an agent or a group names, but that do not run for calls to `route`.
fn hidden_policies(snapshot: &Snapshot, route: &Route) -> Vec<String> {
    let running =
        route.experiment.as_ref().map_or(std::slice::from_ref(&route.policies), |it| &it.arms);
    let is_hidden = |it: &&Route| {
        it.config.names_policy()
            && running
                .iter()
                .any(|arm| unpinned(&arm.policy.at.policy).0 != unpinned(&it.config.policy).0)
    };
    let by = match &route.experiment {
        Some(experiment) => format!("experiment {}", experiment.design.name),
        None => format!("group {}", route.name),
    };
    let members =
        route.group.iter().flat_map(|group| &group.agents).map(|it| &*snapshot.routes[it]);
    let specialists = running.iter().flat_map(|arm| arm.transcoders.specialists());
    let consulted =
        BTreeSet::from_iter(specialists.map(|(_, name)| name)).into_iter().flat_map(|name| {
            let members = snapshot.routes[name].members.iter().map(|it| it.name.as_str());
            BTreeSet::from_iter(members.chain([name])).into_iter().map(|it| &*snapshot.routes[it])
        });
    let consulting = format!("a consultation for {}", route.name);
    let places =
        members.chain([route]).map(|it| (it, &by)).chain(consulted.map(|it| (it, &consulting)));
    let warning = |(it, by): (&Route, &String)| {
        format!(
            "{} names policy {}, but {by} runs others in its place; if it must always run, list it in `guards`",
            it.name, it.config.policy
        )
    };
    places.filter(|(it, _)| is_hidden(it)).map(warning).collect()
}
