//! `[groups.NAME]`: agents that are called as one.

use anyhow::{Result, ensure};

use super::Config;
use super::routing::routed_table;

routed_table!(GroupConfig {
    pub agents: Vec<String>,
    /// For the group's card.
    pub description: Option<String>,
});

impl GroupConfig {
    pub(super) fn check(&self, name: &str, config: &Config) -> Result<()> {
        ensure!(!config.agents.contains_key(name), "an agent has the same name");
        ensure!(!self.agents.is_empty(), "`agents` is empty");
        for (index, member) in self.agents.iter().enumerate() {
            ensure!(!config.groups.contains_key(member), "{member} is a group; members are agents");
            ensure!(config.agents.contains_key(member), "there is no [agents.{member}]");
            ensure!(!self.agents[..index].contains(member), "agent {member} is listed twice");
        }
        Ok(())
    }
}
