//! The counters behind `/metrics`. Every label is a configured name or one of a fixed set.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::Duration;

use http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::a2a::protocol::Protocol;
use crate::config::Stage;

type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];
type Durations<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

/// What the metrics say of one call. The agent and the method are empty if it was refused before
/// they were known.
pub struct CallSample<'a> {
    pub agent: &'a str,
    pub method: &'static str,
    pub error: Option<&'static str>,
    pub caller_protocol: Option<Protocol>,
    pub agent_protocol: Option<Protocol>,
    pub latency: Duration,
}

#[derive(Clone, Copy)]
pub enum PolicyResult {
    Forward,
    Reject,
    Failure,
}

/// The series that a route has used, so that a call finds them without hashing its labels.
#[derive(Default)]
pub struct RouteSeries {
    calls: Cache<(&'static str, Option<&'static str>)>,
    protocols: Cache<(Protocol, Option<Protocol>)>,
    parts: Cache<(&'static str, &'static str)>,
    seconds: OnceLock<Histogram>,
}

/// The same for a policy.
#[derive(Default)]
pub struct PolicySeries {
    decisions: [OnceLock<Counter>; 3],
    as_guard: Cache<&'static str>,
    seconds: OnceLock<Histogram>,
}

/// The first few counters that were asked for, which are nearly always the only ones.
struct Cache<K>([OnceLock<(K, Counter)>; 8]);

impl<K> Default for Cache<K> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<K: Copy + PartialEq> Cache<K> {
    fn increment(&self, key: K, look_up: impl Fn() -> Counter) {
        let mut slots = self.0.iter().map(|slot| slot.get_or_init(|| (key, look_up())));
        match slots.find(|(cached, _)| *cached == key) {
            Some((_, counter)) => counter.inc(),
            None => look_up().inc(),
        };
    }
}

pub struct Metrics {
    calls: Family<Labels<3>, Counter>,
    call_seconds: Durations<1>,
    protocols: Family<Labels<3>, Counter>,
    parts: Family<Labels<3>, Counter>,
    decisions: Family<Labels<2>, Counter>,
    decision_seconds: Durations<1>,
    guard_decisions: Family<Labels<3>, Counter>,
    transcode_seconds: Durations<2>,
    service_seconds: Durations<2>,
    arm_messages: Family<Labels<2>, Counter>,
    failed_attempts: Family<Labels<3>, Counter>,
    feedback: Family<Labels<1>, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let from_a_millisecond: fn() -> Histogram =
            || Histogram::new(exponential_buckets(0.001, 2.0, 20));
        Self {
            calls: Family::default(),
            protocols: Family::default(),
            call_seconds: Family::new_with_constructor(from_a_millisecond),
            parts: Family::default(),
            decisions: Family::default(),
            guard_decisions: Family::default(),
            decision_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.000_01, 2.0, 16))
            }),
            service_seconds: Family::new_with_constructor(from_a_millisecond),
            transcode_seconds: Family::new_with_constructor(from_a_millisecond),
            arm_messages: Family::default(),
            failed_attempts: Family::default(),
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
            "Decisions by live and fallback policies, and by guards",
            self.decisions.clone(),
        );
        registry.register(
            "service_duration_seconds",
            "Time for a service or the embedder to answer a policy",
            self.service_seconds.clone(),
        );
        registry.register("guard_decisions", "Decisions by guards", self.guard_decisions.clone());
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
        registry.register(
            "failed_attempts",
            "Attempts after which a message was decided again",
            self.failed_attempts.clone(),
        );
        registry.register("feedback", "Feedback calls, by HTTP status", self.feedback.clone());
    }

    /// `parts` are each part's modality and action.
    pub fn call_ended(
        &self,
        series: &RouteSeries,
        call: &CallSample<'_>,
        parts: impl Iterator<Item = (&'static str, &'static str)>,
    ) {
        let agent = || ("agent", Cow::from(call.agent.to_owned()));
        series.calls.increment((call.method, call.error), || {
            let outcome = call.error.map_or("ok".into(), |it| it.to_ascii_lowercase().into());
            let labels = [agent(), ("method", call.method.into()), ("outcome", outcome)];
            self.calls.get_or_create_owned(&labels)
        });
        if let Some(caller) = call.caller_protocol {
            series.protocols.increment((caller, call.agent_protocol), || {
                self.protocols.get_or_create_owned(&[
                    agent(),
                    ("caller_protocol", caller.name().into()),
                    ("agent_protocol", call.agent_protocol.map_or("", Protocol::name).into()),
                ])
            });
        }
        let seconds =
            series.seconds.get_or_init(|| self.call_seconds.get_or_create_owned(&[agent()]));
        seconds.observe(call.latency.as_secs_f64());
        for (modality, action) in parts {
            series.parts.increment((modality, action), || {
                let labels = [agent(), ("modality", modality.into()), ("action", action.into())];
                self.parts.get_or_create_owned(&labels)
            });
        }
    }

    pub fn attempt_failed(&self, route: &str, member: &str, reason: &str) {
        let labels = [
            ("agent", route.to_owned()),
            ("member", member.to_owned()),
            ("reason", reason.to_ascii_lowercase()),
        ];
        self.failed_attempts.get_or_create(&labels.map(|(name, value)| (name, value.into()))).inc();
    }

    pub fn arm_served(&self, experiment: &str, arm: &str) {
        let labels = [("experiment", experiment.to_owned().into()), ("arm", arm.to_owned().into())];
        self.arm_messages.get_or_create(&labels).inc();
    }

    pub fn decided(&self, series: &PolicySeries, name: &str, result: PolicyResult, took: Duration) {
        let policy = || ("policy", Cow::from(name.to_owned()));
        let decisions = series.decisions[result as usize].get_or_init(|| {
            let result = ["forward", "reject", "failure"][result as usize];
            self.decisions.get_or_create_owned(&[policy(), ("result", result.into())])
        });
        decisions.inc();
        let seconds =
            series.seconds.get_or_init(|| self.decision_seconds.get_or_create_owned(&[policy()]));
        seconds.observe(took.as_secs_f64());
    }

    pub fn guarded(&self, series: &PolicySeries, name: &str, stage: Stage, result: &'static str) {
        series.as_guard.increment(result, || {
            let labels = [
                ("policy", name.to_owned().into()),
                ("stage", stage.name().into()),
                ("result", result.into()),
            ];
            self.guard_decisions.get_or_create_owned(&labels)
        });
    }

    pub fn transcoded(&self, name: &str, succeeded: bool, took: Duration) {
        let labels = [
            ("transcoder", name.to_owned().into()),
            ("result", if succeeded { "ok" } else { "error" }.into()),
        ];
        self.transcode_seconds.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn asked(&self, name: &str, succeeded: bool, took: Duration) {
        let labels = [
            ("service", name.to_owned().into()),
            ("result", if succeeded { "ok" } else { "error" }.into()),
        ];
        self.service_seconds.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn feedback(&self, status: StatusCode) {
        self.feedback.get_or_create(&[("status", status.as_str().to_owned().into())]).inc();
    }
}
