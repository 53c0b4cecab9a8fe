//! What a message's policies leave behind beside their plans: guards' results, labels, headers and consultations.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::HeaderMap;

use super::quota;
use crate::experiment::metric;
use crate::state::State;
use crate::store::{DecisionRecord, GuardRecord};

/// A reply may take any number of decisions.
const MAX_LABELS: usize = 64;

/// With its policy's scope.
pub type Label = (Arc<str>, String);

/// Those of the `request` guards, or of one attempt.
#[derive(Default)]
pub struct Effects {
    /// In the order in which they first ran.
    pub guards: Vec<GuardRecord>,
    pub labels: Vec<Label>,
    /// For the caller. An attempt starts with those of the `request` guards.
    pub reply_headers: Option<Box<HeaderMap>>,
    /// By part.
    pub consultations: Vec<DecisionRecord>,
}

impl Effects {
    pub fn add_label(&mut self, label: Label) {
        if self.labels.len() < MAX_LABELS && !self.labels.contains(&label) {
            self.labels.push(label);
        }
    }

    /// A refusal gives earlier quotas back, so what their headers say no longer holds.
    pub fn add_reply_headers(&mut self, headers: Option<Box<HeaderMap>>, is_refusal: bool) {
        if let Some(earlier) = self.reply_headers.as_mut().filter(|_| is_refusal) {
            quota::remove_limit(earlier);
        }
        if let Some(headers) = headers {
            quota::merge_headers(self.reply_headers.get_or_insert_default(), *headers);
        }
    }

    /// Takes in the consultations that have ended. Their labels become the message's.
    pub fn gather(&mut self, ended: &Collector) {
        for (consultation, labels) in std::mem::take(&mut *ended.lock()) {
            labels.into_iter().for_each(|label| self.add_label(label));
            self.consultations.push(consultation);
        }
        self.consultations.sort_by_key(|it| it.part);
    }
}

/// Where a message's consultations leave their records and their labels as they end.
#[derive(Clone, Default)]
pub struct Collector(Arc<Mutex<Vec<Ended>>>);

type Ended = (DecisionRecord, Vec<Label>);

impl Collector {
    pub fn add(&self, consultation: DecisionRecord, labels: Vec<Label>) {
        self.lock().push((consultation, labels));
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Ended>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts what the proxy itself measures for these labels. A scope counts and logs what it has no room for.
pub fn observe<'a>(
    state: &State,
    labels: impl Iterator<Item = &'a Label>,
    latency: Duration,
    has_failed: bool,
    cost: Option<f64>,
) {
    let latency = latency.as_secs_f64() * 1000.0;
    for (scope, label) in labels {
        let measured = [(metric::LATENCY, latency), (metric::ERROR_RATE, has_failed.into())];
        for (metric, value) in measured.into_iter().chain(cost.map(|it| (metric::COST, it))) {
            let _ = state.scope(scope).observe(fastrand::i64(..), None, label, metric, value);
        }
    }
}
