//! The top level of the configuration.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::agent::AgentConfig;
use super::auth::AuthConfig;
use super::cors::CorsConfig;
use super::experiment::ExperimentConfig;
use super::files::{self, FilesConfig};
use super::group::GroupConfig;
use super::guard::GuardConfig;
use super::limits::{Limits, Shutdown};
use super::policies::Policies;
use super::recognizer::RecognizerConfig;
use super::routing::{self, PolicyUse, RoutingConfig, Site, Uses};
use super::schema;
use super::secret::Secret;
use super::service::{EmbedderConfig, ServiceConfig};
use super::store::{StoreConfig, data_path};
use super::tls::TlsConfig;
use super::token::Token;
use super::transcoder::{self, TranscoderConfig};
use super::url::HttpUrl;
use crate::a2a::protocol::Protocol;

/// The configuration of modalgate, a reverse proxy for A2A agents. Only one agent and its `url` are required.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "modalgate.toml")]
pub struct Config {
    /// The IP address and port of the traffic listener, which A2A clients call. Port 0 picks a free port.
    pub listen: SocketAddr,
    /// Enables TLS on the traffic listener.
    pub tls: Option<TlsConfig>,
    /// The base URL in the agent cards that the proxy serves. By default it is taken from each request.
    pub public_url: Option<HttpUrl>,
    /// The base URL at which agents reach the proxy, for files and webhooks. Default: `public_url`, or else `listen`.
    pub internal_url: Option<HttpUrl>,
    /// The name of an agent or a group that is also served at `/`.
    pub default: Option<String>,
    /// The protocols that callers may use: at least one of "1.0", "1.0-rest", "0.3", "0.1" and "grpc". Default: all.
    #[schemars(with = "Vec<schema::ServedProtocol>")]
    pub protocols: Vec<Protocol>,
    /// A directory in which to save exchanges that could not be translated between protocols.
    pub failures: Option<PathBuf>,
    /// Policies that check the messages and replies of every agent and group.
    pub guards: Vec<GuardConfig>,
    /// The admin listener, which serves the admin API, the dashboard and metrics.
    pub admin: Admin,
    /// If this table is present, even empty, the proxy authenticates callers.
    pub auth: Option<AuthConfig>,
    /// Allows cross-origin requests from browsers.
    pub cors: Option<CorsConfig>,
    /// Where policies come from, and the limits that they run under.
    pub policies: Policies,
    /// The HTTP APIs that policies may call, by name.
    pub services: BTreeMap<String, ServiceConfig>,
    /// The text embedding model behind the `similarity` function that policies call.
    pub embedder: EmbedderConfig,
    /// The model behind the `entities` function that policies call, which finds people's names and places.
    pub recognizer: RecognizerConfig,
    /// The upstream agents, by name. Each is served at `/agents/NAME`.
    pub agents: BTreeMap<String, AgentConfig>,
    /// Groups that serve several agents as one, by name. A group cannot have the same name as an agent.
    pub groups: BTreeMap<String, GroupConfig>,
    /// Converters from parts to text, by name. `audio`, `image`, `file` and `data` modify the built-in ones.
    pub transcoders: BTreeMap<String, TranscoderConfig>,
    /// A/B tests on live traffic, by name.
    pub experiments: BTreeMap<String, ExperimentConfig>,
    /// The database that holds the decision log, experiment results, pushed policies and their state.
    pub store: StoreConfig,
    /// Where files are kept that go to agents as URLs.
    pub files: FilesConfig,
    /// Limits on sizes, connections and waiting times.
    pub limits: Limits,
    /// The timing of a graceful shutdown.
    pub shutdown: Shutdown,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            tls: None,
            public_url: None,
            internal_url: None,
            default: None,
            protocols: Protocol::SERVED
                .into_iter()
                .filter(|it| cfg!(feature = "grpc") || *it != Protocol::Grpc)
                .collect(),
            failures: None,
            guards: Vec::new(),
            admin: Admin::default(),
            auth: None,
            cors: None,
            policies: Policies::default(),
            services: BTreeMap::new(),
            embedder: EmbedderConfig::default(),
            recognizer: RecognizerConfig::default(),
            agents: BTreeMap::new(),
            groups: BTreeMap::new(),
            transcoders: BTreeMap::new(),
            experiments: BTreeMap::new(),
            store: StoreConfig::default(),
            files: FilesConfig::default(),
            limits: Limits::default(),
            shutdown: Shutdown::default(),
        }
    }
}

/// The admin listener, which serves the admin API, the dashboard and metrics.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// The IP address and port of the admin listener. Port 0 picks a free port.
    pub listen: SocketAddr,
    /// Enables TLS on the admin listener.
    pub tls: Option<TlsConfig>,
    /// A secret: the admin API's bearer token. Required unless `listen` is a loopback address.
    pub token: Option<Secret>,
    /// A secret: a second bearer token, which can change nothing and read no message content. It needs `token`.
    pub read_token: Option<Secret>,
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 9090).into(), tls: None, token: None, read_token: None }
    }
}

impl Config {
    pub(super) fn resolve(&mut self, base: &Path) -> Result<()> {
        self.policies.dir = base.join(&self.policies.dir);
        self.policies.cache = data_path(base, &self.policies.cache);
        self.failures = self.failures.as_ref().map(|folder| base.join(folder));
        transcoder::resolve(&mut self.transcoders, base)?;
        for (key, tls) in [("tls", &mut self.tls), ("admin.tls", &mut self.admin.tls)] {
            tls.iter_mut().try_for_each(|tls| tls.resolve(base)).context(key)?;
        }
        for (name, agent) in &mut self.agents {
            let read = agent.ca.iter_mut().try_for_each(|authority| authority.resolve(base));
            read.with_context(|| format!("agents.{name}.ca"))?;
        }
        for (name, service) in &mut self.services {
            let read = service.ca.iter_mut().try_for_each(|authority| authority.resolve(base));
            read.with_context(|| format!("services.{name}.ca"))?;
        }
        self.embedder.resolve(base).context("embedder")?;
        self.recognizer.resolve(base).context("recognizer")?;
        self.own_secrets().try_for_each(|secret| secret.resolve(base))?;
        self.callers_tokens().try_for_each(|secret| secret.resolve_revocable(base))?;
        self.limits.resolve(self.hands_over_files());
        self.store.resolve(base)?;
        self.files.resolve(base, &self.store.location)
    }

    pub fn hands_over_files(&self) -> bool {
        self.agents.values().any(|it| it.max_inline.is_some())
    }

    /// Where this agent reaches the proxy, whose listener has this `port` if it is open. It never comes from a
    /// request, or a caller could point the agent at a server of its own.
    pub fn url_for(&self, agent: &AgentConfig, port: Option<u16>) -> Option<HttpUrl> {
        let listen = SocketAddr::new(self.listen.ip(), port.unwrap_or(self.listen.port()));
        let own = || files::listener_url(listen, self.tls.is_some(), &agent.url);
        self.internal_url.clone().or_else(|| self.public_url.clone()).or_else(own)
    }

    fn callers_tokens(&self) -> impl Iterator<Item = &Secret> {
        self.auth.iter().flat_map(|auth| auth.tokens.values())
    }

    fn own_secrets(&self) -> impl Iterator<Item = &Secret> {
        let of_agents = self.agents.values().flat_map(AgentConfig::secrets);
        let of_transcoders = self.transcoders.values().flat_map(|transcoder| &transcoder.token);
        let of_models = of_transcoders.chain(&self.embedder.token).chain(&self.recognizer.token);
        self.admin
            .token
            .iter()
            .chain(&self.admin.read_token)
            .chain(self.store.url.secret())
            .chain(of_agents)
            .chain(of_models.flat_map(Token::secrets))
            .chain(self.services.values().flat_map(ServiceConfig::secrets))
            .chain(&self.store.key)
            .chain(self.experiments.values().filter_map(|it| it.webhook.as_ref()?.secret()))
    }

    /// The files that secrets and certificates were read from, to be watched for rotation.
    pub fn watched_files(&self) -> impl Iterator<Item = &Path> {
        let listeners = self.tls.iter().chain(&self.admin.tls).flat_map(TlsConfig::files);
        let authorities = self.agents.values().flat_map(|it| &it.ca);
        let authorities = authorities
            .chain(self.services.values().flat_map(|it| &it.ca))
            .map(|it| it.file.as_path());
        let secrets = self.own_secrets().chain(self.callers_tokens()).filter_map(Secret::file);
        secrets.chain(listeners).chain(authorities)
    }

    /// Gives the keys that are fixed at start-up their `running` values, and names those that differed.
    pub fn keep_fixed_keys(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(
            key: &'static str,
            new: &mut T,
            running: &T,
        ) -> Option<&'static str> {
            (std::mem::replace(new, running.clone()) != *running).then_some(key)
        }
        let changed = [
            keep("listen", &mut self.listen, &running.listen),
            keep("admin.listen", &mut self.admin.listen, &running.admin.listen),
            keep("policies.cache", &mut self.policies.cache, &running.policies.cache),
            keep("store.url", &mut self.store.location, &running.store.location),
            keep("store.key", &mut self.store.key, &running.store.key),
        ];
        changed.into_iter().flatten().collect()
    }

    pub fn serves(&self, name: &str) -> bool {
        self.agents.contains_key(name) || self.groups.contains_key(name)
    }

    /// Each agent's and group's name, the key of its table, and its routing.
    pub fn routings(&self) -> impl Iterator<Item = (&String, String, RoutingConfig)> {
        let agents = self.agents.iter().map(|(name, it)| {
            (name, format!("agents.{name}"), it.routing(self.site(vec![name.clone()])))
        });
        let groups = self.groups.iter().map(|(name, it)| {
            (name, format!("groups.{name}"), it.routing(self.site(it.agents.clone())))
        });
        agents.chain(groups)
    }

    fn site(&self, agents: Vec<String>) -> Arc<Site> {
        Site {
            agents: Some(agents),
            authenticates: Some(self.auth.is_some()),
            has_prices: Some(self.has_prices()),
        }
        .into()
    }

    /// The groups whose protection a call to this agent's own address would go round.
    pub fn groups_closing(&self, agent: &str) -> Vec<String> {
        let is_direct = self.agents.get(agent).is_none_or(|it| it.direct);
        let groups = self.groups.iter().filter(|(_, group)| {
            !is_direct
                && group.agents.iter().any(|member| member == agent)
                && group.routing(Arc::default()).protects()
        });
        groups.map(|(name, _)| name.clone()).collect()
    }

    /// The top level's guards, each at each of its stages.
    pub fn guard_uses(&self) -> Vec<(GuardConfig, PolicyUse)> {
        let site = self.site(self.agents.keys().cloned().collect());
        routing::guard_uses("guards", &self.guards, None, &self.policies, &site)
    }

    /// Every place where a policy runs.
    pub fn policy_uses(&self) -> Vec<PolicyUse> {
        let mut uses = Vec::from_iter(self.guard_uses().into_iter().map(|(_, at)| at));
        for (_, table, routing) in self.routings() {
            let Uses { policy, fallback, shadow } = routing.policies(&table, &self.policies);
            uses.extend([Some(policy), fallback, shadow].into_iter().flatten());
            uses.extend(routing.guard_uses(&table, &self.policies).into_iter().map(|(_, at)| at));
        }
        for (name, experiment) in &self.experiments {
            for (_, table, routing) in
                self.routings().filter(|(it, ..)| experiment.agents.contains(it))
            {
                for arm in &experiment.arms {
                    let Uses { policy, fallback, .. } =
                        arm.policies(name, &table, &routing, &self.policies);
                    uses.extend([policy].into_iter().chain(fallback));
                }
            }
        }
        uses
    }
}
