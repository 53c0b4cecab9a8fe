//! Runs a candidate over recorded decisions, and counts what it would have changed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use crate::a2a::media::Modality;
use crate::config::{Policies, PolicyUse, Stage};
use crate::policy::{DecisionSummary, Failure, Policy, Urgency};
use crate::store::{Recorded, RecordingPage};

pub struct Replay {
    candidate: Arc<Policy>,
    limits: Policies,
    /// In place of each message's recorded settings.
    settings: Option<Arc<str>>,
    /// By recorded settings: what the candidate runs with instead, or why it cannot.
    places: HashMap<Arc<str>, Result<PolicyUse, String>>,
    summary: Summary,
    /// Each with its count of messages, and the latest one's id.
    findings: BTreeMap<Topic, (u64, String)>,
}

/// With the agent, the modality and what was found.
type Topic = (Kind, String, Option<Modality>, String);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Change,
    Unknown,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub candidate: String,
    pub messages: u64,
    pub same: u64,
    pub changed: u64,
    /// Those on which the candidate needs something that the record lacks.
    pub unknown: u64,
    pub changes: Vec<Finding>,
    pub unknowns: Vec<Finding>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Finding {
    pub agent: String,
    /// None when it is about the whole message.
    pub modality: Option<Modality>,
    pub what: String,
    pub messages: u64,
    pub latest_request_id: String,
}

impl Replay {
    pub fn new(candidate: Arc<Policy>, settings: Option<Arc<str>>, limits: Policies) -> Self {
        let summary = Summary { candidate: candidate.label.clone(), ..Summary::default() };
        Self {
            candidate,
            limits,
            settings,
            places: HashMap::new(),
            summary,
            findings: BTreeMap::new(),
        }
    }

    /// Pages must come newest first. An error is the candidate's refusal of its settings.
    pub async fn add(&mut self, page: &RecordingPage) -> Result<(), String> {
        for recorded @ Recorded { recording, .. } in &page.recordings {
            self.summary.messages += 1;
            let at = PolicyUse { stage: recording.stage, ..self.place(&recording.settings).await? };
            let input = match recording.input(&page.cards) {
                Ok(input) => Arc::new(input),
                Err(missing) => {
                    self.unknown(
                        recorded,
                        None,
                        format!("it needs {missing}, which was not captured"),
                    );
                    continue;
                }
            };
            input.assume_conversions(crate::transcode::conversions);
            let answer = self.candidate.route(&input, &at, Urgency::Shadow).await.result;
            let decided = DecisionSummary::of(&input, &answer, true);
            let changes = match &answer {
                Err(Failure::Unanswered(query)) => {
                    let part =
                        query.part().and_then(|index| input.message.parts.get(index as usize));
                    self.unknown(
                        recorded,
                        part.map(|it| it.modality),
                        format!("it asks for {query}, which was not captured"),
                    );
                    continue;
                }
                Err(failure) if recording.decided != DecisionSummary::Failed => {
                    [(None, format!("{} → failed: {failure}", recording.decided))].into()
                }
                _ => recording.decided.changes(&decided, &input.message.parts),
            };
            if changes.is_empty()
                && let Some(action) = recording.decided.unknown_to(&decided)
            {
                let what = format!("the live policy's `{action}` was not captured");
                self.unknown(recorded, None, what);
                continue;
            }
            *(if changes.is_empty() {
                &mut self.summary.same
            } else {
                &mut self.summary.changed
            }) += 1;
            changes
                .into_iter()
                .for_each(|(modality, what)| self.note(Kind::Change, recorded, modality, what));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Summary {
        for ((kind, agent, modality, what), (messages, latest_request_id)) in self.findings {
            let list = if kind == Kind::Change {
                &mut self.summary.changes
            } else {
                &mut self.summary.unknowns
            };
            list.push(Finding { agent, modality, what, messages, latest_request_id });
        }
        self.summary
    }

    /// Recorded settings may be another policy's. A candidate that refuses them runs with none.
    async fn place(&mut self, recorded: &Arc<str>) -> Result<PolicyUse, String> {
        if !self.places.contains_key(recorded) {
            let mut place = self.judge(self.settings.as_ref().unwrap_or(recorded).clone()).await;
            if let (Err(why), None) = (&place, &self.settings)
                && let Ok(bare) = self.judge("{}".into()).await
            {
                self.summary.warnings.push(format!("{why}; it ran with no settings there"));
                place = Ok(bare);
            }
            self.places.insert(recorded.clone(), place);
        }
        self.places[recorded].clone()
    }

    async fn judge(&self, settings: Arc<str>) -> Result<PolicyUse, String> {
        let at = super::local::place(settings, Stage::Route, &self.limits);
        let verdict = self
            .candidate
            .judge(&at)
            .await
            .result
            .unwrap_or_else(|failure| Err(failure.to_string()));
        verdict.map_err(|why| {
            format!("{} refuses the settings {}: {why}", self.candidate.label, at.settings)
        })?;
        Ok(at)
    }

    fn unknown(&mut self, recorded: &Recorded, modality: Option<Modality>, what: String) {
        self.summary.unknown += 1;
        self.note(Kind::Unknown, recorded, modality, what);
    }

    fn note(&mut self, kind: Kind, recorded: &Recorded, modality: Option<Modality>, what: String) {
        let finding = self.findings.entry((kind, recorded.agent.clone(), modality, what));
        finding.or_insert_with(|| (0, recorded.request_id.clone())).0 += 1;
    }
}
