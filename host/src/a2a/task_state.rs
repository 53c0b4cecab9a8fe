//! The states of a task, in every generation's spelling.

use std::fmt;

use serde::{Deserialize, Serialize};

/// In the order of their numbers in the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Unspecified,
    Submitted,
    Working,
    Completed,
    Failed,
    Canceled,
    InputRequired,
    Rejected,
    AuthRequired,
}

const NAMES: [(TaskState, &str); 9] = [
    (TaskState::Unspecified, "unspecified"),
    (TaskState::Submitted, "submitted"),
    (TaskState::Working, "working"),
    (TaskState::Completed, "completed"),
    (TaskState::Failed, "failed"),
    (TaskState::Canceled, "canceled"),
    (TaskState::InputRequired, "input_required"),
    (TaskState::Rejected, "rejected"),
    (TaskState::AuthRequired, "auth_required"),
];

const OTHER_SPELLINGS: [(TaskState, &str); 2] =
    [(TaskState::Unspecified, "unknown"), (TaskState::Canceled, "cancelled")];

impl TaskState {
    /// Reads a JSON string or number.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let json = str::from_utf8(json).ok()?;
        if let Ok(number) = json.parse::<usize>() {
            return NAMES.get(number).map(|(state, _)| *state);
        }
        let given = json.trim_matches('"').trim_start_matches("TASK_STATE_");
        let plain = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
        let is =
            |name: &str| given.len() == name.len() && given.bytes().map(plain).eq(name.bytes());
        NAMES.iter().chain(&OTHER_SPELLINGS).find(|(_, name)| is(name)).map(|(state, _)| *state)
    }

    /// As records, metrics and policies have it, such as `input_required`.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// As the generations before 1.0 write it.
    pub fn older_name(self) -> String {
        if self == Self::Unspecified { "unknown".into() } else { self.name().replace('_', "-") }
    }

    /// Whether the agent says that it is still at work.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Submitted | Self::Working)
    }

    /// Whether the agent has nothing more to do for now.
    pub fn is_settled(self) -> bool {
        !self.is_active() && self != Self::Unspecified
    }

    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }

    /// Whether a task cannot come back to this state from the `other`, except in 0.1, which reopens tasks.
    pub fn precedes(self, other: Self) -> bool {
        (self, other) == (Self::Submitted, Self::Working)
            || (other.is_terminal() && !self.is_terminal())
    }

    /// Whether the agent could not or would not do the task.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Rejected)
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
