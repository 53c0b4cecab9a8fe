//! Runs a candidate over recorded decisions, and counts what it would have changed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::a2a::media::Modality;
use crate::config::{Policies, PolicyUse, Stage, unpinned};
use crate::experiment::estimate::{Estimate, Sample};
use crate::policy::{DecisionSummary, Failure, Policy, PolicyInput, Recording, Urgency};
use crate::state::State;
use crate::store::{Recorded, RecordingPage, Trial};

pub struct Replay {
    candidate: Arc<Policy>,
    limits: Policies,
    /// In place of each message's recorded settings.
    settings: Option<Arc<str>>,
    /// By recorded settings: what the candidate runs with instead, or why it cannot.
    places: HashMap<Arc<str>, Result<PolicyUse, String>>,
    /// What the candidate has kept so far, by agent. Its clock is that of the message.
    state: State,
    /// None unless there is to be an estimate.
    samples: Option<Vec<Sample>>,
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
    /// Those of them whose record has no content.
    #[serde(skip)]
    pub uncaptured: u64,
    pub changes: Vec<Finding>,
    pub unknowns: Vec<Finding>,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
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
    pub fn new(
        candidate: Arc<Policy>,
        settings: Option<Arc<str>>,
        limits: Policies,
        estimates: bool,
    ) -> Self {
        let summary = Summary { candidate: candidate.label.clone(), ..Summary::default() };
        Self {
            candidate,
            state: State::new(limits.state, None),
            samples: estimates.then(Vec::new),
            limits,
            settings,
            places: HashMap::new(),
            summary,
            findings: BTreeMap::new(),
        }
    }

    /// Pages must come oldest first. An error is the candidate's refusal of its settings.
    pub async fn add(&mut self, page: &RecordingPage) -> Result<(), String> {
        let mut recordings = Vec::from_iter(&page.recordings);
        recordings.sort_by_key(|it| &it.request_id);
        for recorded in recordings {
            self.summary.messages += 1;
            let Recording { stage, settings, .. } = &recorded.recording;
            let at = PolicyUse { stage: *stage, ..self.place(settings).await? };
            let (kind, agrees) = self.compare(recorded, page, &at).await.unzip();
            if let Some(samples) = &mut self.samples {
                samples.extend(sample(recorded, kind, agrees == Some(true)));
            }
        }
        Ok(())
    }

    /// Gives the kind of message with the candidate's plan for it, and whether that is the recorded one.
    async fn compare(
        &mut self,
        recorded: &Recorded,
        page: &RecordingPage,
        at: &PolicyUse,
    ) -> Option<(String, bool)> {
        let Recorded { recording, .. } = recorded;
        let input = match self.input(recorded, page) {
            Ok(input) => Arc::new(input),
            Err(missing) => {
                return self.unknown(
                    recorded,
                    None,
                    format!("it needs {missing}, which was not captured"),
                );
            }
        };
        let answer =
            self.candidate.route(&input, at, Urgency::Shadow).await.with_crash_told().result;
        let (decided, parts) = (DecisionSummary::of(&input, &answer, true), &input.message.parts);
        let changes = match &answer {
            Err(Failure::Unanswered(query)) => {
                let modality =
                    query.part().and_then(|index| Some(parts.get(index as usize)?.modality));
                return self.unknown(
                    recorded,
                    modality,
                    format!("it asks for {query}, which was not captured"),
                );
            }
            Err(failure) if recording.decided != DecisionSummary::Failed => {
                [(None, format!("{} → failed: {failure}", recording.decided))].into()
            }
            _ => recording.decided.changes(&decided, parts),
        };
        let agrees = changes.is_empty();
        if let Some(action) = recording.decided.unknown_to(&decided).filter(|_| agrees) {
            return self.unknown(
                recorded,
                None,
                format!("the live policy's `{action}` was not captured"),
            );
        }
        *(if agrees { &mut self.summary.same } else { &mut self.summary.changed }) += 1;
        changes
            .into_iter()
            .for_each(|(modality, what)| self.note(Kind::Change, recorded, modality, what));
        Some((decided.outline(parts), agrees))
    }

    fn input(&self, recorded: &Recorded, page: &RecordingPage) -> Result<PolicyInput, String> {
        let Recorded { agent, policy, recording, trial, .. } = recorded;
        let mut input = recording.input(&page.cards)?;
        input.assume_conversions(crate::transcode::conversions);
        // A new version would go on from the live policy's state, and not from an empty one.
        let is_successor = unpinned(policy).0 == unpinned(&self.candidate.label).0;
        if !(is_successor && recording.lacks_calls()) {
            self.state
                .set_clock(SystemTime::UNIX_EPOCH + Duration::from_millis(trial.at_ms as u64));
            input.scratch = Some(self.state.scope(agent));
        }
        // With the live policy's random numbers, a candidate would agree with it more often than by chance.
        if self.samples.is_some() {
            input.given_calls.iter_mut().for_each(|calls| calls.forget_seed());
        }
        Ok(input)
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
        Summary { estimate: self.samples.map(|it| Estimate::of(&it)), ..self.summary }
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
            let mut others = self.places.values().flatten();
            if let (Ok(own), Some(_)) = (&place, &self.samples)
                && let Some(other) = others.find(|it| it.settings != own.settings)
            {
                let (own, other) = (&own.settings, &other.settings);
                return Err(format!(
                    "an estimate is for one policy, but the recorded settings are both {other} and {own}"
                ));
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

    fn unknown<T>(
        &mut self,
        recorded: &Recorded,
        modality: Option<Modality>,
        what: String,
    ) -> Option<T> {
        self.summary.unknown += 1;
        self.summary.uncaptured += u64::from(!recorded.recording.is_captured());
        self.note(Kind::Unknown, recorded, modality, what);
        None
    }

    fn note(&mut self, kind: Kind, recorded: &Recorded, modality: Option<Modality>, what: String) {
        let finding = self.findings.entry((kind, recorded.agent.clone(), modality, what));
        let (messages, latest) = finding.or_default();
        (*messages, *latest) = (*messages + 1, recorded.request_id.clone());
    }
}

/// None for a message with no value, unless a judge has failed on one that had the candidate's plan.
fn sample(
    Recorded { agent, policy, trial, .. }: &Recorded,
    kind: Option<String>,
    agrees: bool,
) -> Option<Sample> {
    let Trial { unit, arm, probability, value, is_unjudged, .. } = trial.clone();
    if value.is_none() && !(is_unjudged && agrees) {
        return None;
    }
    let (kind, agrees) = (kind.filter(|_| value.is_some()), agrees && value.is_some());
    let (source, arm) = match arm {
        Some([experiment, phase, arm]) => (format!("{agent} {experiment} {phase}"), Some(arm)),
        None => (format!("{agent} {policy}"), None),
    };
    Some(Sample { unit, source, arm, probability, kind, agrees, value })
}
