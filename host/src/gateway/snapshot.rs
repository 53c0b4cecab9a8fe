//! One consistent view of the configuration, the policies and the agents.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use super::auth::Authenticator;
use super::files::Files;
use super::phase;
use super::route::{BoundPolicy, Guard, PolicyConfig, Protection, Route, RouteExperiment};
use super::selectors::Selectors;
use crate::config::{Config, GuardConfig, PolicyUse, RoutingConfig, Uses, is_protective, unpinned};
use crate::experiment::Design;
use crate::net::connector::Connector;
use crate::net::guard::GuardedClient;
use crate::policy::{History, PolicySet};
use crate::services::Services;
use crate::transcode::Transcoders;
use crate::upstream::Agent;

#[derive(Clone)]
pub struct Snapshot {
    pub config: Arc<Config>,
    /// Why the configuration on disk is not, or not wholly, the one that serves.
    pub config_error: Option<String>,
    /// The configuration on disk, while it waits for a policy.
    pub pending: Option<Arc<Config>>,
    pub policies: PolicySet,
    /// The pushes and rollbacks that `policies` reflect.
    pub history: Arc<History>,
    pub authenticator: Option<Arc<Authenticator>>,
    /// What the files of `admin.token` and `admin.read_token` held at the last reload.
    pub admin_tokens: [Option<String>; 2],
    pub agents: BTreeMap<String, Arc<Agent>>,
    /// By agent, for each whose server may tell agents apart by headers or query parameters.
    pub selectors: BTreeMap<String, Selectors>,
    /// Whether a policy that is in use may keep a quota.
    pub has_counters: bool,
    /// Whether any transcoder is an agent.
    pub has_specialists: bool,
    /// Whether messages have a cost.
    pub has_prices: bool,
    /// One for each agent and each group.
    pub routes: BTreeMap<String, Arc<Route>>,
    /// The top level's.
    pub guards: Vec<Arc<Guard>>,
    /// By experiment, as it is configured.
    pub designs: BTreeMap<String, Arc<Design>>,
    pub transcoders: Arc<Transcoders>,
    pub services: Services,
    pub files: Option<Arc<Files>>,
    /// For callers' webhooks.
    pub webhook_client: Arc<GuardedClient>,
    pub(super) connector: Connector,
}

impl Snapshot {
    /// Whether a policy that is in use may call any of these host functions.
    pub fn imports(&self, functions: &[&str]) -> bool {
        let used = self.policies.values().filter(|status| !status.used_by.is_empty());
        used.filter_map(|status| status.serving.as_ref()).any(|policy| policy.imports(functions))
    }

    /// Whether this value of a metric's label still names something here.
    pub(super) fn knows(&self, label: &str, value: &str) -> bool {
        match label {
            _ if value.is_empty() => true,
            "agent" | "member" => self.routes.contains_key(value),
            "policy" => self.policies.keys().any(|name| unpinned(name).0 == value),
            "experiment" => self.designs.contains_key(value),
            "arm" => self.designs.values().flat_map(|it| &it.arms).any(|arm| arm.name == value),
            "transcoder" => self.transcoders.iter().any(|it| it.name == value),
            "service" => {
                ["embedder", "recognizer"].contains(&value) || self.services.get(value).is_some()
            }
            _ => true,
        }
    }

    /// `policies` must have been selected for this `config`. What did not change is taken from
    /// `before`, so that cards, models and caches outlast a reload.
    pub(super) fn new(
        config: Arc<Config>,
        policies: PolicySet,
        history: Arc<History>,
        connector: &Connector,
        before: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let transcoders = match before {
            Some(before) if Arc::ptr_eq(&before.config, &config) => before.transcoders.clone(),
            _ => Transcoders::new(&config, before.map(|before| &*before.transcoders))?,
        };
        let install = |at: PolicyUse| {
            let version = policies.get(&at.policy).and_then(|status| status.serving.clone());
            BoundPolicy {
                version: version.expect("every policy in use has a version"),
                at,
                series: Arc::default(),
            }
        };
        let routing = |Uses { policy, fallback, .. }, agent: &RoutingConfig, members| {
            let transcoders = transcoders.choose(agent.transcoders.clone());
            Arc::new(PolicyConfig {
                policy: install(policy),
                fallback: fallback.map(install),
                transcoders,
                members,
            })
        };

        let install_guards = |uses: Vec<(GuardConfig, PolicyUse)>| {
            Vec::from_iter(uses.into_iter().map(|(config, at)| {
                let policy = install(at);
                Arc::new(Guard {
                    reads_fields: policy.version.imports(&["fields"]),
                    reads_unfinished: policy.version.imports(&["is-unfinished"]),
                    policy,
                    config,
                })
            }))
        };
        let guards = install_guards(config.guard_uses());

        let (mut designs, mut experiments) = (BTreeMap::new(), BTreeMap::new());
        for (name, experiment) in &config.experiments {
            let arms = |table: &str, agent: &RoutingConfig| {
                experiment
                    .arms
                    .iter()
                    .map(|arm| {
                        routing(
                            arm.policies(name, table, agent, &config.policies),
                            &arm.applied_to(agent),
                            arm.members.clone(),
                        )
                    })
                    .collect()
            };
            let agents = config.routings().filter(|(name, ..)| experiment.agents.contains(name));
            let routings: Vec<_> =
                agents.map(|(name, table, agent)| (name, arms(&table, &agent))).collect();
            let design = Arc::new(phase::design(name, experiment, &routings));
            experiments.extend(
                routings
                    .into_iter()
                    .map(|(agent, arms)| (agent, RouteExperiment { design: design.clone(), arms })),
            );
            designs.insert(name.clone(), design);
        }

        let mut agents = BTreeMap::new();
        for (name, agent) in &config.agents {
            let before = before.and_then(|before| before.agents.get(name));
            agents.insert(name.clone(), Agent::start(name, agent, connector, before)?);
        }
        let tables = BTreeMap::from_iter(config.routings().map(|(name, _, own)| (name, own)));
        let routes = config.routings().map(|(name, table, own)| {
            let group = config.groups.get(name).cloned();
            let members = group.as_ref().map_or(std::slice::from_ref(name), |group| &group.agents);
            let closed_by = config.groups_closing(name);
            let levels =
                members.iter().chain([name]).chain(&closed_by).map(|it| &tables[it].guards);
            let listed = Vec::from_iter(levels.flatten().chain(&config.guards));
            let experiment = experiments.remove(name);
            let arms = experiment.iter().flat_map(|it: &RouteExperiment| &it.arms);
            let routers = arms.map(|arm| &arm.policy.at.policy).chain([&own.policy]);
            let protective = listed
                .iter()
                .filter(|it| it.enforce)
                .map(|it| &it.policy)
                .chain(routers.filter(|it| is_protective(it)));
            let (is_guarded, protection) =
                (!listed.is_empty(), Protection::of(protective, &policies, closed_by));
            let own_policies = routing(own.policies(&table, &config.policies), &own, None);
            let route = Route {
                name: name.clone(),
                members: members.iter().map(|member| agents[member].clone()).collect(),
                group,
                policy_as_guard: own_policies.as_guard(),
                policies: own_policies,
                shadow: own.policies(&table, &config.policies).shadow.map(install),
                experiment,
                guards: install_guards(own.guard_uses(&table, &config.policies)),
                is_guarded,
                protection,
                turn: Default::default(),
                series: Arc::default(),
                config: own,
            };
            (name.clone(), Arc::new(route))
        });
        let routes = routes.collect();
        let selectors = agents
            .iter()
            .filter_map(|(name, it)| Some((name.clone(), Selectors::of(it, &agents)?)));
        let has_specialists = transcoders.iter().any(|it| it.specialist().is_some());
        let mut snapshot = Self {
            services: Services::new(&config, connector, before.map(|it| &it.services))?,
            files: Files::of(&config, before.and_then(|it| it.files.as_ref())).context("files")?,
            webhook_client: GuardedClient::new(&config.limits.fetch_hosts).into(),
            selectors: selectors.collect(),
            config,
            config_error: None,
            pending: None,
            policies,
            history,
            authenticator: before.and_then(|it| it.authenticator.clone()),
            admin_tokens: Default::default(),
            has_counters: false,
            has_prices: false,
            has_specialists,
            agents,
            routes,
            guards,
            designs,
            transcoders,
            connector: connector.clone(),
        };
        snapshot.has_prices = snapshot.config.has_prices();
        snapshot.has_counters = snapshot.imports(&["count"]);
        Ok(snapshot.with_current_tokens())
    }

    /// With the tokens that the files hold now, so that no fault elsewhere holds up a revocation.
    pub(super) fn with_current_tokens(self) -> Self {
        let (Config { auth, admin, .. }, before) = (&*self.config, self.authenticator.as_deref());
        let authenticator = auth.as_ref().map(|it| Authenticator::new(it, &self.connector, before));
        let admin_tokens = [&admin.token, &admin.read_token].map(|it| it.as_ref()?.current());
        Self { authenticator: authenticator.map(Arc::new), admin_tokens, ..self }
    }

    /// The same agents, policies and transcoders, under routes that share no counter with these.
    pub(super) fn rebuilt(&self) -> anyhow::Result<Self> {
        let Self { config, policies, history, connector, .. } = self;
        Self::new(config.clone(), policies.clone(), history.clone(), connector, Some(self))
    }
}
