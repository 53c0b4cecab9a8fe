//! `[experiments.NAME]`: arms that share the traffic of some agents.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::names::unpinned;
use super::policies::Policies;
use super::routing::{RoutingConfig, Uses, scope};
use super::secret::Setting;
use crate::a2a::media::Modality;
use crate::experiment::{Hold, Rollout, metric, segment};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExperimentConfig {
    pub agents: Vec<String>,
    pub arms: Vec<ArmConfig>,
    #[serde(default = "default_metric")]
    pub metric: String,
    lower_is_better: Option<bool>,
    #[serde(default = "default_alpha")]
    pub alpha: f64,
    #[serde(default = "default_planned_units")]
    pub planned_units: u64,
    #[serde(default = "on")]
    pub guardrail: bool,
    #[serde(default = "default_segments")]
    pub segments: Vec<segment::Key>,
    #[serde(default)]
    hold: Vec<HoldConfig>,
    rollout: Option<RolloutConfig>,
    #[serde(default)]
    pub(super) promote: bool,
    /// A URL, which may be a secret.
    pub webhook: Option<Setting>,
    /// Whether its decisions outlast `store.retention` while it runs.
    #[serde(default = "on")]
    pub keep_decisions: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct HoldConfig {
    metric: String,
    margin: f64,
    lower_is_better: Option<bool>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RolloutConfig {
    steps: Vec<f64>,
    units: u64,
    #[serde(with = "humantime_serde")]
    time: Duration,
}

impl Default for RolloutConfig {
    fn default() -> Self {
        Self { steps: vec![5.0, 25.0, 50.0], units: 200, time: Duration::from_secs(600) }
    }
}

fn default_segments() -> Vec<segment::Key> {
    vec![segment::Key::Modality]
}

fn default_metric() -> String {
    metric::LATENCY.into()
}

fn default_alpha() -> f64 {
    0.05
}

fn default_planned_units() -> u64 {
    5000
}

fn on() -> bool {
    true
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArmConfig {
    pub name: String,
    #[serde(default = "default_weight")]
    pub weight: f64,
    policy: Option<String>,
    settings: Option<toml::Table>,
    fallback: Option<String>,
    #[serde(default)]
    pub(super) transcoders: BTreeMap<Modality, String>,
    pub members: Option<Vec<String>>,
}

fn default_weight() -> f64 {
    1.0
}

impl ArmConfig {
    /// Without `settings`, it has those that the agent gives the same policy.
    pub fn of_policy(name: String, policy: String, settings: Option<toml::Table>) -> Self {
        let (weight, policy) = (default_weight(), Some(policy));
        Self {
            name,
            weight,
            policy,
            settings,
            fallback: None,
            transcoders: BTreeMap::new(),
            members: None,
        }
    }

    /// An agent's or a group's routing as it is in this arm. Settings and a fallback are chosen for one
    /// policy, so they do not carry over to another.
    pub fn applied_to(&self, agent: &RoutingConfig) -> RoutingConfig {
        let mut agent = agent.clone();
        if let Some(policy) = &self.policy {
            // Another version of the same policy takes the same settings.
            if unpinned(policy).0 != unpinned(&agent.policy).0 {
                (agent.settings, agent.fallback) = (toml::Table::new(), None);
            }
            agent.policy = policy.clone();
        }
        agent.settings = self.settings.clone().unwrap_or(agent.settings);
        agent.fallback = self.fallback.clone().or(agent.fallback);
        agent.transcoders.extend(self.transcoders.clone());
        agent
    }

    /// Its policies at the agent or group of `table`. One that it inherits keeps that table's state.
    pub fn policies(
        &self,
        experiment: &str,
        table: &str,
        agent: &RoutingConfig,
        limits: &Policies,
    ) -> Uses {
        let mut uses = self.applied_to(agent).policies(&self.place(experiment), limits);
        for (own, at) in
            [(&self.policy, Some(&mut uses.policy)), (&self.fallback, uses.fallback.as_mut())]
        {
            if let (None, Some(at)) = (own, at) {
                at.scope = scope(&[table], &at.policy);
            }
        }
        uses
    }

    /// The key of this arm's table.
    pub fn place(&self, experiment: &str) -> String {
        format!("experiments.{experiment}.arms.{}", self.name)
    }
}

impl ExperimentConfig {
    pub fn of_arms(agent: String, arms: Vec<ArmConfig>) -> Self {
        Self {
            agents: vec![agent],
            arms,
            metric: default_metric(),
            lower_is_better: None,
            alpha: default_alpha(),
            planned_units: default_planned_units(),
            guardrail: false,
            segments: Vec::new(),
            hold: Vec::new(),
            rollout: None,
            promote: false,
            webhook: None,
            keep_decisions: true,
        }
    }

    pub fn hold(&self) -> Vec<Hold> {
        let hold = |HoldConfig { metric, margin, lower_is_better }: HoldConfig| {
            let lower_is_better =
                lower_is_better.unwrap_or(metric::BUILT_IN.contains(&metric.as_str()));
            Hold { metric, margin, lower_is_better }
        };
        self.hold.iter().cloned().map(hold).collect()
    }

    pub fn rollout(&self) -> Option<Rollout> {
        let RolloutConfig { steps, units, time } = self.rollout.clone()?;
        Some(Rollout { steps, units, time, promote: self.promote })
    }

    pub fn lower_is_better(&self) -> bool {
        self.lower_is_better.unwrap_or(metric::BUILT_IN.contains(&self.metric.as_str()))
    }
}
