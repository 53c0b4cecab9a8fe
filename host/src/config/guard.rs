//! An entry of `guards`: a policy in a place where nothing replaces it.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;

/// Where a policy stands in a message's way. All but `Route` are guards' stages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Request,
    #[default]
    Route,
    Forward,
    Reply,
}

impl Stage {
    pub fn name(self) -> &'static str {
        ["request", "route", "forward", "reply"][self as usize]
    }

    pub fn is_route(&self) -> bool {
        *self == Self::Route
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A policy that checks every message or reply, whichever policy routes it.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { policy = \"redact\" }")]
pub struct GuardConfig {
    /// The guard's policy, as `NAME` or, to pin a version, `NAME@DIGEST`.
    pub policy: String,
    /// A name that gives the guard separate state when the list has the same policy twice.
    pub(super) name: Option<String>,
    /// When it runs: "request" (before routing), "forward" (on what the agent will get) or "reply".
    #[serde(default = "default_stages")]
    #[schemars(with = "Vec<schema::GuardStage>")]
    pub on: Vec<Stage>,
    /// A table passed to the guard as a JSON object.
    #[serde(default)]
    #[schemars(with = "schema::Settings")]
    pub(super) settings: toml::Table,
    /// The time limit for one decision. Default: the enclosing table's `policy_timeout`, else `policies.timeout`, plus 100 ms for each 100 kB of the message.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<schema::Duration>")]
    pub(super) timeout: Option<Duration>,
    /// How a "reply" guard checks a streamed reply. Default: "whole".
    #[serde(default)]
    pub stream: StreamMode,
    /// Whether to store the guard's input for replay. That is the content before the guard has masked it.
    #[serde(default)]
    pub capture: bool,
    /// With `false`, the guard runs and is logged, but changes and refuses nothing.
    #[serde(default = "is_enforced")]
    pub enforce: bool,
}

impl GuardConfig {
    /// Whether it has `redact`'s setting for giving values back.
    pub fn restores(&self) -> bool {
        self.settings.get("restore") == Some(&true.into())
    }

    pub fn of(policy: &str) -> Self {
        let table = toml::Table::from_iter([("policy".into(), policy.into())]);
        table.try_into().expect("every other key has a default")
    }
}

fn is_enforced() -> bool {
    true
}

fn default_stages() -> Vec<Stage> {
    vec![Stage::Forward]
}

/// How a "reply" guard checks a streamed reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StreamMode {
    /// Text that arrives in pieces is held back, and checked whole.
    #[default]
    Whole,
    /// Each event is checked separately. Buffering stops only if all reply guards do this.
    Events,
}

impl GuardConfig {
    pub(super) fn check(&self) -> Result<()> {
        self.name.iter().try_for_each(|name| super::names::check_name(name)).context("`name`")?;
        ensure!(
            !self.on.is_empty() && !self.on.contains(&Stage::Route),
            r#"`on` must list one or more of "request", "forward" and "reply""#
        );
        for (index, stage) in self.on.iter().enumerate() {
            ensure!(!self.on[..index].contains(stage), "`on` lists {:?} twice", stage.name());
        }
        ensure!(self.timeout != Some(Duration::ZERO), "`timeout` must be more than zero");
        ensure!(
            self.stream == StreamMode::Whole || self.on.contains(&Stage::Reply),
            r#"`stream` needs "reply" in `on`"#
        );
        Ok(())
    }
}
