//! Holds a reply's events until the text in them is whole and has been judged.
//!
//! A plain reply is one event.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Peekable;

use bytes::Bytes;

use super::json::{Json, TranslateError};
use super::media::Modality;
use super::part::Part;
use super::patch::patched;
use super::protocol::Protocol;
use super::reply_index::{Entry, Holder, PartList};
use super::reply_run::{Position, Run};
use super::sender_fields::{SenderField, patches};
use super::task_state::TaskState;
use super::translate;

/// About what the index takes for one part.
pub const ENTRY_BYTES: usize = size_of::<Part>() + 32;

/// The same for an event, whose map is half empty, and for a list, with its ids and its place in a run.
const EVENT_BYTES: usize = 2 * size_of::<(u64, Held)>();
const LIST_BYTES: usize = size_of::<(PartList, bool)>() + 128;

/// In bytes. A shorter text may start the next one by chance, as tokens do.
const SHORTEST_DRAFT: usize = 8;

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
    /// Those that will not, each with whether it may have been cut off.
    whole: VecDeque<(Vec<Position>, bool)>,
    /// Whether the task's latest state says that the agent has had its say. None before any state.
    has_finished: Option<bool>,
}

impl ReplyBuffer {
    /// The memory of what is held.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `entries` are the index of `json`.
    pub fn push(&mut self, frame: Bytes, json: Bytes, entries: Vec<Entry>) {
        let is_copy = !frame.as_ptr_range().contains(&json.as_ptr());
        let bytes = EVENT_BYTES + frame.len() + if is_copy { json.len() } else { 0 };
        let event = Event { frame, json, is_changed: false };
        let mut held = Held { event, lists: Vec::new(), unjudged: 0, bytes, has_state: false };
        for entry in entries {
            match entry {
                Entry::Parts(mut list) => {
                    let position = Position { event: self.pushed, list: held.lists.len() };
                    let is_empty = list.parts.is_empty() && list.fields.is_empty();
                    self.place(&list.holder, Some(position).filter(|_| !is_empty));
                    held.unjudged += usize::from(!is_empty);
                    list.parts.shrink_to_fit();
                    list.fields.shrink_to_fit();
                    held.bytes += bytes_of(&list);
                    held.lists.push((list, false));
                }
                Entry::State(state) => {
                    held.has_state = true;
                    self.has_finished = Some(
                        state.is_settled()
                            && !matches!(state, TaskState::Failed | TaskState::Canceled),
                    );
                    if state.is_settled() {
                        self.end();
                    } else if state == TaskState::Submitted && self.pushed == 0 {
                        // The caller needs the first event for its task's id.
                        self.end_messages(true);
                    }
                }
                Entry::EndOfTask => {
                    self.end();
                    self.has_finished = None;
                }
            }
        }
        held.lists.shrink_to_fit();
        self.bytes += held.bytes;
        self.events.insert(self.pushed, held);
        self.pushed += 1;
    }

    fn place(&mut self, holder: &Holder, position: Option<Position>) {
        match holder {
            Holder::AgentMessage => self.messages.extend(position),
            Holder::UserMessage => {
                self.end_messages(false);
                self.whole.push_back((Vec::from_iter(position), false));
            }
            Holder::Error => {
                self.end();
                self.whole.push_back((Vec::from_iter(position), false));
            }
            Holder::Fields => self.whole.push_back((Vec::from_iter(position), false)),
            // Some agents send chunks without `append`, so only `lastChunk` ends an artifact.
            Holder::Artifact { id, is_last } => {
                let mut run = self.artifacts.remove(id).unwrap_or_default();
                run.extend(position);
                if *is_last {
                    self.whole.push_back((run, false));
                } else if !run.is_empty() {
                    self.artifacts.insert(id.clone(), run);
                }
            }
        }
    }

    fn end_messages(&mut self, is_unfinished: bool) {
        self.whole.push_back((std::mem::take(&mut self.messages), is_unfinished));
    }

    /// Nothing that is held will be continued.
    pub fn end(&mut self) {
        // A message with no task is a whole reply, and a chunk with no state is not.
        self.end_messages(self.has_finished == Some(false));
        let artifacts = std::mem::take(&mut self.artifacts).into_values();
        self.whole.extend(artifacts.map(|run| (run, self.has_finished != Some(true))));
    }

    /// The next run that is whole. [`Self::settle`] must follow.
    pub fn next_run(&mut self) -> Option<Run> {
        while self.whole.pop_front_if(|(run, _)| run.is_empty()).is_some() {}
        let (positions, is_unfinished) = self.whole.front()?;
        let mut run = Run { is_unfinished: *is_unfinished, ..Run::default() };
        for &at in positions {
            let (list, _) = &self.events[&at.event].lists[at.list];
            run.parts.extend(list.parts.iter().map(|part| (at, part.clone())));
            run.fields.extend(list.fields.iter().map(|field| (at, field.clone())));
            run.ids = run.ids.or(&list.ids);
            run.is_from_agent = list.holder != Holder::UserMessage;
        }
        Some(run)
    }

    /// Takes the guards' verdict on that run: what it has become, or none if it stays as it came.
    pub fn settle(&mut self, changed: Option<Run>) {
        let mut changed = changed
            .map(|run| (run.parts.into_iter().peekable(), run.fields.into_iter().peekable()));
        let (run, _) = self.whole.pop_front().unwrap_or_default();
        for (at, &position) in run.iter().enumerate() {
            // An earlier draft of the same text may end in the first digits of what has been masked.
            let is_draft = changed.is_some()
                && run.get(at + 1).is_some_and(|next| self.is_extended(position, *next));
            let held = self.events.get_mut(&position.event).expect("it waits for this run");
            held.unjudged -= 1;
            let Some((parts, fields)) = &mut changed else { continue };
            let (parts, (list, is_changed)) =
                (take_at(parts, position), &mut held.lists[position.list]);
            let parts = if is_draft { Vec::new() } else { parts };
            *is_changed = !parts.iter().map(|it| &it.json).eq(list.parts.iter().map(|it| &it.json));
            (list.parts, list.fields) = (parts, take_at(fields, position));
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
        let json = &self.event.json;
        let mut changes = Vec::new();
        for (PartList { mut parts, fields, span, is_string, .. }, is_changed) in self.lists {
            changes.extend(patches(json, &fields));
            let written = if !is_changed {
                continue;
            } else if is_string {
                Json::from(String::from_iter(parts.iter().filter_map(Part::text)))
            } else {
                // Clients refuse a message or an artifact with no parts.
                parts.extend(parts.is_empty().then(|| Part::of_text("")));
                let parts = translate::parts(parts.iter().map(Part::written).collect(), protocol)?;
                Json::Array(parts.into_iter().map(Json::from).collect())
            };
            changes.push((span, written.into_bytes()));
        }
        if !changes.is_empty() {
            (self.event.json, self.event.is_changed) = (patched(json, changes), true);
        }
        Ok(self.event)
    }
}

fn bytes_of(PartList { parts, holder, fields, ids, .. }: &PartList) -> usize {
    let artifact = if let Holder::Artifact { id, .. } = holder { id.len() } else { 0 };
    let ids = ids.task.iter().chain(&ids.context).map(|id| id.len());
    let fields = fields.iter().map(SenderField::bytes);
    LIST_BYTES + parts.len() * ENTRY_BYTES + artifact + ids.chain(fields).sum::<usize>()
}

/// The next of `items`, as far as they are in the list at `position`.
fn take_at<T>(
    items: &mut Peekable<impl Iterator<Item = (Position, T)>>,
    position: Position,
) -> Vec<T> {
    std::iter::from_fn(|| Some(items.next_if(|(at, _)| *at == position)?.1)).collect()
}
