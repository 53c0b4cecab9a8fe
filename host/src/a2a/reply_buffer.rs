//! Holds a reply's events until the text in them is whole and has been judged.
//!
//! A *run* is the parts that belong together: the chunks of one artifact, or an agent's consecutive
//! messages. A plain reply is one event.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::json::{Json, TranslateError};
use super::media::Modality;
use super::part::Part;
use super::protocol::Protocol;
use super::reply::is_settled;
use super::reply_index::{Entry, Holder, PartList};
use super::translate;

/// About what the index takes for one part, or for one event.
pub const ENTRY_BYTES: usize = 256;

/// In bytes. A shorter text may start the next one by chance, as tokens do.
const SHORTEST_DRAFT: usize = 8;

/// A list of parts: the number of its event, and its own number there.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Position {
    pub event: u64,
    list: usize,
}

/// Parts in order, each with the list that it is in.
#[derive(Debug, Default, Clone)]
pub struct Run {
    pub parts: Vec<Part>,
    pub positions: Vec<Position>,
}

/// An event as it came, in whatever frame it has, and its JSON.
pub struct Event {
    pub frame: Bytes,
    pub json: Bytes,
    pub is_changed: bool,
}

struct Held {
    event: Event,
    /// Each list, and whether its parts are no longer those in the JSON.
    lists: Vec<(PartList, bool)>,
    unjudged: usize,
    bytes: usize,
    has_state: bool,
}

#[derive(Default)]
pub struct ReplyBuffer {
    events: BTreeMap<u64, Held>,
    pushed: u64,
    bytes: usize,
    /// The runs that may yet go on: each artifact's by its id, and that of messages.
    artifacts: BTreeMap<String, Vec<Position>>,
    messages: Vec<Position>,
    whole: VecDeque<Vec<Position>>,
}

impl ReplyBuffer {
    /// The memory of what is held.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `entries` are the index of `json`.
    pub fn push(&mut self, frame: Bytes, json: Bytes, entries: Vec<Entry>) {
        let event = Event { frame, json, is_changed: false };
        let bytes = event.frame.len() + ENTRY_BYTES;
        let mut held = Held { event, lists: Vec::new(), unjudged: 0, bytes, has_state: false };
        for entry in entries {
            match entry {
                Entry::Parts(list) => {
                    let position = Position { event: self.pushed, list: held.lists.len() };
                    self.place(&list.holder, Some(position).filter(|_| !list.parts.is_empty()));
                    held.unjudged += usize::from(!list.parts.is_empty());
                    held.bytes += list.parts.len() * ENTRY_BYTES;
                    held.lists.push((list, false));
                }
                Entry::State(state) => {
                    held.has_state = true;
                    if is_settled(state) {
                        self.end();
                    } else if state == "submitted" && self.pushed == 0 {
                        // The caller needs the first event for its task's id.
                        self.end_messages();
                    }
                }
                Entry::EndOfTask => self.end(),
            }
        }
        self.bytes += held.bytes;
        self.events.insert(self.pushed, held);
        self.pushed += 1;
    }

    fn place(&mut self, holder: &Holder, position: Option<Position>) {
        match holder {
            Holder::AgentMessage => self.messages.extend(position),
            Holder::UserMessage => {
                self.end_messages();
                self.whole.push_back(Vec::from_iter(position));
            }
            Holder::Error => {
                self.end();
                self.whole.push_back(Vec::from_iter(position));
            }
            // Some agents send chunks without `append`, so only `lastChunk` ends an artifact.
            Holder::Artifact { id, is_last } => {
                let mut run = self.artifacts.remove(id).unwrap_or_default();
                run.extend(position);
                if *is_last {
                    self.whole.push_back(run);
                } else if !run.is_empty() {
                    self.artifacts.insert(id.clone(), run);
                }
            }
        }
    }

    fn end_messages(&mut self) {
        self.whole.push_back(std::mem::take(&mut self.messages));
    }

    /// Nothing that is held will be continued.
    pub fn end(&mut self) {
        self.end_messages();
        self.whole.extend(std::mem::take(&mut self.artifacts).into_values());
    }

    /// The next run that is whole. [`Self::settle`] must follow.
    pub fn next_run(&mut self) -> Option<Run> {
        while self.whole.pop_front_if(|run| run.is_empty()).is_some() {}
        let mut run = Run::default();
        for position in self.whole.front()? {
            run.parts.extend_from_slice(&self.events[&position.event].lists[position.list].0.parts);
            run.positions.resize(run.parts.len(), *position);
        }
        Some(run)
    }

    /// Takes the guards' verdict on that run: what it has become, or none if it stays as it came.
    pub fn settle(&mut self, changed: Option<Run>) {
        let mut changed = changed.map(|run| run.positions.into_iter().zip(run.parts).peekable());
        let run = self.whole.pop_front().unwrap_or_default();
        for (at, &position) in run.iter().enumerate() {
            // An earlier draft of the same text may end in the first digits of what has been masked.
            let is_draft = changed.is_some()
                && run.get(at + 1).is_some_and(|next| self.is_extended(position, *next));
            let held = self.events.get_mut(&position.event).expect("it waits for this run");
            held.unjudged -= 1;
            let Some(changed) = &mut changed else { continue };
            let parts = std::iter::from_fn(|| changed.next_if(|(at, _)| *at == position));
            let (parts, (list, is_changed)) =
                (Vec::from_iter(parts.map(|it| it.1)), &mut held.lists[position.list]);
            let parts = if is_draft { Vec::new() } else { parts };
            *is_changed = !parts.iter().map(|it| &it.json).eq(list.parts.iter().map(|it| &it.json));
            list.parts = parts;
        }
    }

    /// Whether `next` says all that `earlier` does, and more.
    fn is_extended(&self, earlier: Position, next: Position) -> bool {
        let text = |at: Position| match &self.events[&at.event].lists[at.list].0.parts[..] {
            [only] if only.modality == Modality::Text => only.text(),
            _ => None,
        };
        let earlier = text(earlier).filter(|it| it.len() >= SHORTEST_DRAFT);
        earlier.is_some_and(|it| {
            text(next).is_some_and(|next| next.len() > it.len() && next.starts_with(&it))
        })
    }

    /// The judged events at the front, written in `protocol`. With `overtake` also later ones, though
    /// nothing passes a task, and no status passes another.
    pub fn release(
        &mut self,
        protocol: Protocol,
        overtake: bool,
    ) -> Result<Vec<Event>, TranslateError> {
        let (mut ready, mut is_state_held) = (Vec::new(), false);
        for (&number, held) in &self.events {
            if held.unjudged == 0 && !(held.has_state && is_state_held) {
                ready.push(number);
            } else if !overtake || (held.has_state && (number == 0 || held.has_artifact())) {
                break;
            } else {
                is_state_held |= held.has_state;
            }
        }
        let released = Vec::from_iter(ready.iter().filter_map(|number| self.events.remove(number)));
        self.bytes -= released.iter().map(|held| held.bytes).sum::<usize>();
        released.into_iter().map(|held| held.write(protocol)).collect()
    }
}

impl Held {
    fn has_artifact(&self) -> bool {
        self.lists.iter().any(|(list, _)| matches!(list.holder, Holder::Artifact { .. }))
    }

    fn write(mut self, protocol: Protocol) -> Result<Event, TranslateError> {
        self.lists.retain(|(_, is_changed)| *is_changed);
        if self.lists.is_empty() {
            return Ok(self.event);
        }
        self.lists.sort_by_key(|(list, _)| list.span.start);
        let (mut json, mut copied) = (Vec::with_capacity(self.event.json.len()), 0);
        for (PartList { mut parts, span, is_string, .. }, _) in self.lists {
            let written = if is_string {
                Json::from(String::from_iter(parts.iter().filter_map(Part::text)))
            } else {
                // Clients refuse a message or an artifact with no parts.
                parts.extend(parts.is_empty().then(|| Part::of_text("")));
                let parts = translate::parts(parts.iter().map(Part::written).collect(), protocol)?;
                Json::Array(parts.into_iter().map(Json::from).collect())
            };
            json.extend_from_slice(&self.event.json[copied..span.start]);
            json.extend_from_slice(&written.into_bytes());
            copied = span.end;
        }
        json.extend_from_slice(&self.event.json[copied..]);
        Ok(Event { json: json.into(), is_changed: true, ..self.event })
    }
}
