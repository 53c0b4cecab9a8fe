//! The parts of a reply that a guard judges together: the chunks of one artifact, or an agent's
//! consecutive messages.

use std::collections::BTreeMap;

use super::message::{Message, Outer};
use super::part::Part;
use super::reply_index::SharedIds;
use super::sender_fields::SenderField;

/// A list of parts: the number of its event, and its own number there.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Position {
    pub event: u64,
    pub(super) list: usize,
}

#[derive(Debug, Default)]
pub struct Run {
    /// Both are in order, and each item comes with the list that it is in.
    pub parts: Vec<(Position, Part)>,
    pub fields: Vec<(Position, SenderField)>,
    pub ids: SharedIds,
    /// If not, it is the caller's message in a history.
    pub is_from_agent: bool,
    /// Whether its text may have been cut off in the middle.
    pub is_unfinished: bool,
}

impl Run {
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
}
