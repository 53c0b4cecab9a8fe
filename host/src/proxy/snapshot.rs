//! One consistent view of the configuration, the policies and the agents.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::agent::Agent;
use super::upstream::Upstream;
use crate::config::{Config, PolicyUse};
use crate::policy::{Policy, PolicySet};
use crate::transcode::{Choice, Transcoders};

#[derive(Clone)]
pub struct Snapshot {
    pub config: Arc<Config>,
    /// Why the configuration on disk is not, or not wholly, the one that serves.
    pub config_error: Option<String>,
    pub policies: PolicySet,
    pub routes: BTreeMap<String, Arc<Route>>,
    pub transcoders: Arc<Transcoders>,
}

/// All that is served under `/agents/NAME`.
pub struct Route {
    pub agent: Arc<Agent>,
    pub routing: Routing,
}

/// How messages are decided and transcoded.
pub struct Routing {
    pub policy: Installed,
    pub fallback: Option<Installed>,
    pub transcoders: Choice,
}

/// A version of a policy, at a place where it has been validated.
pub struct Installed {
    pub version: Arc<Policy>,
    pub at: PolicyUse,
}

impl Snapshot {
    /// `policies` must have been selected for this `config`. What did not change is taken from
    /// `before`, so that cards, models and caches outlast a reload.
    pub(super) fn new(
        config: Arc<Config>,
        policies: PolicySet,
        upstream: &Upstream,
        before: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let transcoders = match before {
            Some(before) if Arc::ptr_eq(&before.config, &config) => before.transcoders.clone(),
            _ => Transcoders::new(&config, before.map(|before| &*before.transcoders))?,
        };
        let install = |at: PolicyUse| {
            let version = policies.get(&at.policy).and_then(|status| status.serving.clone());
            Installed { version: version.expect("every policy in use has a version"), at }
        };
        let mut routes = BTreeMap::new();
        for (name, agent) in &config.agents {
            let (policy, fallback) = agent.routing(name, &config.policies);
            let routing = Routing {
                policy: install(policy),
                fallback: fallback.map(install),
                transcoders: transcoders.choose(agent.transcoders.clone()),
            };
            let before =
                before.and_then(|before| before.routes.get(name)).map(|route| &route.agent);
            let agent = Agent::start(name, agent, upstream, before)?;
            routes.insert(name.clone(), Arc::new(Route { agent, routing }));
        }
        Ok(Self { config, config_error: None, policies, routes, transcoders })
    }
}
