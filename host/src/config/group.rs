//! `[groups.NAME]`: agents that are called as one.

use serde::Deserialize;

use super::routing::routed_table;

routed_table!(GroupConfig {
    pub agents: Vec<String>,
    /// For the group's card.
    pub description: Option<String>,
    #[serde(default)]
    pub order: Order,
    pub(super) failover: Option<bool>,
});

/// The order in which members are offered to the policy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    #[default]
    Listed,
    LeastBusy,
}

impl GroupConfig {
    pub fn fails_over(&self) -> bool {
        self.failover.unwrap_or(self.order == Order::LeastBusy)
    }
}
