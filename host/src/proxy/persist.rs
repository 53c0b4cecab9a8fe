//! Commits what must be in the store before a caller hears of it: owners, labels and an experiment's entry.
//!
//! The caller's next message and its feedback can then go to any replica. Most calls have none of
//! these, and never wait for the store.

use std::borrow::Cow;
use std::time::Duration;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::assignment::Assignment;
use super::session::{Progress, Session};
use super::{auth, charging};
use crate::a2a::ids::Ids;
use crate::experiment::{Outcome, Request};
use crate::store::{self, Binding, DRAWN, DecisionRecord, Labelled, Labels, TaskUpdate, Write};

/// Waits until what is new is durable. `is_last` if nothing can follow.
pub async fn commit(session: &mut Session, is_last: bool) {
    if let Some(settled) = charging::settle_task(session, is_last).map(Box::pin) {
        settled.await;
    }
    if let Some(writes) = take_writes(session, is_last) {
        Box::pin(session.gateway.store.committer.commit_if_up(writes.into_iter())).await;
    }
}

/// For when nobody is left to wait.
pub fn defer(session: &mut Session) {
    charging::settle_task(session, true).map(tokio::spawn);
    for write in take_writes(session, true).into_iter().flatten() {
        session.gateway.store.committer.defer(write);
    }
}

/// Takes back whatever would tie the message's ids to the agent that it was last meant for.
pub async fn release_owners(session: &mut Session) {
    if let Some(owners) = session.attempt.owners.take() {
        session.gateway.store.committer.commit_if_up(owners.releases()).await;
    }
}

/// None if nothing is new.
fn take_writes(session: &mut Session, is_last: bool) -> Option<Vec<Write>> {
    if std::mem::replace(&mut session.saved.is_complete, is_last) {
        session.saved.is_complete = true;
        return None;
    }
    session.gather_consultations();
    let mut writes = Vec::new();
    let mut add = |write: Option<Write>| {
        writes.reserve_exact(usize::from(write.is_some()));
        writes.extend(write);
    };
    add(session.attempt.owners.as_mut().and_then(|it| it.pending(&session.reply.ids)));
    if session.call.is_in_experiment {
        add(experiment_write(session, is_last));
    }
    add(labels_write(session));
    (!writes.is_empty()).then_some(writes)
}

fn labels_write(session: &mut Session) -> Option<Write> {
    let is_drawn = session.attempt.probability.is_some() && session.assignment.is_none();
    let drawn = is_drawn.then(|| (DRAWN.into(), String::new()));
    // Later guards may add labels, and each keeps its position.
    let labels = Vec::from_iter(drawn.into_iter().chain(session.labels().cloned()));
    labels.first()?;
    let ids = Ids {
        task: session.task_id().map(Cow::into_owned),
        context: session.context_id().map(Cow::into_owned),
    };
    let saved = (labels.len(), ids.clone());
    if session.saved.labels.replace(saved.clone().into()).is_some_and(|before| *before == saved) {
        return None;
    }
    let unit = session
        .assignment
        .as_ref()
        .and_then(|it| it.unit.clone())
        .or(session.call.named_unit.clone());
    let labels = Labels { caller: auth::caller_key(session.call.caller.as_deref()), unit, labels };
    Some(Write::Labels(Labelled { request: session.id.as_str().into(), ids, labels }.into()))
}

fn experiment_write(session: &mut Session, is_last: bool) -> Option<Write> {
    let cost = session.times.latency.and_then(|_| session.cost());
    let Session { reply, times, saved, .. } = session;
    let progress = Progress {
        is_error: reply.is_error,
        has_ids: [reply.ids.task.is_some(), reply.ids.context.is_some()],
        // A task that is only getting on with its work is not worth a commit.
        settled_state: reply.state.filter(|_| reply.is_settled()),
        latency: times.latency,
        cost,
    };
    let before = saved.progress;
    // A task that goes back to work keeps its outcome until it has another.
    let has_resumed = progress.latency.is_none() && before.is_some_and(|it| it.latency.is_some());
    if before == Some(progress) || has_resumed {
        return None;
    }
    saved.progress = Some(progress);
    let revision = saved.revision;
    saved.revision += 1;

    let Some(assignment) = &session.assignment else {
        let task = session.task_id().filter(|_| session.parts.is_empty())?.into();
        return Some(Write::Task(TaskUpdate {
            agent: session.call.route.clone(),
            task,
            state: progress.settled_state?,
            cost: cost.unwrap_or(0.0) - before.and_then(|it| it.cost).unwrap_or(0.0),
        }));
    };
    let Assignment { design, unit: Some(unit), .. } = assignment else {
        if revision == 0 {
            session.gateway.store.committer.lose(&assignment.design);
        }
        return None;
    };
    let binding = Binding {
        id: session.id.uuid(),
        experiment: design.name.as_str().into(),
        phase: design.phase.as_str().into(),
        agent: session.call.route.clone(),
        caller: auth::caller_key(session.call.caller.as_deref()).into(),
        context: session.context_id().map(Into::into),
        task: session.task_id().map(Into::into),
        unit: (unit != session.id.as_str()).then(|| unit.as_str().into()),
        revision,
        is_only: revision == 0 && is_last,
        request: Request {
            arm: assignment.arm().into(),
            at: session.id.at(),
            enrolment: assignment.enrolment,
            segments: assignment.segments.clone(),
            outcome: progress.latency.map(|latency| outcome(session, latency)),
        },
    };
    session.gateway.units.remember(&binding);
    let is_first_outcome =
        progress.latency.is_some() && before.is_none_or(|it| it.latency.is_none());
    Some(Write::Request { binding, design: design.clone(), is_first_outcome })
}

fn outcome(session: &Session, latency: Duration) -> Outcome {
    let Session { call, parts, attempt, failed_attempts, reply, times, .. } = session;
    let mut profile = CompactString::default();
    for (modality, action) in store::profile(parts, &attempt.effects.consultations) {
        let space = if profile.is_empty() { "" } else { " " };
        profile.extend([space, modality.name(), ":", action.name()]);
    }
    let attempts = SmallVec::<[_; 2]>::from_iter(
        failed_attempts.iter().map(|it| &it.attempt).chain([attempt]),
    );
    let effects = attempts.iter().map(|it| &it.effects).chain([&session.on_request]);
    let to_specialists =
        effects.flat_map(|it| &it.consultations).map(DecisionRecord::bytes_forwarded);
    let forwarded = attempts.iter().map(|it| it.sent_bytes).chain(to_specialists).sum();
    Outcome {
        failed: reply.has_failed(),
        abandoned: times.is_abandoned,
        used_fallback: attempt.fell_back.is_some(),
        state: reply.state.map(|it| it.name().into()),
        latency_us: latency.as_micros() as i64,
        transcoding_us: times.transcoding.as_micros() as i64,
        bytes: [call.bytes, forwarded, session.replied_bytes].map(|it| it as i64),
        profile,
        cost: session.cost(),
    }
}
