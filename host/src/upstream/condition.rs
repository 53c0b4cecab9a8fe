//! An agent's health in one word and its cause, for everything that shows it.

use serde::Serialize;

use super::agent::Agent;
use super::error::AgentProblem;
use super::health::STRIKES;
use crate::policy::Health;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It takes no connection.
    Unreachable,
    /// It takes connections, but gives no A2A replies.
    Down,
    /// Most of its recent messages have failed.
    Failing,
    CardError,
    /// Some of them have.
    Degraded,
    Healthy,
    /// It has had no recent message.
    Idle,
}

impl Agent {
    /// With the cause of any trouble, in words that follow the agent's name.
    pub fn condition(&self) -> (State, Option<String>) {
        let Health { messages, errors, open, .. } = self.stats.health();
        let (checked, problem, failures) =
            self.stats.with_signs(|it| (it.checked.clone(), it.problem.clone(), it.failures));
        let failed = || Some(format!("has failed on {errors} of its last {messages} messages"));
        let is_sick = self.stats.is_down() || (failures >= STRIKES && errors > 0);
        match (checked.or(problem.filter(|_| is_sick)), self.card_state().trouble()) {
            (Some(it @ AgentProblem::Unreachable(_)), _) => {
                (State::Unreachable, Some(it.to_string()))
            }
            (Some(problem), _) => (State::Down, Some(problem.to_string())),
            _ if errors * 2 > messages => (State::Failing, failed()),
            (_, Some(problem)) => (State::CardError, Some(problem.to_string())),
            _ if errors > 0 => (State::Degraded, failed()),
            _ if messages + open > 0 => (State::Healthy, None),
            _ => (State::Idle, None),
        }
    }
}
