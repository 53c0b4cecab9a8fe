//! The ids that tie a call to its task.

use serde::{Deserialize, Serialize};

/// A task and its context, which 0.1 calls a session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ids {
    pub task: Option<String>,
    pub context: Option<String>,
}

impl Ids {
    pub fn or(self, other: &Self) -> Self {
        Self {
            task: self.task.or_else(|| other.task.clone()),
            context: self.context.or_else(|| other.context.clone()),
        }
    }

    /// What a message gets on its way to a 0.1 agent, which names nothing itself.
    pub fn or_new(self) -> Self {
        let new = || Some(uuid::Uuid::new_v4().to_string());
        self.or(&Self { task: new(), context: new() })
    }
}
