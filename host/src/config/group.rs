//! `[groups.NAME]`: agents that are called as one.

use schemars::JsonSchema;
use serde::Deserialize;

use super::routing::routed_table;

routed_table!(GroupConfig {
    /// The members: one or more agents, with no duplicates and no groups.
    pub agents: Vec<String>,
    /// The description in the group's card. Default: a list of the members.
    pub description: Option<String>,
    /// The order in which the policy sees the members. Default: "listed".
    #[serde(default)]
    pub order: Order,
    /// Whether to skip a member that is unreachable or sick. Default: true with "least-busy", else false.
    pub(super) failover: Option<bool>,
});

/// The order in which the policy sees a group's members.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// The order of `agents`.
    #[default]
    Listed,
    /// The least busy member comes first.
    LeastBusy,
}

impl GroupConfig {
    pub fn fails_over(&self) -> bool {
        self.failover.unwrap_or(self.order == Order::LeastBusy)
    }
}
