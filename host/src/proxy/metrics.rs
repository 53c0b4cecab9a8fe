//! The counters behind `/metrics`. Every label is a configured name or one of a fixed set.

use std::borrow::Cow;
use std::time::Duration;

use http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::routing::Answer;
use crate::policy;
use crate::store::Decision;

type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];
type Durations<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

pub struct Metrics {
    calls: Family<Labels<3>, Counter>,
    call_seconds: Durations<1>,
    protocols: Family<Labels<3>, Counter>,
    parts: Family<Labels<3>, Counter>,
    decisions: Family<Labels<2>, Counter>,
    decision_seconds: Durations<1>,
    transcode_seconds: Durations<2>,
    arm_messages: Family<Labels<2>, Counter>,
    feedback: Family<Labels<1>, Counter>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let from_a_millisecond: fn() -> Histogram =
            || Histogram::new(exponential_buckets(0.001, 2.0, 20));
        Self {
            calls: Family::default(),
            protocols: Family::default(),
            call_seconds: Family::new_with_constructor(from_a_millisecond),
            parts: Family::default(),
            decisions: Family::default(),
            decision_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.000_01, 2.0, 16))
            }),
            transcode_seconds: Family::new_with_constructor(from_a_millisecond),
            arm_messages: Family::default(),
            feedback: Family::default(),
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("calls", "A2A calls", self.calls.clone());
        registry.register(
            "protocol_calls",
            "Calls, by the caller's and the agent's protocol",
            self.protocols.clone(),
        );
        registry.register(
            "call_duration_seconds",
            "Time until the caller had its answer",
            self.call_seconds.clone(),
        );
        registry.register("parts", "Parts, by what the policy did with them", self.parts.clone());
        registry.register(
            "policy_decisions",
            "Decisions by live and fallback policies",
            self.decisions.clone(),
        );
        registry.register(
            "policy_duration_seconds",
            "Time for one decision",
            self.decision_seconds.clone(),
        );
        registry.register(
            "transcode_duration_seconds",
            "Time for one part, with its wait",
            self.transcode_seconds.clone(),
        );
        registry.register(
            "experiment_messages",
            "Messages, by the arm that served them",
            self.arm_messages.clone(),
        );
        registry.register("feedback", "Feedback calls, by HTTP status", self.feedback.clone());
    }

    /// The agent and the method are empty for a call that was refused before they were known.
    pub(super) fn call_ended(&self, call: &Decision) {
        let agent = || ("agent", Cow::from(call.agent.clone()));
        let outcome = call
            .error
            .as_ref()
            .map_or("ok".into(), |error| error.reason.to_ascii_lowercase().into());
        self.calls
            .get_or_create(&[agent(), ("method", call.method.into()), ("outcome", outcome)])
            .inc();
        if let Some(caller) = call.caller_protocol {
            let upstream =
                ("agent_protocol", call.agent_protocol.map_or("", |it| it.name()).into());
            self.protocols
                .get_or_create(&[agent(), ("caller_protocol", caller.name().into()), upstream])
                .inc();
        }
        self.call_seconds.get_or_create(&[agent()]).observe(call.latency_ms / 1000.0);
        for (modality, action) in
            call.parts.iter().filter_map(|part| Some((part.modality, part.action?)))
        {
            self.parts
                .get_or_create(&[agent(), ("modality", modality.into()), ("action", action.into())])
                .inc();
        }
        if let Some((experiment, arm)) = call.experiment.clone().zip(call.arm.clone()) {
            self.arm_messages
                .get_or_create(&[("experiment", experiment.into()), ("arm", arm.into())])
                .inc();
        }
    }

    pub(super) fn decided(&self, name: &str, answer: &Answer, took: Duration) {
        let result = match answer {
            Ok(policy::Decision::Forward(_)) => "forward",
            Ok(policy::Decision::Reject(_)) => "reject",
            Err(_) => "failure",
        };
        self.decisions
            .get_or_create(&[("policy", name.to_owned().into()), ("result", result.into())])
            .inc();
        self.decision_seconds
            .get_or_create(&[("policy", name.to_owned().into())])
            .observe(took.as_secs_f64());
    }

    pub(super) fn transcoded(&self, name: &str, succeeded: bool, took: Duration) {
        let labels = [
            ("transcoder", name.to_owned().into()),
            ("result", if succeeded { "ok" } else { "error" }.into()),
        ];
        self.transcode_seconds.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(super) fn feedback(&self, status: StatusCode) {
        self.feedback.get_or_create(&[("status", status.as_str().to_owned().into())]).inc();
    }
}
