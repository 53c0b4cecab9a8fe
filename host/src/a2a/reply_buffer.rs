//! Holds a reply's events until the text in them has been judged.
//!
//! A plain reply is one event.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use bytes::Bytes;

use super::held_event::{Event, Events, Held};
use super::json::TranslateError;
use super::protocol::Protocol;
use super::reply_index::{Entry, Holder};
use super::reply_run::{Ending, Position};
use super::reply_sequence::Sequence;
use super::task_state::TaskState;

/// About the memory of a sequence that may go on, with the text that its guards remember.
const SEQUENCE_BYTES: usize = 1024;

#[derive(Default)]
pub struct ReplyBuffer {
    pub events: Events,
    pushed: u64,
    bytes: usize,
    /// The sequences that may yet go on: each artifact's by its id, and that of messages under none.
    pub open: BTreeMap<Option<String>, Sequence>,
    /// Those that will not.
    pub ended: VecDeque<(Sequence, Ending)>,
    /// Whether the task's latest state says that the agent has had its say. None before any state.
    has_finished: Option<bool>,
}

impl ReplyBuffer {
    /// The memory of what is held.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.events.0.is_empty()
    }

    /// `entries` are the index of `json`.
    pub fn push(&mut self, frame: Bytes, json: Bytes, entries: Vec<Entry>) {
        let lists = entries.iter().filter(|it| matches!(it, Entry::Parts(_))).count();
        let mut held = Held::new(frame, json, lists);
        for entry in entries {
            match entry {
                Entry::Parts(list) => {
                    let position =
                        Position { event: self.pushed, list: held.lists.len(), is_rest: false };
                    let has_content = held.add(list);
                    self.place(
                        &held.lists[position.list].0.holder,
                        has_content.then_some(position),
                    );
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
                        self.end_sequence(&None, Ending::Cut);
                    }
                }
                Entry::EndOfTask => {
                    self.end();
                    self.has_finished = None;
                }
            }
        }
        self.bytes += held.bytes;
        self.events.0.insert(self.pushed, held);
        self.pushed += 1;
    }

    fn place(&mut self, holder: &Holder, position: Option<Position>) {
        match holder {
            Holder::AgentMessage => return self.extend(None, position),
            // Some agents send chunks without `append`, so only `lastChunk` ends an artifact.
            Holder::Artifact { id, is_last, .. } => {
                self.extend(Some(id.clone()), position);
                if *is_last {
                    self.end_sequence(&Some(id.clone()), Ending::Whole);
                }
                return;
            }
            Holder::UserMessage => self.end_sequence(&None, Ending::Whole),
            Holder::Error => self.end(),
            Holder::Fields => {}
        }
        self.ended.extend(position.map(|it| (Sequence::of(it), Ending::Whole)));
    }

    fn extend(&mut self, artifact: Option<String>, position: Option<Position>) {
        let Some(position) = position else { return };
        let sequence = self.open.entry(artifact).or_insert_with_key(|artifact| {
            self.bytes += bytes_of(artifact);
            Sequence::default()
        });
        sequence.push(position, Instant::now());
    }

    fn end_sequence(&mut self, artifact: &Option<String>, ending: Ending) {
        if let Some(sequence) = self.open.remove(artifact) {
            self.bytes -= bytes_of(artifact);
            self.ended.push_back((sequence, ending));
        }
    }

    /// Nothing that is held will be continued.
    pub fn end(&mut self) {
        while let Some((artifact, sequence)) = self.open.pop_first() {
            // A message with no task is a whole reply, and a chunk with no state is not.
            let is_whole = self.has_finished.unwrap_or(artifact.is_none());
            self.bytes -= bytes_of(&artifact);
            self.ended.push_back((sequence, if is_whole { Ending::Whole } else { Ending::Cut }));
        }
    }

    /// The judged events at the front, written in `protocol`. With `overtake` also later ones, though
    /// nothing passes a task, and no status passes another.
    pub fn release(
        &mut self,
        protocol: Protocol,
        overtake: bool,
    ) -> Result<Vec<Event>, TranslateError> {
        let (mut ready, mut is_state_held) = (Vec::new(), false);
        for (&number, held) in &self.events.0 {
            if held.unjudged == 0 && !(held.has_state && is_state_held) {
                ready.push(number);
            } else if !overtake || is_task(number, held) {
                break;
            } else {
                is_state_held |= held.has_state;
            }
        }
        let released =
            Vec::from_iter(ready.iter().filter_map(|number| self.events.0.remove(number)));
        self.bytes -= released.iter().map(|held| held.bytes).sum::<usize>();
        released.into_iter().map(|held| held.write(protocol)).collect()
    }

    /// All that can overtake, and then the judged start of each chunk after which its artifact has paused.
    pub fn release_starts(&mut self, protocol: Protocol) -> Result<Vec<Event>, TranslateError> {
        let mut released = self.release(protocol, true)?;
        let task = self.events.0.iter().find(|(number, held)| is_task(**number, held));
        let before = task.map_or(u64::MAX, |(number, _)| *number);
        for (_, sequence) in
            self.open.iter_mut().filter(|(artifact, it)| artifact.is_some() && it.has_paused())
        {
            if let Some(start) = sequence.split_first(&mut self.events, before, protocol) {
                released.push(start.write(protocol)?);
            }
        }
        Ok(released)
    }
}

fn is_task(number: u64, held: &Held) -> bool {
    held.has_state && (number == 0 || held.has_artifact())
}

fn bytes_of(artifact: &Option<String>) -> usize {
    SEQUENCE_BYTES + artifact.as_ref().map_or(0, String::len)
}
