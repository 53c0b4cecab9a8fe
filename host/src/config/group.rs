//! `[groups.NAME]`: agents that are called as one.

use super::routing::routed_table;

routed_table!(GroupConfig {
    pub agents: Vec<String>,
    /// For the group's card.
    pub description: Option<String>,
});
