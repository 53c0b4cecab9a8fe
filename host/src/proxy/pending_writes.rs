//! What must be in the store before a caller hears of it: owners, labels and an experiment's bindings.
//!
//! The caller's next message and its feedback can then go to any replica.

use std::ops::Range;
use std::time::Duration;

use super::assignment::Assignment;
use super::ownership::OwnershipWrite;
use crate::a2a::ids::Ids;
use crate::a2a::reply::Reply;
use crate::experiment::Outcome;
use crate::gateway::Gateway;
use crate::store::{Binding, DecisionRecord, Labelled, Labels, TaskState, Write};

/// All are none for most calls, which then never wait for the store.
#[derive(Default)]
pub struct PendingWrites {
    pub owners: Option<Box<OwnershipWrite>>,
    pub experiment: Option<Box<ExperimentWrite>>,
    /// How many labels the store has heard of, and under which ids.
    labels: Option<Box<(usize, Ids)>>,
}

/// How far a call has come.
#[derive(Default)]
pub struct Progress {
    /// What the agent has said of its task so far.
    pub reply: Reply,
    /// The task and the context as the caller knows them and the store keeps them.
    pub ids: Ids,
    /// How long the caller waited for its answer, once it has it or has left.
    pub latency: Option<Duration>,
    pub transcoding: Duration,
    /// The routing policy's time, without its waits for transcripts.
    pub deciding: Duration,
    /// How far into the call the last attempt began, and how far the agent had answered.
    pub agent: Option<Range<Duration>>,
    pub is_abandoned: bool,
}

impl Progress {
    pub fn has_failed(&self) -> bool {
        self.reply.is_error || self.reply.state == Some("failed")
    }
}

impl PendingWrites {
    /// The writes for whatever is new since they were last taken.
    pub fn take(
        &mut self,
        gateway: &Gateway,
        record: &DecisionRecord,
        progress: &Progress,
    ) -> [Option<Write>; 3] {
        [
            self.owners.as_mut().and_then(|it| it.pending(&progress.reply.ids)),
            self.experiment.as_mut().and_then(|it| it.pending(gateway, record, progress)),
            record
                .labels
                .as_ref()
                .and_then(|labels| self.pending_labels(labels, record, &progress.ids)),
        ]
    }

    fn pending_labels(
        &mut self,
        labels: &Labels,
        record: &DecisionRecord,
        ids: &Ids,
    ) -> Option<Write> {
        if self
            .labels
            .as_deref()
            .is_some_and(|(count, saved)| (*count, saved) == (labels.labels.len(), ids))
        {
            return None;
        }
        self.labels = Some((labels.labels.len(), ids.clone()).into());
        let unit = self.assignment().and_then(|it| it.unit.clone()).or(labels.unit.clone());
        let (request, labels) = (record.request_id.clone(), Labels { unit, ..labels.clone() });
        Some(Write::Labels(Labelled { request, ids: ids.clone(), labels }.into()))
    }

    pub fn assignment(&self) -> Option<&Assignment> {
        self.experiment.as_ref()?.assignment.as_deref()
    }
}

/// For any call to an agent that is in an experiment, since later news of its tasks matters too.
pub struct ExperimentWrite {
    /// Only a message has one.
    pub assignment: Option<Box<Assignment>>,
    /// As the store names it.
    caller: String,
    /// In microseconds since 1970.
    at: i64,
    /// The reply and the latency as the store last heard of them.
    saved: Option<(Reply, Option<Duration>)>,
}

impl ExperimentWrite {
    pub fn new(caller: String, at: i64) -> Box<Self> {
        Box::new(Self { assignment: None, caller, at, saved: None })
    }

    fn pending(
        &mut self,
        gateway: &Gateway,
        record: &DecisionRecord,
        progress: &Progress,
    ) -> Option<Write> {
        let Progress { reply, ids, latency, .. } = progress;
        // A task that is only getting on with its work is not worth a commit.
        let state = reply.state.filter(|_| reply.is_settled());
        let is_saved = self.saved.as_ref().is_some_and(|(saved, then)| {
            (saved.is_error, &saved.ids, saved.state, then)
                == (reply.is_error, &reply.ids, state, latency)
        });
        if is_saved {
            return None;
        }
        let before = self.saved.replace((Reply { state, ..reply.clone() }, *latency));
        let had_outcome = before.is_some_and(|(_, latency)| latency.is_some());
        let agent = record.agent.clone();
        let Some(assignment) = &self.assignment else {
            let task = ids.task.clone().filter(|_| record.parts.is_empty())?;
            return Some(Write::TaskState(TaskState { agent, task, state: state? }));
        };
        let binding = Binding {
            request: record.request_id.clone(),
            at: self.at,
            agent,
            caller: self.caller.clone(),
            context: ids.context.clone(),
            task: ids.task.clone(),
            design: assignment.design.clone(),
            arm: assignment.arm().to_owned(),
            unit: assignment.unit.clone()?,
            enrolment: assignment.enrolment,
            segments: assignment.segments.clone(),
            outcome: latency.map(|latency| outcome(record, progress, latency)),
        };
        gateway.units.remember(&binding);
        let is_first_outcome = binding.outcome.is_some() && !had_outcome;
        Some(Write::Binding(binding.into(), is_first_outcome))
    }
}

fn outcome(record: &DecisionRecord, progress: &Progress, latency: Duration) -> Outcome {
    let routed = record.profile().map(|(modality, action)| [modality, ":", action].concat());
    let bytes = [record.bytes.received, record.bytes_forwarded(), record.bytes.replied];
    Outcome {
        failed: progress.has_failed(),
        abandoned: progress.is_abandoned,
        used_fallback: record.fell_back.is_some(),
        state: progress.reply.state.map(String::from),
        latency_us: latency.as_micros() as i64,
        transcoding_us: progress.transcoding.as_micros() as i64,
        bytes: bytes.map(|it| it as i64),
        profile: routed.collect::<Vec<_>>().join(" "),
    }
}
