//! What a policy decides on: the message, and whatever else the host has answered about it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use compact_str::CompactString;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use serde_json::{Map, Value, json};
use smallvec::SmallVec;

use super::call::{Answer, Calls, HostCall};
use super::query::{Fact, HostQuery};
use super::scheduler::Urgency;
use crate::a2a::card::Card;
use crate::a2a::error::Invalid;
use crate::a2a::media::Modality;
use crate::a2a::message::{Message, Outer};
use crate::a2a::message_fields::MessageFields;
use crate::a2a::part::Part;
use crate::a2a::reply_run::Ending;
use crate::a2a::sender_fields::Edits;
use crate::a2a::{credentials, join};
use crate::state::Scope;

pub use super::bindings::modalgate::policy::host::{Attempt, Health, Load, Prices};

const MAX_NOTES: usize = 64;
const MAX_KEY_BYTES: usize = 128;

/// The live, fallback and shadow policies of a message share one, and so get the same answers.
#[derive(Default)]
pub struct PolicyInput {
    pub message: Arc<Message>,
    pub candidates: SmallVec<[Candidate; 2]>,
    /// For each part, the usual transcoder for its modality, if that takes it.
    pub transcoders: SmallVec<[Option<String>; 2]>,
    pub priority: Option<f64>,
    pub caller: Option<Arc<Caller>>,
    pub headers: Arc<HeaderMap>,
    /// The headers that hold API keys for agents that are not among the candidates.
    pub key_headers: Vec<String>,
    /// None in a replay, where only what is in `answers` is known.
    pub env: Option<Arc<dyn HostEnv>>,
    /// In a replay, the state for the calls that the record has no answer to.
    pub scratch: Option<Arc<Scope>>,
    /// Whether the content, metadata and headers are missing, as in a record made without capture.
    pub withheld: bool,
    pub answers: Mutex<BTreeMap<HostQuery, Value>>,
    /// The journal from which every decision starts, in a replay or a case.
    pub given_calls: Option<Box<Calls>>,
    /// That of the first decision, if it has a call or a seed in it.
    pub made_calls: OnceLock<Box<Calls>>,
    /// The message before its adjacent texts were joined, if any were.
    pub unjoined: OnceLock<Message>,
    /// Whether the policy has called `is-unfinished`.
    pub has_asked_ending: AtomicBool,
    /// Found when they are first asked for.
    pub fields: OnceLock<Result<MessageFields, Invalid>>,
}

/// Someone whose credentials the proxy has verified.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Caller {
    /// `token:NAME` or `jwt:ISSUER#SUBJECT`.
    pub name: String,
    pub claims: Map<String, Value>,
}

/// An agent that the message may go to.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub name: CompactString,
    pub card: Arc<Card>,
}

impl Candidate {
    /// The caller, to whom a reply goes. With no `modes` it accepts everything.
    pub fn caller(modes: &[String]) -> Self {
        let card = |modes: Value| {
            let card = Card::from_value(json!({ "name": "caller", "defaultInputModes": modes }));
            Arc::new(card.expect("it has a name"))
        };
        static USUAL: OnceLock<Arc<Card>> = OnceLock::new();
        let card = if modes.is_empty() {
            USUAL.get_or_init(|| card(json!(["*/*"]))).clone()
        } else {
            card(json!(modes))
        };
        Self { name: "caller".into(), card }
    }
}

/// What lies outside the message. None is for what cannot be known here.
pub trait HostEnv: Send + Sync {
    /// Says why the named transcoder, or else the usual one, cannot take the part. Gives
    /// another name where a transcoder stands in for the named one.
    fn check_transcoder(&self, part: &Part, name: Option<&str>) -> Result<Option<String>, String>;
    fn conversions(&self, part: &Part) -> &'static [&'static str];
    fn health(&self, agent: usize) -> Option<Health>;
    fn load(&self, transcoder: &str) -> Option<Load>;
    /// `transcoder` is the part's usual one, if it has any.
    fn price(&self, modality: Modality, transcoder: Option<&str>, agent: usize) -> Prices;
    fn fact(&self, fact: Fact) -> Option<Value>;
    /// For a call that needs no wait. `scope` is whose state it is about.
    fn call(&self, scope: &str, call: &HostCall) -> Option<Answer>;
    /// For one that does.
    fn ask<'a>(
        &'a self,
        call: &'a HostCall,
        policy: &'a str,
        urgency: Urgency,
    ) -> BoxFuture<'a, Option<Answer>>;
    /// For when [`Self::fact`] cannot tell at once whether the message continues a task.
    fn has_task(&self) -> BoxFuture<'_, Option<bool>> {
        Box::pin(std::future::ready(None))
    }
    /// Reads what other replicas have stored of policies' state, and says whether it could. Until the
    /// decision ends, others that name the same `conversation` wait here.
    fn sync<'a>(&'a self, _conversation: Option<&'a str>) -> BoxFuture<'a, bool> {
        Box::pin(std::future::ready(true))
    }
    fn file_text(
        &self,
        part: usize,
        urgency: Urgency,
    ) -> BoxFuture<'_, Option<Result<String, String>>>;
    fn transcript(
        &self,
        part: usize,
        transcoder: &str,
        urgency: Urgency,
    ) -> BoxFuture<'_, Option<Result<String, String>>>;
}

impl PolicyInput {
    /// About how much there is to read: the message, and the transcripts that are at hand.
    pub(super) fn bytes(&self) -> usize {
        let answers = self.answers();
        let transcripts = answers.values().filter_map(|it| Some(it.get("Ok")?.as_str()?.len()));
        let message = self.unjoined.get().unwrap_or(&self.message);
        let content = message.content_length();
        let whole = match &message.outer {
            Outer::None => content,
            Outer::Params { json, .. } => content.max(json.len()),
            Outer::Reply(fields) => content + fields.iter().map(|it| it.value.len()).sum::<usize>(),
        };
        whole + transcripts.sum::<usize>()
    }

    /// `name` is in lower case.
    pub fn is_credential(&self, name: &str) -> bool {
        credentials::in_header(name) || self.is_key_header(name)
    }

    pub(super) fn is_key_header(&self, name: &str) -> bool {
        let of_candidates = self.candidates.iter().flat_map(|agent| &agent.card.key_headers);
        of_candidates.chain(&self.key_headers).any(|key| key == name)
    }

    /// Says where the seams are in each part that stands for several. `ranges` are those of `unjoined`.
    pub fn tell_pieces(&self, ranges: &[Range<usize>], unjoined: &Message) {
        for (index, range) in (0..).zip(ranges).filter(|(_, range)| range.len() > 1) {
            let pieces = unjoined.parts[range.clone()].iter();
            let lengths = pieces.map(|part| part.text().unwrap_or_default().len());
            self.answers().insert(HostQuery::Pieces(index), lengths.collect());
            self.unjoined.get_or_init(|| unjoined.clone());
        }
    }

    pub fn fields(&self) -> wasmtime::Result<&MessageFields> {
        if self.withheld {
            return Err(HostQuery::Fields.into());
        }
        let found = self.fields.get_or_init(|| match self.unjoined.get() {
            Some(message) => MessageFields::of(message, join::indexes(&message.parts)),
            None => MessageFields::of(&self.message, 0..),
        });
        found.as_ref().map_err(|why| wasmtime::format_err!("it cannot be given the message: {why}"))
    }

    /// The message, with its texts apart, after a plan's `fields` option. None if that changes nothing.
    pub fn edited(&self, edits: Option<&Edits>) -> Result<Option<Message>, Invalid> {
        let edits = edits.filter(|edits| !edits.is_empty());
        let message = self.unjoined.get().unwrap_or(&self.message);
        let fields = edits.and_then(|edits| Some((self.fields().ok()?, edits)));
        fields.map(|(fields, edits)| fields.edit(message, edits)).transpose()
    }

    /// Says how a reply's text ends, and what the guard has `released` of it so far.
    pub fn tell_ending(&self, ending: Ending, released: &str) {
        let facts = [
            (Fact::Unfinished, ending == Ending::Cut),
            (Fact::Open, ending.is_open()),
            (Fact::Paused, ending == Ending::Paused),
        ];
        for (fact, _) in facts.into_iter().filter(|(_, holds)| *holds) {
            self.tell(fact, true.into());
        }
        if !released.is_empty() {
            self.tell(Fact::Released, released.into());
        }
    }

    pub fn is_known_to_continue(&self) -> bool {
        self.answers().get(&HostQuery::Fact(Fact::ContinuesTask)) == Some(&Value::Bool(true))
    }

    pub fn is_unfinished(&self) -> bool {
        self.answers().contains_key(&HostQuery::Fact(Fact::Open))
    }

    /// Whether the text is unfinished and the policy has not asked if it is. Some languages import every
    /// function, so the import does not prove that a guard can handle such text.
    pub fn ignores_unfinished_text(&self) -> bool {
        !self.has_asked_ending.load(Ordering::Relaxed) && self.is_unfinished()
    }

    /// Settles a fact before the policy asks.
    pub fn tell(&self, fact: Fact, answer: Value) {
        self.answers().insert(HostQuery::Fact(fact), answer);
    }

    pub(super) fn part(&self, index: u32) -> Option<&Part> {
        self.message.parts.get(index as usize)
    }

    /// The name of the transcoder that would take the part: the given one, or else the usual one.
    pub(super) fn transcoder(&self, index: u32, name: Option<String>) -> Result<String, String> {
        let part = self.part(index).ok_or_else(|| format!("there is no part {index}"))?;
        let query = name.clone().map(|name| HostQuery::Takes(index, name));
        let checked = match &self.env {
            Some(env) => env.check_transcoder(part, name.as_deref()),
            None => {
                let noted = query
                    .as_ref()
                    .and_then(|query| Some(self.answers().get(query)?.as_str()?.into()));
                noted.map_or(Ok(None), Err)
            }
        };
        let stand_in = checked.inspect_err(|why| {
            query.into_iter().for_each(|query| self.note(query, why.as_str().into()));
        })?;
        let name = stand_in.or(name).or_else(|| self.transcoders[index as usize].clone());
        name.filter(|_| part.modality != Modality::Text)
            .ok_or_else(|| format!("no transcoder takes {}", part.media_type))
    }

    /// The media types that a part can be converted to.
    pub(super) fn conversions(&self, index: u32) -> Vec<String> {
        let query = HostQuery::Conversions(index);
        let answer = match self.env.as_ref().zip(self.part(index)) {
            Some((env, part)) => {
                self.note(query, json!(env.conversions(part)));
                json!(env.conversions(part))
            }
            None => self.answers().get(&query).cloned().unwrap_or_default(),
        };
        serde_json::from_value(answer).unwrap_or_default()
    }

    /// For a replay: says what each part can be converted to, where the live policy did not ask.
    pub fn assume_conversions(&self, conversions: fn(&Part) -> &'static [&'static str]) {
        for (index, part) in (0..).zip(&self.message.parts) {
            self.answers().entry(HostQuery::Conversions(index)).or_insert(json!(conversions(part)));
        }
    }

    /// Keeps an answer for replay, within bounds, since a policy chooses what it asks and how often.
    pub(super) fn note(&self, query: HostQuery, answer: Value) {
        let mut answers = self.answers();
        if answers.len() < MAX_NOTES && query.key().len() <= MAX_KEY_BYTES {
            answers.insert(query, answer);
        }
    }

    pub(super) fn answers(&self) -> MutexGuard<'_, BTreeMap<HostQuery, Value>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
