//! Sets a failed attempt aside in its call's record, so that the next one starts afresh.

use std::time::Duration;

use http::HeaderMap;
use serde_json::{Value, json};

use super::labels;
use crate::state::State;
use crate::store::{AttemptRecord, DecisionRecord, milliseconds};

pub struct AttemptFailure {
    /// An error's reason, or the task's state.
    pub reason: &'static str,
    pub message: String,
    /// What the agent itself said, if anything.
    pub words: String,
}

/// What `request` guards have added to a call. It outlasts every attempt.
pub struct Checkpoint {
    pub(super) labels: usize,
    pub(super) reply_headers: Option<Box<HeaderMap>>,
}

pub fn note(
    record: &mut DecisionRecord,
    agent: &str,
    AttemptFailure { reason, message, words }: AttemptFailure,
    elapsed: Duration,
) {
    let actions = record.parts.iter_mut().filter_map(|part| {
        part.transcoder = None;
        part.action.take()
    });
    record.attempts.push(AttemptRecord {
        agent: agent.to_owned(),
        reason,
        message,
        words,
        policy: record.policy.take(),
        policy_reason: record.reason.take(),
        actions: actions.collect(),
        bytes_forwarded: std::mem::take(&mut record.bytes.forwarded),
        ended_ms: milliseconds(elapsed),
    });
    (record.member, record.agent_protocol, record.label) = (None, None, None);
}

/// The attempt's own labels count its failure, and not what becomes of the message.
pub fn settle_labels(
    state: &State,
    record: &mut DecisionRecord,
    since: &Checkpoint,
    elapsed: Duration,
) {
    if let Some(known) = &mut record.labels {
        labels::observe(state, &known.labels.split_off(since.labels), elapsed, true);
    }
    record.labels.take_if(|known| known.labels.is_empty());
}

/// As `attempts()` gives them to a policy.
pub fn for_policy(attempts: &[AttemptRecord]) -> Value {
    let describe = |it: &AttemptRecord| {
        let message = if it.words.is_empty() { &it.message } else { &it.words };
        json!({ "agent": it.agent, "reason": it.reason, "message": message })
    };
    attempts.iter().map(describe).collect()
}
