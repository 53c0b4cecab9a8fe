//! What a policy was told and what it decided, kept so that another can be tried on it.
//!
//! The store holds these by their fields' names, so a field that is added needs a default.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smallvec::SmallVec;

use super::call::Calls;
use super::input::{Caller, Candidate, PolicyInput};
use super::query::{Fact, HostQuery};
use super::summary::DecisionSummary;
use crate::a2a::card::Card;
use crate::a2a::error::excerpt;
use crate::a2a::media::Modality;
use crate::a2a::message::Message;
use crate::a2a::message_fields::MessageFields;
use crate::a2a::part::Part;
use crate::a2a::protocol::Protocol;
use crate::a2a::translate;
use crate::config::{PolicyUse, Stage};

pub const MAX_CAPTURED_BYTES: usize = 8 << 20;

/// A message whose names and ids come to more than this is not recorded: its caller chose them.
const MAX_DESCRIPTION_BYTES: usize = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct Recording {
    pub settings: Arc<str>,
    #[serde(default, skip_serializing_if = "Stage::is_route")]
    pub stage: Stage,
    pub decided: DecisionSummary,
    parts: SmallVec<[Described; 1]>,
    /// Each one's name, and its card's digest.
    pub agents: SmallVec<[(CompactString, CompactString); 2]>,
    priority: Option<f64>,
    caller: Option<CompactString>,
    context_id: Option<String>,
    accepted_output_modes: Vec<String>,
    answers: Vec<(HostQuery, Value)>,
    captured: Option<Box<Captured>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    calls: Option<Box<Calls>>,
    /// The store keeps each card once, apart from the recordings.
    #[serde(skip)]
    pub cards: SmallVec<[Arc<Card>; 2]>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Described {
    modality: Modality,
    media_type: CompactString,
    filename: Option<String>,
    /// Whether a guard has kept the name that the policy saw out of the records.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_renamed: bool,
    /// None for a part given by URL.
    size: Option<usize>,
    transcoder: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Captured {
    message: String,
    protocol: Protocol,
    claims: Map<String, Value>,
    headers: Vec<(String, String)>,
    /// Without these, they are taken to be those in `message`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fields: Option<MessageFields>,
}

impl PolicyInput {
    /// Answers in advance what only this moment can tell, so that any policy can be replayed.
    pub fn query_env(&self) {
        (0..self.candidates.len() as u32).for_each(|agent| _ = self.health(agent));
        self.transcoders.iter().flatten().for_each(|name| _ = self.load(name));
        let _ = self.fact::<bool>(Fact::ContinuesTask);
        let _ = self.task_id();
        let _ = self.fact::<Value>(Fact::MessagePrices);
        for part in (0..).zip(&self.transcoders).filter_map(|(at, it)| it.as_ref().map(|_| at)) {
            (0..self.candidates.len() as u32).for_each(|agent| _ = self.price(part, agent));
        }
    }
}

impl Recording {
    pub fn of(
        input: &PolicyInput,
        at: &PolicyUse,
        decided: DecisionSummary,
        capture: bool,
    ) -> Option<Self> {
        let PolicyInput { message, candidates, .. } = input;
        let names = message.parts.iter().flat_map(|part| &part.filename);
        let chosen = names.chain(&message.context_id).chain(&message.accepted_output_modes);
        if chosen.map(|text| text.len() + 3).sum::<usize>() > MAX_DESCRIPTION_BYTES {
            return None;
        }
        let describe = |(part, transcoder): (&Part, &Option<String>)| Described {
            modality: part.modality,
            media_type: part.media_type.as_str().into(),
            filename: part.filename.clone(),
            is_renamed: false,
            size: part.size(),
            transcoder: transcoder.clone(),
        };
        let content = (capture && message.content_length() <= MAX_CAPTURED_BYTES).then(|| {
            let protocol = message.common_protocol();
            Some((message.content(&translate::parts(message.written(), protocol).ok()?), protocol))
        });
        let captured = content.flatten().map(|(message, protocol)| {
            let headers =
                input.headers.iter().filter(|(name, _)| !input.is_credential(name.as_str()));
            let headers = headers.map(|(name, value)| {
                (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
            });
            let claims = input.caller.as_ref().map(|it| it.claims.clone()).unwrap_or_default();
            let fields = input.fields().ok().cloned();
            Box::new(Captured { message, protocol, claims, headers: headers.collect(), fields })
        });
        let answers = input.answers();
        let kept = answers.iter().filter(|(query, _)| captured.is_some() || !query.is_content());
        let cards = SmallVec::<[_; 2]>::from_iter(candidates.iter().map(|it| it.card.recorded()));
        let mut recording = Self {
            settings: at.settings.clone(),
            stage: at.stage,
            decided,
            parts: message.parts.iter().zip(&input.transcoders).map(describe).collect(),
            agents: candidates
                .iter()
                .zip(&cards)
                .map(|(it, card)| (it.name.clone(), card.digest().into()))
                .collect(),
            priority: input.priority,
            caller: input.caller.as_ref().map(|caller| caller.name.as_str().into()),
            context_id: message.context_id.clone(),
            accepted_output_modes: message.accepted_output_modes.clone(),
            answers: kept.map(|(query, answer)| (query.clone(), answer.clone())).collect(),
            captured,
            calls: input.made_calls.get().cloned(),
            cards,
        };
        if recording.captured.is_none() {
            if capture {
                recording.decided.drop_digests();
            }
            recording.drop_content();
        }
        Some(recording)
    }

    pub fn captured_metadata(&self) -> Option<Value> {
        let params: Value = self.captured.as_ref()?.message.parse().ok()?;
        // The message's own keys come last, and so hold.
        let both = [&params["metadata"], &params["message"]["metadata"]].map(Value::as_object);
        let merged = Map::from_iter(both.into_iter().flatten().flat_map(Map::clone));
        (!merged.is_empty()).then(|| merged.into())
    }

    /// Whether its policy has used state in ways that only capture would have kept.
    pub fn lacks_calls(&self) -> bool {
        !self.is_captured() && self.calls.as_ref().is_some_and(|it| it.has_read_content)
    }

    pub fn is_captured(&self) -> bool {
        self.captured.is_some()
    }

    pub fn captured_bytes(&self) -> usize {
        let Some(captured) = &self.captured else { return 0 };
        let transcripts = self.answers.iter().filter_map(|(_, answer)| answer["Ok"].as_str());
        let fields = captured.fields.iter().flat_map(|it| &it.list);
        captured.message.len()
            + fields.map(|it| it.path.len() + it.value.len()).sum::<usize>()
            + transcripts.map(str::len).sum::<usize>()
            + self.calls.as_ref().map_or(0, |it| it.bytes())
    }

    /// Gives each file the name that may be kept of its own, if any.
    pub fn rename_files(&mut self, kept: impl Fn(&str) -> Option<String>) {
        for part in &mut self.parts {
            let name = part.filename.as_deref().and_then(&kept);
            if name != part.filename {
                (part.filename, part.is_renamed) = (name, true);
                if self.captured.is_none() {
                    // The policy's own texts may quote the name.
                    self.decided.drop_digests();
                }
            }
        }
    }

    pub fn drop_content(&mut self) {
        if self.captured.take().is_some() {
            self.decided.drop_digests();
        }
        self.calls.iter_mut().for_each(|calls| calls.drop_content());
        self.answers.retain(|(query, _)| !query.is_content());
        // What an agent said of a failure may quote the message.
        let attempts =
            self.answers.iter_mut().filter(|(query, _)| *query == HostQuery::Fact(Fact::Attempts));
        for attempt in attempts.filter_map(|(_, attempts)| attempts.as_array_mut()).flatten() {
            attempt["message"] = "".into();
        }
    }

    /// The input again, or what it would take that was not kept. `cards` are by digest.
    pub fn input(&self, cards: &BTreeMap<String, Arc<Card>>) -> Result<PolicyInput, String> {
        let mut message = match &self.captured {
            Some(captured) => Message::parse(&captured.message.clone().into(), captured.protocol)
                .map_err(|it| format!("a readable message ({it})"))?,
            None if self.parts.iter().any(|it| it.is_renamed) => return Err("a file's name".into()),
            None => {
                let parts = self.parts.iter().map(|it| {
                    Some(Part::withheld(
                        it.modality,
                        it.media_type.to_string(),
                        it.filename.clone(),
                        it.size?,
                    ))
                });
                // A policy gets a URL without asking, so there is no telling whether it looked.
                Message::of_parts(parts.collect::<Option<_>>().ok_or("a part's URL")?)
            }
        };
        message.context_id = self.context_id.clone();
        message.accepted_output_modes = self.accepted_output_modes.clone();
        let candidates = self.agents.iter().map(|(name, digest)| {
            let card = cards
                .get(digest.as_str())
                .ok_or_else(|| format!("the card of {}", excerpt(name, 80)))?;
            Ok(Candidate { name: name.clone(), card: card.clone() })
        });
        let headers = self.captured.iter().flat_map(|captured| &captured.headers).filter_map(
            |(name, value)| {
                Some((
                    name.parse::<HeaderName>().ok()?,
                    HeaderValue::from_bytes(value.as_bytes()).ok()?,
                ))
            },
        );
        let claims = self.captured.as_ref().map(|it| it.claims.clone()).unwrap_or_default();
        let fields = self.captured.as_ref().and_then(|it| it.fields.clone());
        Ok(PolicyInput {
            has_asked_ending: false.into(),
            message: message.into(),
            candidates: candidates.collect::<Result<_, String>>()?,
            transcoders: self.parts.iter().map(|part| part.transcoder.clone()).collect(),
            priority: self.priority,
            caller: self.caller.clone().map(|name| Arc::new(Caller { name: name.into(), claims })),
            headers: Arc::new(headers.collect()),
            key_headers: Vec::new(),
            env: None,
            scratch: None,
            withheld: self.captured.is_none(),
            given_calls: self.calls.clone(),
            made_calls: Default::default(),
            unjoined: Default::default(),
            fields: fields.map(|it| Ok(it).into()).unwrap_or_default(),
            answers: BTreeMap::from_iter(self.answers.iter().cloned()).into(),
        })
    }
}
