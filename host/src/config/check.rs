//! The checks that look across tables. They need no policy or network.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::auth::AuthConfig;
use super::cors::CorsConfig;
use super::group::{GroupConfig, Order};
use super::guard::GuardConfig;
use super::judge::JudgeConfig;
use super::names::{check_name, check_policy};
use super::root::Config;
use super::routing::RoutingConfig;
use super::store::StoreLocation;
use super::transcoder;
use crate::a2a::protocol::Protocol;

impl Config {
    pub(super) fn check(&self) -> Result<()> {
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
        check_guards(&self.guards)?;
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
        self.cors.as_ref().map_or(Ok(()), CorsConfig::check).context("cors")?;
        ensure!(
            !self.protocols.is_empty()
                && self.protocols.iter().all(|it| Protocol::SERVED.contains(it)),
            r#"`protocols` must list one or more of "1.0", "1.0-rest", "0.3", "0.1" and "grpc""#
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
        self.check_protection()?;
        self.check_admin()?;
        self.check_files()?;
        ensure!(!self.policies.timeout.is_zero(), "policies.timeout must be more than zero");
        ensure!(self.policies.memory.0 > 0, "policies.memory must be more than zero");
        ensure!(self.policies.state.0 > 0, "policies.state must be more than zero");
        ensure!(!self.policies.poll.is_zero(), "policies.poll must be more than zero");
        self.policies
            .sources
            .keys()
            .try_for_each(|name| check_name(name))
            .context("policies.sources")?;
        for (name, service) in &self.services {
            check_name(name)
                .and_then(|()| service.check())
                .with_context(|| format!("services.{name}"))?;
        }
        self.limits.check()
    }

    fn check_files(&self) -> Result<()> {
        for (name, agent) in self.agents.iter().filter(|(_, it)| it.max_inline.is_some()) {
            ensure!(
                self.url_for(agent, None).is_some(),
                "agents.{name}: `max_inline` needs `internal_url`, the URL at which the agent reaches the proxy"
            );
            let is_shared = matches!(self.store.location, StoreLocation::Postgres(_))
                && (self.internal_url.is_some() || self.public_url.is_some());
            ensure!(
                !is_shared || self.files.url.is_some(),
                "agents.{name}: `max_inline` needs files.url, a bucket or a directory that every replica can read"
            );
        }
        Ok(())
    }

    /// Whether messages have a cost.
    pub fn has_prices(&self) -> bool {
        self.agents.values().any(|it| it.price.is_some())
            || self.transcoders.values().any(|it| it.price.is_some())
    }

    pub fn check_admin(&self) -> Result<()> {
        ensure!(
            self.admin.listen.ip().is_loopback() || self.admin.token.is_some(),
            "admin.listen is {}, which is not a loopback address, so admin.token is required",
            self.admin.listen
        );
        if let Some(read_token) = &self.admin.read_token {
            let token = self.admin.token.as_ref().context(
                "admin.read_token needs admin.token, without which the API asks for no token at all",
            )?;
            ensure!(
                token.expose() != read_token.expose(),
                "admin.read_token is the same as admin.token"
            );
        }
        Ok(())
    }
}

fn check_guards(guards: &[GuardConfig]) -> Result<()> {
    let mut guards = guards.iter().enumerate();
    guards.try_for_each(|(index, guard)| guard.check().with_context(|| format!("guards[{index}]")))
}

impl RoutingConfig {
    fn check(&self, config: &Config) -> Result<()> {
        ensure!(
            self.policy_timeout != Some(Duration::ZERO),
            "`policy_timeout` must be more than zero"
        );
        ensure!(
            self.shadow.is_some() || self.shadow_settings.is_empty(),
            "`shadow_settings` needs `shadow`"
        );
        ensure!(
            self.allow.is_none() || config.auth.is_some(),
            "`allow` needs an [auth] table, which says who a caller is"
        );
        check_guards(&self.guards)?;
        if let Some(judge @ JudgeConfig { agent, .. }) = &self.judge {
            judge.check().context("`judge`")?;
            ensure!(
                config.serves(agent),
                "`judge`: there is no [agents.{agent}] or [groups.{agent}]"
            );
        }
        transcoder::check_choices(&self.transcoders, &config.transcoders)
    }
}

impl GroupConfig {
    fn check(&self, name: &str, config: &Config) -> Result<()> {
        ensure!(!config.agents.contains_key(name), "an agent has the same name");
        ensure!(!self.agents.is_empty(), "`agents` is empty");
        ensure!(
            self.order == Order::Listed || self.fails_over(),
            "`order = \"least-busy\"` needs `failover`, since a dead member is the least busy of all"
        );
        for (index, member) in self.agents.iter().enumerate() {
            ensure!(!config.groups.contains_key(member), "{member} is a group; members are agents");
            ensure!(config.agents.contains_key(member), "there is no [agents.{member}]");
            ensure!(!self.agents[..index].contains(member), "agent {member} is listed twice");
        }
        Ok(())
    }
}
