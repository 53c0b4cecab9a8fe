//! The checks of `[experiments.NAME]`, which look at the agents and groups too.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};

use super::experiment::{ArmConfig, ExperimentConfig};
use super::names::check_name;
use super::root::Config;
use super::transcoder;
use super::url::HttpUrl;
use crate::a2a::credentials;
use crate::experiment::metric;
use crate::experiment::segment::{Key, MAX_KEYS};

const MAX_HOLDS: usize = 8;

impl ExperimentConfig {
    pub(super) fn check(&self, config: &Config) -> Result<()> {
        ensure!(!self.agents.is_empty(), "`agents` is empty");
        for agent in &self.agents {
            ensure!(config.serves(agent), "there is no [agents.{agent}] or [groups.{agent}]");
            let places =
                config.experiments.values().flat_map(|it| &it.agents).filter(|it| *it == agent);
            ensure!(
                places.count() == 1,
                "agent {agent} is listed twice; it can be in one experiment at most"
            );
        }
        self.check_metrics(config)?;
        ensure!(self.alpha > 0.0 && self.alpha <= 0.5, "`alpha` must be above 0 and at most 0.5");
        ensure!(self.planned_units > 0, "`planned_units` must be more than zero");
        ensure!(self.arms.len() >= 2, "it needs at least two arms; the first is the control");
        let mut names = BTreeSet::new();
        for arm in &self.arms {
            let name = &arm.name;
            check_name(name)?;
            ensure!(names.insert(name), "two arms are named {name}");
            ensure!(
                (0.0..=1e9).contains(&arm.weight),
                "arm {name}: `weight` must be from 0 to 1e9"
            );
            transcoder::check_choices(&arm.transcoders, &config.transcoders)
                .and_then(|()| self.check_members(arm, config))
                .with_context(|| format!("arm {name}"))?;
        }
        ensure!(self.arms.iter().any(|arm| arm.weight > 0.0), "every arm has weight 0");
        let webhook = self.webhook.as_ref().map(|url| url.expose().parse::<HttpUrl>());
        webhook.transpose().map_err(|why| anyhow!("`webhook`: {why}"))?;
        self.check_segments(config).context("`segments`")?;
        self.check_rollout()
    }

    fn check_metrics(&self, config: &Config) -> Result<()> {
        let (hold, mut names) = (self.hold(), BTreeSet::new());
        ensure!(hold.len() <= MAX_HOLDS, "`hold` has more than {MAX_HOLDS} metrics");
        ensure!(
            hold.iter().all(|it| it.margin >= 0.0 && it.margin.is_finite()),
            "a `margin` in `hold` must be 0 or more"
        );
        for name in [&self.metric].into_iter().chain(hold.iter().map(|it| &it.metric)) {
            if !metric::BUILT_IN.contains(&name.as_str()) {
                metric::check_name(name).map_err(anyhow::Error::msg)?;
            }
            ensure!(
                name != metric::COST || config.has_prices(),
                "{name} needs a `price` on an agent or a transcoder"
            );
            ensure!(names.insert(name), "{name} is named twice in `metric` and `hold`");
        }
        Ok(())
    }

    fn check_members(&self, arm: &ArmConfig, config: &Config) -> Result<()> {
        let Some(members) = &arm.members else { return Ok(()) };
        for name in &self.agents {
            let group = config
                .groups
                .get(name)
                .with_context(|| format!("`members` needs a group, and {name} is an agent"))?;
            ensure!(
                members.iter().any(|it| group.agents.contains(it)),
                "`members` has no member of {name}"
            );
        }
        let is_known = |member: &&String| {
            self.agents.iter().any(|name| config.groups[name].agents.contains(member))
        };
        match members.iter().find(|member| !is_known(member)) {
            Some(member) => Err(anyhow!("{member} is no member of {}", self.agents.join(" or "))),
            None => Ok(()),
        }
    }

    fn check_segments(&self, config: &Config) -> Result<()> {
        ensure!(self.segments.len() <= MAX_KEYS, "there may be {MAX_KEYS} at most");
        for (index, key) in self.segments.iter().enumerate() {
            ensure!(!self.segments[..index].contains(key), "{key} is listed twice");
            match key {
                Key::Header(name) => {
                    let name = http::HeaderName::try_from(name)
                        .with_context(|| format!("{key} names no header"))?;
                    ensure!(
                        !credentials::in_header(name.as_str()),
                        "{key} may hold a credential, which reports would show"
                    );
                }
                Key::Claim(_) => ensure!(config.auth.is_some(), "{key} needs an [auth] table"),
                _ => {}
            }
        }
        Ok(())
    }

    fn check_rollout(&self) -> Result<()> {
        let Some(rollout) = self.rollout() else {
            ensure!(
                !self.promote,
                "`promote` needs a `rollout`; `rollout = {{}}` has the usual steps"
            );
            return Ok(());
        };
        let bounded = Vec::from_iter([0.0].into_iter().chain(rollout.steps).chain([100.0]));
        ensure!(
            bounded.len() > 2 && bounded.is_sorted_by(|a, b| a < b),
            "`rollout.steps` must be rising percentages, above 0 and below 100; `promote = true` gives the winner the rest"
        );
        ensure!(
            self.arms[1..].iter().any(|arm| arm.weight > 0.0),
            "a `rollout` needs an arm but the control with a weight above 0"
        );
        Ok(())
    }
}
