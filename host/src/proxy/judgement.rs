//! Gathers a question and its answer as they pass, for a message that has been drawn for a judge.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use super::bill::Bill;
use super::context::RequestContext;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::protocol::Protocol;
use crate::a2a::reply_index::{self, Entry, Holder, PartList};
use crate::a2a::splice::Written;
use crate::a2a::sse;
use crate::store::DecisionRecord;
use crate::upstream::Agent;

/// About what one takes beside its parts, and a part beside its JSON.
const OWN_BYTES: usize = 16 << 10;
const PART_BYTES: usize = 64;

/// Of one reply or event.
const MAX_PARTS: usize = 4096;

/// Sends it to the judge, once the decision that it is about is known.
pub type Begin = fn(Box<Judgement>, &DecisionRecord, Option<Arc<Bill>>);

/// Its parts are copies, so that they take none of the room that live calls have.
pub struct Judgement {
    pub context: Arc<RequestContext>,
    /// The one that was to answer, whose guards the judge's message gets too.
    pub agent: Option<Arc<Agent>>,
    /// The caller's, in which replies come.
    protocol: Protocol,
    /// Whether a guard may put back in the answer what it has kept from the agent. The answer is then
    /// taken from before the `reply` guards, which see it again on its way to the judge.
    pub is_unguarded: bool,
    pub question: Vec<Written>,
    artifacts: Vec<Vec<Written>>,
    /// By an artifact's id, its place among them.
    places: HashMap<String, usize>,
    /// The agent's latest.
    message: Vec<Written>,
    /// Whether that came with the task's last state, and so is no note on progress.
    is_message_final: bool,
    /// Its place in the judges' queue. None once that has had too little room.
    pub room: Option<OwnedSemaphorePermit>,
    begin: Begin,
}

impl Judgement {
    /// None unless the route has a judge, and this message is drawn for it.
    pub fn draw(
        context: &Arc<RequestContext>,
        question: &Message,
        begin: Begin,
    ) -> Option<Box<Self>> {
        context.route.config.judge.as_ref().filter(|it| fastrand::f64() < it.share)?;
        let mut judgement = Box::new(Self {
            context: context.clone(),
            agent: None,
            protocol: Protocol::V1,
            is_unguarded: false,
            is_message_final: false,
            question: Vec::new(),
            artifacts: Vec::new(),
            places: HashMap::new(),
            message: Vec::new(),
            room: context.gateway.judging.reserve(OWN_BYTES),
            begin,
        });
        judgement.question = judgement.copy(&question.parts);
        Some(judgement)
    }

    /// Starts an attempt.
    pub fn expect(&mut self, agent: &Arc<Agent>, protocol: Protocol) {
        let mut guards = self.context.snapshot.reply_guards(&self.context.route, &agent.name);
        self.is_unguarded = guards.any(|it| {
            it.config.enforce
                && it.config.on.len() > 1
                && it.policy.version.imports(&["state-set-secret"])
        });
        drop(guards);
        (self.agent, self.protocol) = (Some(agent.clone()), protocol);
    }

    /// Takes in a whole reply or some events, as they are before the `reply` guards.
    pub fn hear_agent(&mut self, reply: &Bytes, are_events: bool) {
        if self.is_unguarded {
            self.hear(reply, are_events);
        }
    }

    /// The same for what the caller gets.
    pub fn hear_proxy(&mut self, reply: &Bytes, are_events: bool) {
        if !self.is_unguarded {
            self.hear(reply, are_events);
        }
    }

    fn hear(&mut self, reply: &Bytes, are_events: bool) {
        let results = match are_events {
            true => Vec::from_iter(sse::split(reply).filter_map(|it| sse::data(&it))),
            false => vec![reply.clone()],
        };
        for result in results {
            let index = reply_index::index(&result, self.protocol, MAX_PARTS, false);
            let mut follows_message = false;
            for entry in index.map(|(entries, _)| entries).unwrap_or_default() {
                let is_message =
                    matches!(&entry, Entry::Parts(it) if it.holder == Holder::AgentMessage);
                match entry {
                    Entry::Parts(list) => self.take_in(list),
                    Entry::State(state) => {
                        self.is_message_final = follows_message && state.is_settled()
                    }
                    Entry::EndOfTask => {}
                }
                follows_message = is_message;
            }
        }
    }

    fn take_in(&mut self, PartList { holder, parts, .. }: PartList) {
        let replaced = match holder {
            Holder::AgentMessage => {
                let parts = self.copy(&parts);
                std::mem::replace(&mut self.message, parts)
            }
            Holder::Artifact { id, appends, .. } if self.room.is_some() && !parts.is_empty() => {
                let (parts, next) = (self.copy(&parts), self.artifacts.len());
                let place = *self.places.entry(id).or_insert(next);
                self.artifacts.resize_with(next.max(place + 1), Vec::new);
                let artifact = &mut self.artifacts[place];
                let replaced = if appends { Vec::new() } else { std::mem::take(artifact) };
                artifact.extend(parts);
                replaced
            }
            _ => return,
        };
        drop(self.room.as_mut().and_then(|room| room.split(bytes_of(&replaced))));
    }

    /// The parts of each artifact, and of the agent's last message unless that was only a note on progress.
    pub fn take_answer(&mut self) -> Vec<Vec<Written>> {
        let mut answer = std::mem::take(&mut self.artifacts);
        if answer.is_empty() || self.is_message_final {
            answer.push(std::mem::take(&mut self.message));
        }
        answer
    }

    pub fn begin(self: Box<Self>, decision: &DecisionRecord, bill: Option<Arc<Bill>>) {
        (self.begin)(self, decision, bill)
    }

    fn copy(&mut self, parts: &[Part]) -> Vec<Written> {
        let parts = Vec::from_iter(parts.iter().map(Part::written));
        let bytes = bytes_of(&parts);
        match self.room.as_mut().zip(self.context.gateway.judging.reserve(bytes)) {
            Some((room, more)) => room.merge(more),
            None => {
                self.room = None;
                return Vec::new();
            }
        }
        parts
            .into_iter()
            .map(|Written(protocol, json)| Written(protocol, Bytes::copy_from_slice(&json)))
            .collect()
    }
}

fn bytes_of(parts: &[Written]) -> usize {
    parts.iter().map(|it| it.1.len() + PART_BYTES).sum()
}
