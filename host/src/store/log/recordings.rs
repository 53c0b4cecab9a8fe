//! Recordings for replay, and the cards that they name.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use super::event::{ANY, DecisionRecord, Event, NONE};
use super::index::{Field, Key};
use super::search::{Query, latest_time};
use crate::a2a::card::Card;
use crate::a2a::task_state::TaskState;
use crate::config::{self, Stage};
use crate::experiment::metric;
use crate::policy::Recording;
use crate::store::error::{Result, damaged};
use crate::store::handle::Store;
use crate::store::rows;

/// A page ends early once it holds this much.
const PAGE_BYTES: usize = 16 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct RecordingPage {
    /// Newest first.
    pub recordings: Vec<Recorded>,
    /// By digest.
    pub cards: BTreeMap<String, Arc<Card>>,
}

#[derive(Serialize, Deserialize)]
pub struct Recorded {
    pub request_id: String,
    pub agent: String,
    pub policy: String,
    pub recording: Recording,
    #[serde(flatten)]
    pub trial: Trial,
}

/// How a message came by its plan, and what came of it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trial {
    pub at_ms: i64,
    /// Its unit, or else its conversation or itself.
    pub unit: String,
    /// The experiment, the phase and the arm, if that was drawn for it.
    pub arm: Option<[String; 3]>,
    pub probability: Option<f64>,
    /// Of the metric that was asked for.
    pub value: Option<f64>,
    /// Whether a judge was to give it that value, and has not.
    #[serde(rename = "unjudged")]
    pub is_unjudged: bool,
}

impl Trial {
    /// A value that feedback has brought is not in the decision.
    fn of(decision: &DecisionRecord, metric: Option<&str>) -> Self {
        let DecisionRecord { experiment, phase, arm, unit, context_id, request_id, .. } = decision;
        let has_failed = decision.state == Some(TaskState::Failed)
            || decision.error.as_ref().is_some_and(|it| it.reason != "CALLER_LEFT");
        let names = [experiment, phase, arm].map(|it| it.as_deref().unwrap_or_default().to_owned());
        Self {
            at_ms: decision.at_ms,
            unit: unit.as_ref().or(context_id.as_ref()).cloned().unwrap_or(request_id.to_string()),
            arm: phase.as_ref().map(|_| names),
            probability: decision.probability,
            is_unjudged: false,
            value: metric.and_then(|metric| match metric {
                metric::LATENCY => Some(decision.latency_ms),
                metric::ERROR_RATE => Some(has_failed.into()),
                metric::COST => decision.cost,
                _ => decision.metrics.get(metric).copied(),
            }),
        }
    }
}

/// Which recordings are wanted. With a guard or a stage they are guards', and otherwise routing policies'.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordingFilter {
    agent: Option<String>,
    /// Only those older than this request.
    before: Option<String>,
    guard: Option<String>,
    stage: Option<Stage>,
    pub since: Option<String>,
    pub until: Option<String>,
    metric: Option<String>,
    limit: Option<u32>,
}

impl RecordingFilter {
    fn is_about_guards(&self) -> bool {
        self.guard.is_some() || self.stage.is_some_and(|stage| !stage.is_route())
    }

    fn agent(&self) -> Option<&str> {
        self.agent.as_deref().filter(|it| !it.is_empty())
    }

    fn keys(&self) -> Vec<Key> {
        let kind = if self.is_about_guards() { self.guard.as_deref().unwrap_or(ANY) } else { NONE };
        let stage = self.stage.filter(|_| self.is_about_guards());
        let keys = [
            Some(Key::of(Field::Recording, kind)),
            stage.map(|stage| Key::of(Field::Recording, [stage as u8])),
            self.agent().map(|agent| Key::of(Field::Agent, agent)),
        ];
        keys.into_iter().flatten().collect()
    }

    fn matches(&self, Event { decision, recordings }: &Event) -> bool {
        let request = decision.request_id.text();
        self.agent().is_none_or(|agent| decision.agent == agent)
            && self.before.as_ref().is_none_or(|before| request[..] < *before.as_bytes())
            && match self.is_about_guards() {
                true => recordings.guards.iter().any(|(policy, it)| self.takes(policy, it)),
                false => recordings.routing.is_some(),
            }
    }

    fn takes(&self, policy: &str, recording: &Recording) -> bool {
        self.guard.as_ref().is_none_or(|name| config::unpinned(policy).0 == name)
            && self.stage.is_none_or(|stage| stage == recording.stage)
    }
}

impl Store {
    /// A page never ends among one message's recordings. `since` and `until` are the filter's, in milliseconds.
    pub async fn recordings(
        &self,
        filter: &RecordingFilter,
        (since, until): (Option<i64>, Option<i64>),
    ) -> Result<RecordingPage> {
        let most = filter.limit.unwrap_or(100).min(1000) as usize;
        let latest = filter.before.as_deref().map_or(i64::MAX, latest_time);
        let times = (since.unwrap_or(0), until.unwrap_or(i64::MAX).min(latest));
        let query = Query { keys: filter.keys(), needle: "", times, most };
        let is_in_time = |event: &Event| (times.0..=times.1).contains(&event.decision.at_ms);
        let events =
            self.events(&query, |event| filter.matches(event) && is_in_time(event)).await?;

        let (pool, mut page) = (self.database.reports().await?, RecordingPage::default());
        let mut bytes = 0;
        for Event { decision, mut recordings } in events {
            if bytes >= PAGE_BYTES || page.recordings.len() >= most {
                break;
            }
            let request_id = decision.request_id.to_string();
            if recordings.is_captured {
                let sql = "SELECT recordings FROM captures WHERE request = $1";
                let query = sqlx::query_scalar::<_, Vec<u8>>(sql).bind(&request_id);
                if let Some(capture) = query.fetch_optional(pool).await? {
                    let capture = lz4_flex::decompress_size_prepended(&capture)
                        .map_err(damaged("capture"))?;
                    recordings = rmp_serde::from_slice(&capture).map_err(damaged("capture"))?;
                    bytes += capture.len();
                }
            }
            let trial = Trial::of(&decision, filter.metric.as_deref());
            let all = match filter.is_about_guards() {
                true => recordings.guards,
                false => Vec::from_iter(decision.policy.zip(recordings.routing)),
            };
            for (policy, recording) in
                all.into_iter().filter(|(policy, it)| filter.takes(policy, it))
            {
                let (request_id, agent) = (request_id.clone(), decision.agent.to_string());
                page.recordings.push(Recorded {
                    request_id,
                    agent,
                    policy,
                    recording,
                    trial: trial.clone(),
                });
            }
        }
        if let Some(metric) = &filter.metric {
            self.add_feedback(&mut page.recordings, metric).await?;
        }
        for (_, digest) in page.recordings.iter().flat_map(|it| &it.recording.agents) {
            if !page.cards.contains_key(digest.as_str()) {
                let sql = "SELECT card FROM cards WHERE digest = $1";
                let query = sqlx::query_scalar::<_, String>(sql).bind(digest.as_str());
                let card = query.fetch_optional(pool).await?;
                let card = card.and_then(|json| serde_json::from_str(&json).ok());
                page.cards.extend(card.map(|card| (digest.to_string(), card)));
            }
        }
        Ok(page)
    }

    /// Gives each message its latest value. Its cost is a sum, since later calls add to it.
    async fn add_feedback(&self, recordings: &mut [Recorded], name: &str) -> Result<()> {
        let requests = Vec::from_iter(recordings.iter().map(|it| it.request_id.clone()));
        let sql = "SELECT at, request, metric, value FROM feedback WHERE request";
        let mut connection = self.database.reports().await?.acquire().await?;
        let rows = rows::among(&mut connection, sql, &requests).await?;
        let rows = rows.iter().map(<(i64, String, String, f64)>::from_row);
        let mut rows = rows.collect::<sqlx::Result<Vec<_>>>()?;
        rows.sort_by_key(|(at, ..)| *at);
        let trials = recordings.iter_mut().map(|it| (&it.request_id, &mut it.trial));
        let (mut trials, unjudged) = (BTreeMap::from_iter(trials), metric::unjudged(name));
        for (_, request, metric, value) in rows {
            match trials.get_mut(&request) {
                Some(trial) if metric == unjudged => trial.is_unjudged = value > 0.0,
                Some(trial) if metric == name => {
                    let before = trial.value.filter(|_| name == metric::COST);
                    trial.value = Some(before.unwrap_or(0.0) + value);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
