//! The labels that plans give a message, and what the proxy itself measures for them.

use std::sync::Arc;
use std::time::Duration;

use crate::experiment::metric;
use crate::net::headers;
use crate::proxy::context::RequestContext;
use crate::proxy::headers::UNIT;
use crate::state::State;
use crate::store::{self, DecisionRecord, Labels};

/// A reply may take any number of decisions.
const MAX_LABELS: usize = 64;

pub fn note(record: &mut DecisionRecord, context: &RequestContext, scope: &Arc<str>, label: &str) {
    let unit = headers::text(&context.headers, UNIT).filter(|unit| !unit.is_empty());
    let labels = vec![(scope.clone(), label.to_owned())];
    add(
        record,
        Labels { caller: context.caller_key(), unit: unit.map(|it| store::key(&it)), labels },
    );
}

pub fn add(record: &mut DecisionRecord, more: Labels) {
    let known =
        record.labels.get_or_insert_with(|| Labels { labels: Vec::new(), ..more.clone() }.into());
    for label in more.labels {
        if known.labels.len() < MAX_LABELS && !known.labels.contains(&label) {
            known.labels.push(label);
        }
    }
}

/// A scope counts and logs what it has no room for.
pub fn observe(state: &State, labels: &[(Arc<str>, String)], latency: Duration, has_failed: bool) {
    let latency = latency.as_secs_f64() * 1000.0;
    for (scope, label) in labels {
        for (metric, value) in [(metric::LATENCY, latency), (metric::ERROR_RATE, has_failed.into())]
        {
            let _ = state.scope(scope).observe(fastrand::i64(..), None, label, metric, value);
        }
    }
}
