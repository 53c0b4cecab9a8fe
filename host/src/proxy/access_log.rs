//! Turns a session that has ended into its one event. Nothing on the request path reads that back.

use std::mem::take;

use super::session::{FailedAttempt, Role, Session};
use crate::a2a::error::excerpt;
use crate::store::{AttemptRecord, ByteCounts, DecisionRecord, Event, Failure, milliseconds};

/// It takes what it needs out of the session.
pub fn event(session: &mut Session) -> Event {
    let error = error(session);
    let (ids, cost) = (session.take_ids(), session.cost());
    let Session { id, role, call, assignment, on_request, attempt, reply, times, .. } = session;
    let latency = times.latency.unwrap_or_default();
    let agent_time =
        attempt.began.map(|it| attempt.ended.unwrap_or(latency).min(latency).saturating_sub(it));
    let mut event = Event {
        decision: DecisionRecord {
            request_id: id.uuid(),
            at_ms: id.uuid().at_ms(),
            agent: take(&mut call.route),
            member: attempt.member.take(),
            caller: call.caller.as_ref().map(|caller| match caller.name.len() {
                ..=400 => caller.name.as_str().into(),
                _ => excerpt(&caller.name, 400).into(),
            }),
            method: call.method.map_or("", |it| it.name()).into(),
            caller_protocol: call.protocol,
            agent_protocol: attempt.protocol,
            experiment: assignment.as_ref().map(|it| it.design.name.as_str().into()),
            arm: assignment.as_ref().map(|it| it.arm().into()),
            phase: assignment
                .as_ref()
                .filter(|it| it.enrolment.is_measured())
                .map(|it| it.design.phase.as_str().into()),
            unit: assignment.as_mut().and_then(|it| it.unit.take()).or(call.named_unit.take()),
            priority: call.priority,
            policy: attempt.policy.take().map(|(label, _)| label),
            fell_back: attempt.fell_back.take(),
            reason: attempt.reason.take(),
            label: attempt.label.take(),
            probability: attempt.probability,
            judged: None,
            metrics: take(&mut session.metrics),
            cost,
            answered: attempt.is_answered,
            parts: take(&mut session.parts),
            message_id: call.message_id.take(),
            task_id: ids.task,
            context_id: ids.context,
            state: reply.state,
            error,
            latency_ms: milliseconds(latency),
            policy_ms: Some(milliseconds(times.policy)),
            transcoding_ms: milliseconds(times.transcoding),
            agent_ms: agent_time.map(milliseconds),
            bytes: ByteCounts {
                received: call.bytes,
                forwarded: attempt.sent_bytes,
                replied: session.replied_bytes,
            },
            shadow: None,
            guards: joined(&mut on_request.guards, &mut attempt.effects.guards),
            consultations: joined(
                &mut on_request.consultations,
                &mut attempt.effects.consultations,
            ),
            attempts: session.failed_attempts.drain(..).map(attempt_record).collect(),
            part: if let Role::Consultation { part, .. } = role { Some(*part) } else { None },
        },
        recordings: take(&mut session.recordings),
    };
    if let Some(names) = &session.file_names {
        names.apply(&mut event);
    }
    event
}

/// The reason of [`error`].
pub fn error_reason(session: &Session) -> Option<&'static str> {
    session.error.as_ref().map(|(reason, _)| *reason).or(ending(session).map(|(reason, _)| reason))
}

fn error(session: &mut Session) -> Option<Failure> {
    let (reason, message) =
        session.error.take().or(ending(session).map(|(it, text)| (it, text.into())))?;
    Some(Failure { reason: reason.into(), message })
}

/// How a call has gone wrong without an error of the proxy's. What an agent's error says may quote the message, so it is not kept.
fn ending(session: &Session) -> Option<(&'static str, &'static str)> {
    match (session.times.is_abandoned, &session.role) {
        (true, Role::Consultation { .. }) => {
            Some(("ABANDONED", "the call ended before the specialist's answer"))
        }
        (true, _) => Some(("CALLER_LEFT", "the caller left before the answer")),
        _ => session.reply.is_error.then_some(("AGENT_ERROR", "the agent answered with an error")),
    }
}

fn attempt_record(
    FailedAttempt { attempt, agent, actions, failure }: FailedAttempt,
) -> AttemptRecord {
    AttemptRecord {
        agent,
        reason: failure.reason.into(),
        message: failure.message,
        policy: attempt.policy.map(|(label, _)| label),
        policy_reason: attempt.reason,
        actions,
        bytes_forwarded: attempt.sent_bytes,
        ended_ms: milliseconds(attempt.ended.unwrap_or_default()),
        guards: attempt.effects.guards,
        consultations: attempt.effects.consultations,
    }
}

fn joined<T>(first: &mut Vec<T>, second: &mut Vec<T>) -> Vec<T> {
    if first.is_empty() {
        return take(second);
    }
    first.append(second);
    take(first)
}
