//! Refuses a configuration in which some messages would go round the protection that it asks for.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::names::unpinned;
use super::root::Config;
use super::routing::{RoutingConfig, is_protective};

impl Config {
    pub(super) fn check_protection(&self) -> Result<()> {
        let default = self.default.iter().map(|name| ("`default`".to_owned(), name));
        let tested = self.experiments.iter().flat_map(|(name, experiment)| {
            experiment.agents.iter().map(move |agent| (format!("experiments.{name}"), agent))
        });
        let open = self.groups.iter().filter(|(_, it)| !it.routing(Arc::default()).protects());
        let members = open.flat_map(|(name, group)| {
            group.agents.iter().map(move |agent| (format!("groups.{name}"), agent))
        });
        for (key, agent) in default.chain(tested).chain(members) {
            if let Some(group) = self.groups_closing(agent).first() {
                bail!(
                    "{key} names {agent}, which is served only through group {group}; to reach it without that group's protection, give it `direct = true`"
                );
            }
        }
        for (name, table, own) in self.routings().filter(|(.., it)| is_protective(&it.policy)) {
            ensure!(
                own.fallback.is_none(),
                "{table} has policy = {:?}, but its `fallback` would pass the messages that it fails on; list it in `guards`, which have none",
                own.policy
            );
            if let Some(by) = self.replacement(name, &own) {
                bail!(
                    "{table} has policy = {:?}, but {by} would run another in its place; list it in `guards`, which always run",
                    own.policy
                );
            }
        }
        Ok(())
    }

    /// What decides some of the messages that reach `name` in place of its `own` policy and settings.
    fn replacement(&self, name: &String, own: &RoutingConfig) -> Option<String> {
        let differs = |other: &RoutingConfig| {
            unpinned(&other.policy).0 != unpinned(&own.policy).0 || other.fallback.is_some()
        };
        let is_reached_by = |route: &String| {
            route == name || self.groups.get(route).is_some_and(|it| it.agents.contains(name))
        };
        for (route, table, routing) in self.routings() {
            let experiment = self.experiments.iter().find(|(_, it)| it.agents.contains(route));
            let arms = experiment.iter().flat_map(|(name, experiment)| {
                experiment.arms.iter().map(|arm| (arm.place(name), arm.applied_to(&routing)))
            });
            for (place, running) in arms.chain([(table, routing.clone())]) {
                let is_consulted = self.transcoders.iter().any(|(transcoder, it)| {
                    // A transcoder with a modality's name is the usual one for it.
                    let is_chosen = running.transcoders.values().any(|it| it == transcoder)
                        || ["audio", "image", "video", "file", "data"].contains(&&**transcoder);
                    is_chosen && route != name && it.agent.as_ref().is_some_and(is_reached_by)
                });
                // An arm may try other settings for its own agent's policy.
                let is_other =
                    differs(&running) || (route != name && running.settings != own.settings);
                if is_other && is_reached_by(route) {
                    return Some(place);
                } else if is_other && is_consulted {
                    return Some(format!("a consultation for {place}"));
                }
            }
        }
        None
    }
}
