//! Reports a session that has ended in the metrics, its spans and the log.

use super::access_log::error_reason;
use super::session::{Role, Session};
use crate::a2a::task_state::TaskState;
use crate::telemetry::traffic::TrafficSample;
use crate::telemetry::{CallSample, RouteSeries};

pub fn report(session: &Session) {
    let Session { gateway, id, call, attempt, assignment, reply, parts, .. } = session;
    let (latency, error) = (session.times.latency.unwrap_or_default(), error_reason(session));
    let (agent, method) = (&*call.route, call.method.map_or("", |it| it.name()));
    let state = reply.state.map(TaskState::name);
    let (policy, latency_ms) =
        (attempt.policy.as_ref().map(|it| &it.0), latency.as_secs_f64() * 1000.0);
    tracing::debug!(id = id.as_str(), agent, method, policy, state, latency_ms, "call ended");

    let sample = CallSample {
        agent,
        method,
        error,
        caller_protocol: call.protocol,
        agent_protocol: attempt.protocol,
        latency,
    };
    let actions = parts.iter().filter_map(|part| Some((part.modality.name(), part.action?.name())));
    match &call.series {
        Some(series) => gateway.metrics.call_ended(series, &sample, actions),
        None => gateway.metrics.call_ended(&RouteSeries::default(), &sample, actions),
    }
    if let Some((assignment, series)) = assignment.as_ref().zip(call.series.as_ref()) {
        gateway.metrics.arm_served(
            series,
            &assignment.design.name,
            assignment.index,
            assignment.arm(),
        );
    }
    if let Role::Caller = session.role {
        gateway.traffic.count(&TrafficSample {
            ended_at_ms: id.uuid().at_ms() as u64 + latency.as_millis() as u64,
            latency: (!parts.is_empty()).then_some(latency),
            has_failed: error.is_some() || reply.has_failed(),
            fell_back: attempt.fell_back.is_some(),
        });
    }

    if session.span.is_recording() {
        let attributes = [
            ("modalgate.request_id", Some(id.as_str())),
            ("modalgate.agent", Some(agent)),
            ("rpc.method", Some(method)),
            ("modalgate.experiment", assignment.as_ref().map(|it| &*it.design.name)),
            ("modalgate.arm", assignment.as_ref().map(|it| it.arm())),
            ("modalgate.task_state", state),
        ];
        for (key, value) in attributes {
            if let Some(value) = value.filter(|it| !it.is_empty()) {
                session.span.set(key, value);
            }
        }
        attempt.span.end(error);
        session.span.end(error);
    }
}
