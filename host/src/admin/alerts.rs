//! Everything that needs an operator's attention, in sentences.

use serde::Serialize;

use super::checks::Faults;
use crate::gateway::{Gateway, Snapshot};
use crate::policy::Health;
use crate::store::{self, Store};
use crate::telemetry::traffic::Step;
use crate::upstream::State;

/// Fewer failures than this, or a smaller share, are ordinary.
const LEAST_FAILURES: u64 = 3;
const LEAST_FAILED_PERCENT: u64 = 5;

/// How far back an alert about traffic looks.
const RECENT_MINUTES: u64 = 5;

#[derive(Serialize)]
pub struct Alert {
    severity: Severity,
    kind: &'static str,
    /// The agent, policy, experiment or scope of state that it is about.
    name: Option<String>,
    message: String,
    /// Whether it tells of something that is over, which an operator can only take note of.
    past: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Error,
    Warning,
}

#[derive(Default)]
struct Alerts(Vec<Alert>);

/// The gravest come first. `experiments` are the warnings of those that run, by name.
pub fn collect(
    gateway: &Gateway,
    faults: &Faults,
    experiments: Vec<(String, String)>,
) -> Vec<Alert> {
    let (snapshot, mut alerts) = (gateway.snapshot(), Alerts::default());
    alerts.of_store(&gateway.store, faults.store.as_deref());
    if !gateway.pushed.is_read() {
        let message = "This replica has not been able to read the store since it started, so it cannot know what has been pushed, stopped or promoted";
        alerts.add(Severity::Error, "store", None, message.into());
    }
    alerts.of_agents(&snapshot);
    alerts.of_configuration(&snapshot);
    alerts.of_traffic(&gateway.traffic.latest(store::now() as u64 / 1000, RECENT_MINUTES));
    for (name, warning) in experiments {
        let message = format!("Experiment {name}: {warning}");
        alerts.add(Severity::Warning, "experiment", Some(&name), message);
    }
    for scope in gateway.state.local.scopes().iter().filter(|it| it.has_refused_lately()) {
        let message = format!("The state in {} has refused writes; the log says why", scope.name);
        alerts.add(Severity::Warning, "state", Some(&scope.name), message);
    }
    alerts.0.sort_by_key(|alert| alert.severity);
    alerts.0
}

impl Alerts {
    fn add(&mut self, severity: Severity, kind: &'static str, name: Option<&str>, text: String) {
        let message = format!("{}.", text.trim_end().trim_end_matches('.'));
        self.0.push(Alert { severity, kind, name: name.map(String::from), message, past: false });
    }

    fn of_store(&mut self, store: &Store, fault: Option<&str>) {
        if let Some(cause) = fault {
            self.add(
                Severity::Error,
                "store",
                None,
                format!("Nothing can be recorded, since {cause}"),
            );
        } else if !store.database.health.is_up() {
            let message = "The latest write to the store failed; the log says why".into();
            self.add(Severity::Error, "store", None, message);
        }
        let losses = [
            (store.decisions.lost(), "Messages that are missing from the decision log"),
            (store.committer.lost(), "Requests that are missing from experiments"),
            (store.committer.lost_owners(), "Owners of tasks that never reached the store"),
        ];
        for (count, what) in losses.into_iter().filter(|(count, _)| *count > 0) {
            let message = format!("{what}, since this replica started: {count}.");
            self.0.push(Alert {
                severity: Severity::Warning,
                kind: "store",
                name: None,
                message,
                past: true,
            });
        }
    }

    fn of_agents(&mut self, snapshot: &Snapshot) {
        for (name, agent) in &snapshot.agents {
            let (state, Some(cause)) = agent.condition() else { continue };
            let Health { messages, errors, .. } = agent.stats.health();
            let severity = match state {
                State::Unreachable | State::Down => Severity::Error,
                State::CardError if agent.usable_card().is_none() => Severity::Error,
                State::CardError => Severity::Warning,
                _ if is_many(errors.into(), messages.into()) => Severity::Warning,
                _ => continue,
            };
            let is_out =
                if agent.stats.is_down() { "; groups with failover leave it out" } else { "" };
            self.add(severity, "agent", Some(name), format!("Agent {name} {cause}{is_out}"));
        }
    }

    fn of_configuration(&mut self, snapshot: &Snapshot) {
        if let Some(error) = &snapshot.config_error {
            let message = format!("The configuration on disk is not in force: {error}");
            self.add(Severity::Error, "config", None, message);
        }
        for (name, status) in &snapshot.policies {
            if let Some(policy) = status.serving.as_ref().filter(|it| it.failures.is_failing()) {
                let message = format!("The latest decision of policy {} has failed", policy.label);
                self.add(Severity::Warning, "policy", Some(name), message);
            }
            if let Some(error) = &status.error {
                let severity =
                    if status.used_by.is_empty() { Severity::Warning } else { Severity::Error };
                let message =
                    format!("The newest version of policy {name} does not serve: {error}");
                self.add(severity, "policy", Some(name), message);
            } else if let Some(error) = &status.registry_error {
                let message = format!("Policy {name} gets no new versions: {error}");
                self.add(Severity::Warning, "policy", Some(name), message);
            } else if let Some(error) = &status.overrides_error {
                let message =
                    format!("The version beneath the push of policy {name} does not load: {error}");
                self.add(Severity::Warning, "policy", Some(name), message);
            }
        }
    }

    fn of_traffic(&mut self, Step { calls, messages, errors, fallbacks, .. }: &Step) {
        let lately = format!("In the last {RECENT_MINUTES} minutes");
        if is_many(*errors, *calls) {
            let message = format!("{lately}, {errors} of {calls} calls failed or were refused");
            self.add(Severity::Warning, "traffic", None, message);
        }
        if *fallbacks > 0 {
            let message = format!(
                "{lately}, a policy failed on {fallbacks} of {messages} messages, and its fallback decided"
            );
            self.add(Severity::Warning, "fallback", None, message);
        }
    }
}

fn is_many(failures: u64, all: u64) -> bool {
    failures >= LEAST_FAILURES && failures * 100 >= all * LEAST_FAILED_PERCENT
}
