//! `judge`: an agent that rates a share of another's answers.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::experiment::metric;

/// An agent that rates some of the answers. The first number in its own answer counts as feedback.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JudgeConfig {
    /// The agent or group that rates.
    pub agent: String,
    /// The metric that its number is a value of.
    pub metric: String,
    /// The share of the messages that it rates, from 0 to 1.
    #[serde(default = "default_share")]
    pub share: f64,
    /// What it is told before the question and the answer.
    #[serde(default = "default_prompt")]
    pub prompt: String,
}

fn default_share() -> f64 {
    0.1
}

fn default_prompt() -> String {
    "Rate how well the answer below serves the question, from zero for not at all to one for fully. \
     Begin your reply with that number, in digits."
        .into()
}

impl JudgeConfig {
    pub(super) fn check(&self) -> Result<()> {
        ensure!((0.0..=1.0).contains(&self.share), "`share` must be from 0 to 1");
        metric::check_name(&self.metric).map_err(anyhow::Error::msg)
    }
}
