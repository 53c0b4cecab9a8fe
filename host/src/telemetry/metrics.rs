//! The counters behind `/metrics`. Every label is a configured name or one of a fixed set.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::family::Family;
use crate::a2a::protocol::Protocol;
use crate::config::Stage;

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
    arms: Cache<usize>,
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
    calls: Family<3, Counter>,
    call_seconds: Family<1, Histogram>,
    protocols: Family<3, Counter>,
    parts: Family<3, Counter>,
    decisions: Family<2, Counter>,
    decision_seconds: Family<1, Histogram>,
    guard_decisions: Family<3, Counter>,
    monitored_decisions: Family<3, Counter>,
    transcode_seconds: Family<2, Histogram>,
    service_seconds: Family<2, Histogram>,
    arm_messages: Family<2, Counter>,
    failed_attempts: Family<3, Counter>,
    feedback: Family<1, Counter>,
    cost: Family<3, Counter<f64, AtomicU64>>,
    judgements: Family<2, Counter>,
    notifications: Family<2, Counter>,
    lost_values: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let from_a_millisecond: fn() -> Histogram =
            || Histogram::new(exponential_buckets(0.001, 2.0, 20));
        Self {
            calls: Family::new(Counter::default),
            protocols: Family::new(Counter::default),
            call_seconds: Family::new(from_a_millisecond),
            parts: Family::new(Counter::default),
            decisions: Family::new(Counter::default),
            guard_decisions: Family::new(Counter::default),
            monitored_decisions: Family::new(Counter::default),
            decision_seconds: Family::new(|| {
                Histogram::new(exponential_buckets(0.000_01, 2.0, 16))
            }),
            service_seconds: Family::new(from_a_millisecond),
            transcode_seconds: Family::new(from_a_millisecond),
            arm_messages: Family::new(Counter::default),
            failed_attempts: Family::new(Counter::default),
            feedback: Family::new(Counter::default),
            cost: Family::new(Counter::default),
            judgements: Family::new(Counter::default),
            notifications: Family::new(Counter::default),
            lost_values: Counter::default(),
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("calls", "A2A calls", self.calls.series.clone());
        registry.register(
            "protocol_calls",
            "Calls, by the caller's and the agent's protocol",
            self.protocols.series.clone(),
        );
        registry.register(
            "call_duration_seconds",
            "Time until the caller had its answer",
            self.call_seconds.series.clone(),
        );
        registry.register(
            "parts",
            "Parts, by what the policy did with them",
            self.parts.series.clone(),
        );
        registry.register(
            "policy_decisions",
            "Decisions by live and fallback policies, and by guards",
            self.decisions.series.clone(),
        );
        registry.register(
            "service_duration_seconds",
            "Time for a service, the embedder or the recognizer to answer a policy",
            self.service_seconds.series.clone(),
        );
        registry.register(
            "guard_decisions",
            "Decisions by guards",
            self.guard_decisions.series.clone(),
        );
        registry.register(
            "monitored_guard_decisions",
            "What guards that are not enforced would have done",
            self.monitored_decisions.series.clone(),
        );
        registry.register(
            "policy_duration_seconds",
            "Time for one decision",
            self.decision_seconds.series.clone(),
        );
        registry.register(
            "transcode_duration_seconds",
            "Time for one part, with its wait",
            self.transcode_seconds.series.clone(),
        );
        registry.register(
            "experiment_messages",
            "Messages, by the arm that served them",
            self.arm_messages.series.clone(),
        );
        registry.register(
            "failed_attempts",
            "Attempts after which a message was decided again",
            self.failed_attempts.series.clone(),
        );
        registry.register(
            "feedback",
            "Feedback calls, by HTTP status",
            self.feedback.series.clone(),
        );
        registry.register(
            "lost_metric_values",
            "Values from policies and judges that the store did not take",
            self.lost_values.clone(),
        );
        registry.register(
            "cost",
            "What messages have cost, by their prices",
            self.cost.series.clone(),
        );
        registry.register(
            "judgements",
            "Answers that were drawn for a judge, by what came of that",
            self.judgements.series.clone(),
        );
        registry.register(
            "notifications",
            "Attempts to relay a push notification, by what came of each",
            self.notifications.series.clone(),
        );
    }

    /// Drops each series that has a label's name and value which `is_known` refuses.
    pub fn retain(&self, is_known: impl Fn(&str, &str) -> bool + Copy) {
        for family in [
            &self.calls,
            &self.protocols,
            &self.parts,
            &self.guard_decisions,
            &self.monitored_decisions,
            &self.failed_attempts,
        ] {
            family.retain(is_known);
        }
        for family in [&self.decisions, &self.arm_messages, &self.judgements, &self.notifications] {
            family.retain(is_known);
        }
        self.cost.retain(is_known);
        for family in [&self.call_seconds, &self.decision_seconds] {
            family.retain(is_known);
        }
        for family in [&self.transcode_seconds, &self.service_seconds] {
            family.retain(is_known);
        }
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
            self.calls.get(labels)
        });
        if let Some(caller) = call.caller_protocol {
            series.protocols.increment((caller, call.agent_protocol), || {
                self.protocols.get([
                    agent(),
                    ("caller_protocol", caller.name().into()),
                    ("agent_protocol", call.agent_protocol.map_or("", Protocol::name).into()),
                ])
            });
        }
        let seconds = series.seconds.get_or_init(|| self.call_seconds.get([agent()]));
        seconds.observe(call.latency.as_secs_f64());
        for (modality, action) in parts {
            series.parts.increment((modality, action), || {
                let labels = [agent(), ("modality", modality.into()), ("action", action.into())];
                self.parts.get(labels)
            });
        }
    }

    pub fn attempt_failed(&self, route: &str, member: &str, reason: &str) {
        let labels = [
            ("agent", route.to_owned()),
            ("member", member.to_owned()),
            ("reason", reason.to_ascii_lowercase()),
        ];
        self.failed_attempts.get(labels.map(|(name, value)| (name, value.into()))).inc();
    }

    /// `index` is the arm's in its experiment.
    pub fn arm_served(&self, series: &RouteSeries, experiment: &str, index: usize, arm: &str) {
        series.arms.increment(index, || {
            self.arm_messages
                .get([("experiment", experiment.to_owned().into()), ("arm", arm.to_owned().into())])
        });
    }

    pub fn decided(&self, series: &PolicySeries, name: &str, result: PolicyResult, took: Duration) {
        let policy = || ("policy", Cow::from(name.to_owned()));
        let decisions = series.decisions[result as usize].get_or_init(|| {
            let result = ["forward", "reject", "failure"][result as usize];
            self.decisions.get([policy(), ("result", result.into())])
        });
        decisions.inc();
        let seconds = series.seconds.get_or_init(|| self.decision_seconds.get([policy()]));
        seconds.observe(took.as_secs_f64());
    }

    pub fn guarded(
        &self,
        series: &PolicySeries,
        name: &str,
        stage: Stage,
        result: &'static str,
        is_enforced: bool,
    ) {
        series.as_guard.increment(result, || {
            let labels = [
                ("policy", name.to_owned().into()),
                ("stage", stage.name().into()),
                ("result", result.into()),
            ];
            if is_enforced { &self.guard_decisions } else { &self.monitored_decisions }.get(labels)
        });
    }

    pub fn transcoded(&self, name: &str, succeeded: bool, took: Duration) {
        let labels = [
            ("transcoder", name.to_owned().into()),
            ("result", if succeeded { "ok" } else { "error" }.into()),
        ];
        self.transcode_seconds.get(labels).observe(took.as_secs_f64());
    }

    pub fn asked(&self, name: &str, succeeded: bool, took: Duration) {
        let labels = [
            ("service", name.to_owned().into()),
            ("result", if succeeded { "ok" } else { "error" }.into()),
        ];
        self.service_seconds.get(labels).observe(took.as_secs_f64());
    }

    /// `arm` is `EXPERIMENT/ARM`, or empty.
    pub fn spent(&self, route: &str, arm: &str, cost: f64) {
        let (experiment, arm) = arm.split_once('/').unwrap_or_default();
        let labels = [("agent", route), ("experiment", experiment), ("arm", arm)];
        self.cost.get(labels.map(|(name, value)| (name, value.to_owned().into()))).inc_by(cost);
    }

    /// By route and result, how many attempts there have been to relay a push notification.
    pub fn notifications(&self) -> BTreeMap<String, BTreeMap<String, u64>> {
        let mut counts = BTreeMap::<String, BTreeMap<_, _>>::new();
        for ([(_, route), (_, result)], counter) in self.notifications.all() {
            counts.entry(route.into()).or_default().insert(result.into(), counter.get());
        }
        counts
    }

    pub fn notified(&self, route: &str, result: &'static str, count: u64) {
        self.notifications
            .get([("agent", route.to_owned().into()), ("result", result.into())])
            .inc_by(count);
    }

    pub fn judged(&self, route: &str, result: &'static str) {
        self.judgements.get([("agent", route.to_owned().into()), ("result", result.into())]).inc();
    }

    pub fn lost_values(&self, count: usize) {
        if self.lost_values.inc_by(count as u64) == 0 {
            tracing::error!(
                "values from policies or judges are being lost; modalgate_lost_metric_values_total counts them"
            );
        }
    }

    pub fn feedback(&self, status: StatusCode) {
        self.feedback.get([("status", status.as_str().to_owned().into())]).inc();
    }
}
