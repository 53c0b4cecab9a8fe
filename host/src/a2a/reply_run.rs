//! The parts of a reply that a guard judges together: the chunks of one artifact, or an agent's
//! consecutive messages.

use std::collections::BTreeMap;

use super::media::Modality;
use super::message::{Message, Outer};
use super::part::Part;
use super::reply_index::SharedIds;
use super::sender_fields::SenderField;

/// How much of the text that it has released a guard can read again, in bytes.
const RELEASED_BYTES: usize = 256;

/// A list of parts: the number of its event, and its own number there.
#[derive(Debug, Clone, Copy, Default)]
pub struct Position {
    pub event: u64,
    pub(super) list: usize,
    /// Whether the part with this position is the rest of a text whose start a guard has released.
    pub(super) is_rest: bool,
}

impl Position {
    pub(super) fn is_in(self, other: Self) -> bool {
        (self.event, self.list) == (other.event, other.list)
    }
}

/// How a run's text ends.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Ending {
    #[default]
    Whole,
    /// Nothing will follow, but it may have been cut off in the middle.
    Cut,
    /// More may follow.
    Open,
    /// More may follow, but it is a message after which the agent has fallen silent.
    Paused,
}

impl Ending {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Paused)
    }
}

#[derive(Debug, Default, Clone)]
pub struct Run {
    /// Both are in order, and each item comes with the list that it is in.
    pub parts: Vec<(Position, Part)>,
    pub fields: Vec<(Position, SenderField)>,
    pub ids: SharedIds,
    /// If not, it is the caller's message in a history.
    pub is_from_agent: bool,
    pub ending: Ending,
}

/// What one guard has yet to release of an unfinished text, and the end of what it has released.
#[derive(Default)]
pub struct Backlog {
    pub run: Run,
    pub released: String,
    /// For a guard that is only monitored, what has gone on without being judged.
    pub copy: Run,
}

impl Run {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.fields.is_empty()
    }

    /// About its memory.
    pub fn bytes(&self) -> usize {
        let parts = self.parts.iter().map(|(_, part)| 2 * size_of::<Part>() + part.json.len());
        let fields = self
            .fields
            .iter()
            .map(|(_, it)| 2 * size_of::<SenderField>() + it.path.len() + it.value.len());
        parts.chain(fields).sum()
    }

    /// It then ends as `later` does.
    pub fn append(&mut self, mut later: Self) {
        if !self.is_empty() {
            self.parts.append(&mut later.parts);
            self.fields.append(&mut later.fields);
            (later.parts, later.fields) =
                (std::mem::take(&mut self.parts), std::mem::take(&mut self.fields));
        }
        *self = later;
    }

    /// A run for each of its events.
    pub fn by_event(mut self) -> Vec<Self> {
        let mut runs = BTreeMap::new();
        for part in std::mem::take(&mut self.parts) {
            runs.entry(part.0.event).or_insert_with(|| self.emptied()).parts.push(part);
        }
        for field in std::mem::take(&mut self.fields) {
            runs.entry(field.0.event).or_insert_with(|| self.emptied()).fields.push(field);
        }
        runs.into_values().collect()
    }

    pub fn emptied(&self) -> Self {
        Self { parts: Vec::new(), fields: Vec::new(), ids: self.ids.clone(), ..*self }
    }

    /// What a guard gets of it. `asked` is the caller's message, for its metadata and its ids.
    pub fn as_message(&self, asked: &Message) -> Message {
        let mut message = asked.with(self.parts.iter().map(|(_, part)| part.clone()).collect());
        message.outer = Outer::Reply(self.fields.iter().map(|(_, it)| it.clone()).collect());
        message.context_id = self.ids.context.as_deref().map(String::from).or(message.context_id);
        message.task_id = self.ids.task.as_deref().map(String::from).or(message.task_id);
        message
    }

    /// Whether any of it is in that list.
    pub(super) fn starts_in(&self, list: Position) -> bool {
        self.parts.first().is_some_and(|(at, _)| at.is_in(list))
            || self.fields.first().is_some_and(|(at, _)| at.is_in(list))
    }
}

impl Backlog {
    /// Takes the last `bytes` of text out of a guard's result, of which the rest is released.
    pub fn keep(&mut self, result: &mut Run, mut bytes: usize) {
        let mut kept = Vec::new();
        while bytes > 0
            && let Some((at, part)) = result.parts.pop_if(|(_, it)| it.modality == Modality::Text)
        {
            let text = part.text().unwrap_or_default();
            let cut = text.floor_char_boundary(text.len().saturating_sub(bytes));
            bytes = bytes.saturating_sub(text.len());
            if cut == 0 {
                kept.push((at, part));
            } else {
                result.parts.push((at, part.with_text(&text[..cut])));
                kept.push((Position { is_rest: true, ..at }, part.with_text(&text[cut..])));
            }
        }
        kept.reverse();
        self.run = Run { parts: kept, ..result.emptied() };

        for (_, part) in &result.parts {
            match part.text().filter(|_| part.modality == Modality::Text) {
                Some(text) => self.released += &text,
                None => self.released.clear(),
            }
        }
        let start = self.released.len().saturating_sub(RELEASED_BYTES);
        self.released = self.released[self.released.ceil_char_boundary(start)..].into();
    }
}
