//! `[experiments.NAME]`: arms that share the traffic of some agents.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::names::unpinned;
use super::policies::Policies;
use super::routing::{RoutingConfig, Uses, scope};
use crate::a2a::media::Modality;
use crate::experiment::metric;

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
    #[serde(default = "default_guardrail")]
    pub guardrail: bool,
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

fn default_guardrail() -> bool {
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
}

fn default_weight() -> f64 {
    1.0
}

impl ArmConfig {
    /// Without `settings`, it has those that the agent gives the same policy.
    pub fn of_policy(name: String, policy: String, settings: Option<toml::Table>) -> Self {
        let (weight, policy) = (default_weight(), Some(policy));
        Self { name, weight, policy, settings, fallback: None, transcoders: BTreeMap::new() }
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
        }
    }

    pub fn lower_is_better(&self) -> bool {
        self.lower_is_better.unwrap_or(metric::BUILT_IN.contains(&self.metric.as_str()))
    }
}
