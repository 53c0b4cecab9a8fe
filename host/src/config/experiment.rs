//! `[experiments.NAME]`: arms that share the traffic of some agents.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::names::unpinned;
use super::policies::Policies;
use super::routing::{RoutingConfig, Uses, scope};
use super::schema;
use super::secret::Setting;
use crate::a2a::media::Modality;
use crate::experiment::{Hold, Rollout, metric, segment};

/// An A/B test on live traffic. It assigns units (conversations, by default) to arms.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExperimentConfig {
    /// The agents and groups whose traffic is split. Each can be in only one experiment.
    pub agents: Vec<String>,
    /// Two or more variants to compare. The first is the control.
    pub arms: Vec<ArmConfig>,
    /// The metric that decides the winner: "modalgate.latency_ms", "modalgate.error_rate" or one from feedback.
    #[serde(default = "default_metric")]
    pub metric: String,
    /// Whether a lower value of `metric` is better. Default: true for the built-in metrics, else false.
    lower_is_better: Option<bool>,
    /// The accepted probability of ever declaring a false winner in a phase; above 0, at most 0.5.
    #[serde(default = "default_alpha")]
    pub alpha: f64,
    /// The sample size (control plus one arm) that confidence intervals are tuned for; at least 1.
    #[serde(default = "default_planned_units")]
    pub planned_units: u64,
    /// Whether to stop an arm that has more errors than the control.
    #[serde(default = "on")]
    pub guardrail: bool,
    /// Up to 8 breakdowns of the report: modality, priority, agent, header:NAME, metadata:KEY or claim:NAME.
    #[serde(default = "default_segments")]
    #[schemars(with = "Vec<schema::Segment>")]
    pub segments: Vec<segment::Key>,
    /// Up to 8 metrics that must not get worse by more than a margin.
    #[serde(default)]
    hold: Vec<HoldConfig>,
    /// Makes the experiment a rollout, which ramps up its arms in steps. `rollout = {}` uses the defaults.
    rollout: Option<RolloutConfig>,
    /// Whether a rollout sends all traffic to its winner. It needs `rollout`.
    #[serde(default)]
    pub(super) promote: bool,
    /// A URL, or a secret that holds one, to which each step is posted.
    pub webhook: Option<Setting>,
    /// With false, decisions expire while the experiment runs. Results are kept.
    #[serde(default = "on")]
    pub keep_decisions: bool,
}

/// A metric that must not get worse by more than a margin.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HoldConfig {
    /// The metric's name: "modalgate.latency_ms", "modalgate.error_rate" or one from feedback.
    metric: String,
    /// How much worse than the control's an arm's mean may be, in the metric's own unit.
    margin: f64,
    /// Whether a lower value of `metric` is better. Default: true for the built-in metrics, else false.
    lower_is_better: Option<bool>,
}

/// The steps by which a rollout ramps up the arms other than the control.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RolloutConfig {
    /// Increasing percentages of units for the non-control arms; each above 0 and below 100.
    steps: Vec<f64>,
    /// The minimum number of units that each non-control arm must get in a step.
    units: u64,
    /// The minimum duration of a step.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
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

/// One of the variants that an experiment compares.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArmConfig {
    /// A name that is unique in the experiment.
    pub name: String,
    /// The arm's relative share of units, from 0 to 1e9. At least one arm's weight must be above 0.
    #[serde(default = "default_weight")]
    pub weight: f64,
    /// The arm's routing policy, as `NAME` or `NAME@DIGEST`. Default: the agent's or group's.
    policy: Option<String>,
    /// The policy's settings. Default: the agent's or group's, unless the arm names a different policy.
    #[schemars(with = "Option<schema::Settings>")]
    settings: Option<toml::Table>,
    /// The policy that decides when the arm's fails. It is inherited unless the arm names a different policy.
    fallback: Option<String>,
    /// Transcoders' names for `audio`, `image`, `video`, `file` or `data` parts, overriding the inherited ones.
    #[serde(default)]
    #[schemars(with = "schema::TranscoderByModality")]
    pub(super) transcoders: BTreeMap<Modality, String>,
    /// The group members that may receive the arm's new conversations. Default: all.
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
