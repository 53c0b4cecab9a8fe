//! An entry of `guards`: a policy in a place where nothing replaces it.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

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

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { policy = \"redact\" }")]
pub struct GuardConfig {
    pub policy: String,
    /// Keeps its state apart from that of the same policy in the same list.
    pub(super) name: Option<String>,
    #[serde(default = "default_stages")]
    pub on: Vec<Stage>,
    #[serde(default)]
    pub(super) settings: toml::Table,
    #[serde(default, with = "humantime_serde")]
    pub(super) timeout: Option<Duration>,
    #[serde(default)]
    pub stream: StreamMode,
    /// Whether records keep what this guard is given, which it has yet to mask.
    #[serde(default)]
    pub capture: bool,
}

fn default_stages() -> Vec<Stage> {
    vec![Stage::Forward]
}

/// How a `reply` guard is given a stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StreamMode {
    /// Text that comes in pieces is held, and judged whole.
    #[default]
    Whole,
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
