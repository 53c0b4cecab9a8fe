//! Reports a call that has ended: in its record, the metrics and its spans.

use crate::proxy::pending_writes::Progress;
use crate::store::{DecisionRecord, Failure, milliseconds};
use crate::telemetry::traffic::TrafficSample;
use crate::telemetry::{CallSample, Metrics, RouteSeries, Span};

/// Adds to a record how its call ended.
pub fn complete(record: &mut DecisionRecord, progress: &mut Progress) {
    (record.task_id, record.context_id) = (progress.ids.task.take(), progress.ids.context.take());
    record.state = progress.reply.state;
    let latency = progress.latency.unwrap_or_default();
    [record.latency_ms, record.transcoding_ms, record.policy_ms] =
        [latency, progress.transcoding, progress.deciding].map(milliseconds);
    record.agent_ms = progress
        .agent
        .as_ref()
        .map(|it| milliseconds(it.end.min(latency).saturating_sub(it.start)));
    // What the agent's own errors say may quote the message, so it is not kept.
    let ending = match (progress.is_abandoned, progress.reply.is_error) {
        _ if record.error.is_some() => None,
        (true, _) if record.part.is_some() => {
            Some(("ABANDONED", "the call ended before the specialist's answer"))
        }
        (true, _) => Some(("CALLER_LEFT", "the caller left before the answer")),
        (_, true) => Some(("AGENT_ERROR", "the agent answered with an error")),
        _ => None,
    };
    if let Some((reason, message)) = ending {
        record.error = Some(Failure { reason, message: message.into() });
    }
    let DecisionRecord { request_id: id, agent, method, policy, state, latency_ms, .. } = &*record;
    tracing::debug!(id, agent, method, policy, state, latency_ms, "call ended");
}

/// A call has no `series` if it was refused before its route was known.
pub fn to_metrics(
    metrics: &Metrics,
    series: Option<&RouteSeries>,
    record: &DecisionRecord,
    progress: &Progress,
) {
    let call = CallSample {
        agent: &record.agent,
        method: record.method,
        error: record.error.as_ref().map(|error| error.reason),
        caller_protocol: record.caller_protocol,
        agent_protocol: record.agent_protocol,
        latency: progress.latency.unwrap_or_default(),
    };
    let parts = record.parts.iter().filter_map(|part| Some((part.modality, part.action?)));
    match series {
        Some(series) => metrics.call_ended(series, &call, parts),
        None => metrics.call_ended(&RouteSeries::default(), &call, parts),
    }
    if let Some((experiment, arm)) = record.experiment.as_ref().zip(record.arm.as_ref()) {
        metrics.arm_served(experiment, arm);
    }
}

pub fn traffic_sample(record: &DecisionRecord, progress: &Progress) -> TrafficSample {
    TrafficSample {
        ended_at_ms: (record.at_ms as f64 + record.latency_ms) as u64,
        latency: progress.latency.filter(|_| !record.parts.is_empty()),
        has_failed: record.error.is_some() || progress.has_failed(),
        fell_back: record.fell_back.is_some(),
    }
}

pub fn to_spans(call: &Span, attempt: &Span, record: &DecisionRecord) {
    if !call.is_recording() {
        return;
    }
    let DecisionRecord { request_id, agent, method, experiment, arm, state, error, .. } = record;
    let attributes = [
        ("modalgate.request_id", Some(&**request_id)),
        ("modalgate.agent", Some(agent)),
        ("rpc.method", Some(method)),
        ("modalgate.experiment", experiment.as_deref()),
        ("modalgate.arm", arm.as_deref()),
        ("modalgate.task_state", *state),
    ];
    for (key, value) in attributes {
        value.into_iter().filter(|it| !it.is_empty()).for_each(|it| call.set(key, it));
    }
    [attempt, call].iter().for_each(|span| span.end(error.as_ref().map(|error| error.reason)));
}
