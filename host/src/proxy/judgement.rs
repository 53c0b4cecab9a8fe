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
use crate::a2a::reply_index::{self, Entry, Holder};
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
    pub question: Vec<Written>,
    artifacts: Vec<Vec<Written>>,
    /// By an artifact's id, its place among them.
    places: HashMap<String, usize>,
    /// The agent's latest.
    message: Vec<Written>,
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

    /// Takes in a whole reply or some events, as the caller gets them.
    pub fn hear(&mut self, reply: &Bytes, are_events: bool, protocol: Protocol) {
        let results = match are_events {
            true => Vec::from_iter(sse::split(reply).filter_map(|it| sse::data(&it))),
            false => vec![reply.clone()],
        };
        let indexes =
            results.iter().flat_map(|it| reply_index::index(it, protocol, MAX_PARTS, false));
        for entry in indexes.flat_map(|(entries, _)| entries) {
            let Entry::Parts(list) = entry else { continue };
            match list.holder {
                Holder::AgentMessage => self.message = self.copy(&list.parts),
                Holder::Artifact { id, appends, .. }
                    if self.room.is_some() && !list.parts.is_empty() =>
                {
                    let (parts, next) = (self.copy(&list.parts), self.artifacts.len());
                    let place = *self.places.entry(id).or_insert(next);
                    self.artifacts.resize_with(next.max(place + 1), Vec::new);
                    if !appends {
                        self.artifacts[place].clear();
                    }
                    self.artifacts[place].extend(parts);
                }
                _ => {}
            }
        }
    }

    /// The parts of each artifact or, with none, those of the agent's last message.
    pub fn take_answer(&mut self) -> Vec<Vec<Written>> {
        match self.artifacts.is_empty() {
            true => vec![std::mem::take(&mut self.message)],
            false => std::mem::take(&mut self.artifacts),
        }
    }

    pub fn begin(self: Box<Self>, decision: &DecisionRecord, bill: Option<Arc<Bill>>) {
        (self.begin)(self, decision, bill)
    }

    fn copy(&mut self, parts: &[Part]) -> Vec<Written> {
        let parts = Vec::from_iter(parts.iter().map(Part::written));
        let bytes = parts.iter().map(|it| it.1.len() + PART_BYTES).sum();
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
