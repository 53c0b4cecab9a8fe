//! Notes a guard's decision in its call's session.

use std::time::Duration;

use crate::config::unpinned;
use crate::gateway::{BoundPolicy, Guard};
use crate::policy::{
    Action, Decision, DecisionSummary, Failure, MAX_CAPTURED_BYTES, Plan, PolicyInput, Recording,
};
use crate::proxy::session::Session;
use crate::store::{GuardRecord, GuardResult, milliseconds};

/// A reply may take any number of decisions, on any number of parts. The session counts them all.
const MAX_RECORDINGS: usize = 32;
const MAX_PARTS: usize = 1024;

pub fn note(
    session: &mut Session,
    Guard { policy: BoundPolicy { version, at, series }, config, .. }: &Guard,
    decision: &Result<Decision, Failure>,
    took: Duration,
) {
    let (result, reason, actions) = match decision {
        Ok(Decision::Forward(plan)) if plan.answer().is_some() => {
            (GuardResult::Answer, plan.reason.clone(), &[][..])
        }
        Ok(Decision::Forward(plan)) if changes_words(plan) => {
            (GuardResult::Change, plan.reason.clone(), &plan.actions[..])
        }
        Ok(Decision::Forward(plan)) => (GuardResult::Pass, plan.reason.clone(), &plan.actions[..]),
        Ok(Decision::Reject(refusal)) => (GuardResult::Reject, refusal.message.clone(), &[][..]),
        Err(failure) => (GuardResult::Failure, failure.to_string(), &[][..]),
    };
    session.gateway.metrics.guarded(
        series,
        unpinned(&at.policy).0,
        at.stage,
        result.name(),
        config.enforce,
    );

    let actions = actions.iter().take(MAX_PARTS).map(Action::kind).collect();
    // The agent may have finished, but the caller is still waiting.
    if let Some(latency) = &mut session.times.latency {
        *latency = session.started.elapsed();
    }
    let guards = &mut session.attempt.effects.guards;
    match guards.iter_mut().find(|it| it.stage == at.stage && it.place == at.place) {
        Some(noted) => {
            noted.decisions += 1;
            noted.ms = ((noted.ms + milliseconds(took)) * 1000.0).round() / 1000.0;
            if result > noted.result {
                (noted.result, noted.reason, noted.actions) = (result, reason, actions);
            }
        }
        None => guards.push(GuardRecord {
            policy: version.label.clone(),
            place: at.place.as_str().into(),
            stage: at.stage,
            result,
            reason,
            actions,
            decisions: 1,
            is_enforced: config.enforce,
            ms: milliseconds(took),
        }),
    }
}

/// Most files have no hidden data to lose, so a mask with no range counts as passing.
fn changes_words(plan: &Plan) -> bool {
    let passes = |action: &Action| {
        matches!(action, Action::Native) || matches!(action, Action::Mask(it) if it.is_empty())
    };
    !plan.actions.iter().all(passes) || plan.edits().is_some_and(|it| !it.is_empty())
}

/// `summary` is of its decision, with or without capture.
pub fn keep_recording(
    session: &mut Session,
    Guard { policy: BoundPolicy { version, at, .. }, config, .. }: &Guard,
    input: &PolicyInput,
    summary: impl FnOnce(bool) -> DecisionSummary,
) {
    let recordings = &mut session.recordings.guards;
    if recordings.len() < MAX_RECORDINGS && input.message.parts.len() <= MAX_PARTS {
        let captured: usize = recordings.iter().map(|(_, it)| it.captured_bytes()).sum();
        let capture =
            config.capture && captured + input.message.content_length() <= MAX_CAPTURED_BYTES;
        let recording = Recording::of(input, at, summary(capture), capture);
        recordings.extend(recording.map(|recording| (version.label.clone(), recording)));
    }
}
