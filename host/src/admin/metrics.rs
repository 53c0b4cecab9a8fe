//! `/metrics`: the proxy's counters, and gauges read at the moment of the scrape.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::gateway::Gateway;
use crate::net::buffer;
use crate::telemetry::log;

pub async fn scrape(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    let (snapshot, store) = (gateway.snapshot(), &gateway.store);
    let mut registry = Registry::with_prefix("modalgate");
    gateway.prune_metrics();
    gateway.metrics.register(&mut registry);

    let mut by = |name: &str, help: &str, label: &'static str, values: Vec<(&String, bool)>| {
        let family = Family::<[(&str, String); 1], Gauge>::default();
        values.into_iter().for_each(|(key, value)| {
            _ = family.get_or_create(&[(label, key.clone())]).set(value.into())
        });
        registry.register(name, help, family);
    };
    let policies = snapshot.policies.iter().map(|(name, status)| (name, status.error.is_some()));
    by(
        "policy_load_error",
        "1 while a policy's newest version is not the one serving",
        "policy",
        policies.collect(),
    );
    let sourced = snapshot
        .policies
        .iter()
        .filter(|(name, _)| snapshot.config.policies.sources.contains_key(*name));
    let sourced = sourced.map(|(name, status)| (name, status.registry_error.is_some()));
    by("policy_source_error", "1 while a policy cannot be pulled", "policy", sourced.collect());
    let cards =
        snapshot.agents.iter().map(|(name, agent)| (name, agent.card_state().problem.is_some()));
    by("card_error", "1 while an agent's card cannot be fetched", "agent", cards.collect());
    let down = snapshot.agents.iter().map(|(name, agent)| (name, agent.stats.is_down()));
    by("agent_down", "1 while groups with failover leave an agent out", "agent", down.collect());

    let (bytes, refusals) = (Family::<_, Gauge>::default(), Family::<_, Counter>::default());
    let uses = snapshot.config.policy_uses();
    for scope in
        gateway.state.local.scopes().iter().filter(|it| uses.iter().any(|at| at.scope == it.name))
    {
        let (labels, (held, refused)) = ([("scope", scope.name.to_string())], scope.usage());
        bytes.get_or_create(&labels).set(held as i64);
        refusals.get_or_create(&labels).inc_by(refused);
    }
    registry.register("state_bytes", "Memory of a policy's state in one place", bytes);
    registry.register("state_refusals", "Values, counts and outcomes that were not kept", refusals);

    let flag = |value: bool| ConstGauge::new(i64::from(value));
    registry.register(
        "config_error",
        "1 while the configuration on disk is not in force",
        flag(snapshot.config_error.is_some()),
    );
    registry.register(
        "store_error",
        "1 while writes to the store fail",
        flag(!store.database.health.is_up()),
    );
    let counters = [
        ("unrecorded_requests", "Requests missing from experiments", store.committer.lost()),
        ("unrecorded_decisions", "Messages missing from the decision log", store.decisions.lost()),
        (
            "uncaptured_messages",
            "Decisions kept without their content",
            store.decisions.uncaptured(),
        ),
        (
            "unrecorded_labels",
            "Labelled messages that feedback may not find",
            store.committer.lost_labels(),
        ),
        ("unrecorded_owners", "Owners that never reached the store", store.committer.lost_owners()),
        ("delayed_replies", "Waits of large replies for room in memory", buffer::waits()),
        ("dropped_log_lines", "Lines that the log could not take", log::dropped_lines()),
    ];
    for (name, help, count) in counters {
        registry.register(name, help, ConstCounter::new(count));
    }
    let gauges = [
        ("buffered_bytes", "Bytes of large bodies that are held", buffer::held()),
        ("pending_owners", "Owners that wait for the store", store.committer.pending_owners()),
    ];
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::new(value as i64));
    }

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a string takes any text");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
