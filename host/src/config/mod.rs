//! `modalgate.toml`: its shape, its defaults, and the checks that need no policy or network.
//!
//! Every other folder may read these types; they depend only on `a2a` and `experiment`.

mod agent;
mod auth;
mod experiment;
mod group;
mod limits;
mod names;
mod routing;
mod secret;
mod store;
mod tls;
mod transcoder;
mod url;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::url::HttpUrl;
pub use agent::AgentConfig;
pub use auth::{AuthConfig, JwtConfig};
pub use experiment::{ArmConfig, ExperimentConfig};
pub use group::GroupConfig;
pub use limits::{Limits, Shutdown};
pub use names::{check_digest, check_name, check_policy, unpinned};
pub use routing::{PolicyUse, RoutingConfig, Uses, to_json};
pub use secret::Secret;
pub use store::{StoreConfig, StoreLocation};
pub use tls::{Authority, TlsConfig};
pub use transcoder::{TranscoderConfig, TranscoderKind, embedded};

use crate::a2a::protocol::Protocol;

pub const DEFAULT_FILE: &str = "modalgate.toml";

/// Where a configuration comes from: a file, agents named on the command line, or both.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub agents: Vec<(String, HttpUrl)>,
    pub listen: Option<SocketAddr>,
    pub admin_listen: Option<SocketAddr>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    pub tls: Option<TlsConfig>,
    pub public_url: Option<HttpUrl>,
    pub default: Option<String>,
    /// Those that callers may use.
    pub protocols: Vec<Protocol>,
    /// Where exchanges that could not be translated are saved.
    pub failures: Option<PathBuf>,
    pub admin: Admin,
    pub auth: Option<AuthConfig>,
    pub policies: Policies,
    pub agents: BTreeMap<String, AgentConfig>,
    pub groups: BTreeMap<String, GroupConfig>,
    pub transcoders: BTreeMap<String, TranscoderConfig>,
    pub experiments: BTreeMap<String, ExperimentConfig>,
    pub store: StoreConfig,
    pub limits: Limits,
    pub shutdown: Shutdown,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            tls: None,
            public_url: None,
            default: None,
            protocols: Protocol::SERVED.into(),
            failures: None,
            admin: Admin::default(),
            auth: None,
            policies: Policies::default(),
            agents: BTreeMap::new(),
            groups: BTreeMap::new(),
            transcoders: BTreeMap::new(),
            experiments: BTreeMap::new(),
            store: StoreConfig::default(),
            limits: Limits::default(),
            shutdown: Shutdown::default(),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    pub listen: SocketAddr,
    pub tls: Option<TlsConfig>,
    pub token: Option<Secret>,
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 9090).into(), tls: None, token: None }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policies {
    pub dir: PathBuf,
    pub cache: PathBuf,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub memory: ByteSize,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            dir: "policies".into(),
            cache: ".modalgate/cache".into(),
            timeout: Duration::from_millis(100),
            memory: ByteSize::mib(128),
        }
    }
}

impl Source {
    pub fn load(&self) -> Result<Config> {
        let config = self.read()?;
        config.check().with_context(|| self.describe())?;
        Ok(config)
    }

    /// The configuration with its paths and secrets resolved, but perhaps with no agent.
    pub fn read(&self) -> Result<Config> {
        let mut config = match &self.file {
            Some(file) => {
                let text = std::fs::read_to_string(file)
                    .with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?;
                parse(&text).with_context(|| self.describe())?
            }
            None => Config::default(),
        };
        for (name, url) in &self.agents {
            let agent = config.agents.entry(name.clone());
            agent.or_insert_with(|| AgentConfig::at(url.clone())).url = url.clone();
        }
        config.listen = self.listen.unwrap_or(config.listen);
        config.admin.listen = self.admin_listen.unwrap_or(config.admin.listen);
        let base = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let base = std::path::absolute(Path::new(".").join(base))?;
        config.resolve(&base).with_context(|| self.describe())?;
        Ok(config)
    }

    fn describe(&self) -> String {
        self.file.as_ref().map_or("the configuration".into(), |file| file.display().to_string())
    }
}

/// The error gives the line's number but not its text, which may hold a secret typed in by mistake.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let message = error.message().trim();
        let quoted = message.split_once(": string \"").zip(message.rsplit_once("\", expected"));
        let message = quoted.map_or(message.into(), |((start, _), (_, end))| {
            format!("{start}: a string, expected{end}")
        });
        let counts = ["usize", "u64", "u16", "u8"].map(|it| format!("expected {it}"));
        let message = counts.iter().fold(message, |message: String, it| {
            message.replace(it, "expected a whole number within its range")
        });
        anyhow::anyhow!("line {}: {message}", before.matches('\n').count() + 1)
    })
}

impl Config {
    fn resolve(&mut self, base: &Path) -> Result<()> {
        self.policies.dir = base.join(&self.policies.dir);
        self.policies.cache = base.join(&self.policies.cache);
        self.failures = self.failures.as_ref().map(|folder| base.join(folder));
        transcoder::resolve(&mut self.transcoders, base)?;
        for (key, tls) in [("tls", &mut self.tls), ("admin.tls", &mut self.admin.tls)] {
            tls.iter_mut().try_for_each(|tls| tls.resolve(base)).context(key)?;
        }
        for (name, agent) in &mut self.agents {
            let read = agent.ca.iter_mut().try_for_each(|authority| authority.resolve(base));
            read.with_context(|| format!("agents.{name}.ca"))?;
        }
        self.own_secrets().try_for_each(|secret| secret.resolve(base))?;
        self.callers_tokens().try_for_each(|secret| secret.resolve_revocable(base))?;
        self.store.resolve(base)
    }

    fn callers_tokens(&self) -> impl Iterator<Item = &Secret> {
        self.auth.iter().flat_map(|auth| auth.tokens.values())
    }

    fn own_secrets(&self) -> impl Iterator<Item = &Secret> {
        let of_agents = self.agents.values().flat_map(AgentConfig::secrets);
        let of_transcoders = self.transcoders.values().flat_map(|transcoder| &transcoder.token);
        self.admin
            .token
            .iter()
            .chain(self.store.url.secret())
            .chain(of_agents)
            .chain(of_transcoders)
    }

    /// The files that secrets and certificates were read from, to be watched for rotation.
    pub fn watched_files(&self) -> impl Iterator<Item = &Path> {
        let listeners = self.tls.iter().chain(&self.admin.tls).flat_map(TlsConfig::files);
        let authorities = self.agents.values().flat_map(|it| &it.ca).map(|it| it.file.as_path());
        let secrets = self.own_secrets().chain(self.callers_tokens()).filter_map(Secret::file);
        secrets.chain(listeners).chain(authorities)
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.agents.is_empty(), "there is no agent; add [agents.NAME] with its `url`");
        for (name, agent) in &self.agents {
            check_name(name)
                .and_then(|()| agent.check())
                .with_context(|| format!("agents.{name}"))?;
        }
        for (name, group) in &self.groups {
            check_name(name)
                .and_then(|()| group.check(name, self))
                .with_context(|| format!("groups.{name}"))?;
        }
        for (_, table, routing) in self.routings() {
            routing.check(self).context(table)?;
        }
        for (name, agent) in
            self.transcoders.iter().filter_map(|(name, it)| Some((name, it.agent.as_ref()?)))
        {
            ensure!(
                self.serves(agent),
                "transcoders.{name}: there is no [agents.{agent}] or [groups.{agent}]"
            );
        }
        self.auth.as_ref().map_or(Ok(()), AuthConfig::check).context("auth")?;
        ensure!(
            !self.protocols.is_empty()
                && self.protocols.iter().all(|it| Protocol::SERVED.contains(it)),
            r#"`protocols` must list one or more of "1.0", "1.0-rest", "0.3" and "0.1""#
        );
        for (name, experiment) in &self.experiments {
            check_name(name)
                .and_then(|()| experiment.check(self))
                .with_context(|| format!("experiments.{name}"))?;
        }
        if let Some(default) = &self.default {
            ensure!(
                self.serves(default),
                "`default` names {default:?}, which is not an agent or a group"
            );
        }
        for at in self.policy_uses() {
            check_policy(&at.policy).context(at.place)?;
        }
        self.check_admin()?;
        ensure!(!self.policies.timeout.is_zero(), "policies.timeout must be more than zero");
        ensure!(self.policies.memory.0 > 0, "policies.memory must be more than zero");
        self.limits.check()
    }

    pub fn check_admin(&self) -> Result<()> {
        ensure!(
            self.admin.listen.ip().is_loopback() || self.admin.token.is_some(),
            "admin.listen is {}, which is not a loopback address, so admin.token is required",
            self.admin.listen
        );
        Ok(())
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
        ];
        changed.into_iter().flatten().collect()
    }

    pub fn serves(&self, name: &str) -> bool {
        self.agents.contains_key(name) || self.groups.contains_key(name)
    }

    /// Each agent's and group's name, the key of its table, and its routing.
    pub fn routings(&self) -> impl Iterator<Item = (&String, String, RoutingConfig)> {
        let agents =
            self.agents.iter().map(|(name, it)| (name, format!("agents.{name}"), it.routing()));
        agents.chain(
            self.groups.iter().map(|(name, it)| (name, format!("groups.{name}"), it.routing())),
        )
    }

    /// Every place where a policy runs.
    pub fn policy_uses(&self) -> Vec<PolicyUse> {
        let mut uses = Vec::new();
        for (_, table, routing) in self.routings() {
            let Uses { policy, fallback, shadow } = routing.policies(&table, &self.policies);
            uses.extend([Some(policy), fallback, shadow].into_iter().flatten());
        }
        for (name, experiment) in &self.experiments {
            for (.., routing) in self.routings().filter(|(it, ..)| experiment.agents.contains(it)) {
                for arm in &experiment.arms {
                    let Uses { policy, fallback, .. } =
                        arm.applied_to(&routing).policies(&arm.place(name), &self.policies);
                    uses.extend([policy].into_iter().chain(fallback));
                }
            }
        }
        uses
    }
}

#[cfg(test)]
mod tests;
