//! One event of a reply while it waits for its guards, and how it is written afterwards.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::json::{Json, TranslateError};
use super::part::Part;
use super::patch::patched;
use super::protocol::Protocol;
use super::reply_index::{Holder, PartList};
use super::sender_fields::{SenderField, patches};
use super::{chunks, translate};

/// About what the index takes for one part.
pub const ENTRY_BYTES: usize = size_of::<Part>() + 32;

/// The same for an event, whose map is half empty, and for a list, with its ids and its place in a run.
const EVENT_BYTES: usize = 2 * size_of::<(u64, Held)>();
const LIST_BYTES: usize = size_of::<(PartList, bool)>() + 128;

/// An event as it came, in whatever frame it has, and its JSON.
#[derive(Clone)]
pub struct Event {
    pub frame: Bytes,
    pub json: Bytes,
    pub is_changed: bool,
}

/// The held events, by their numbers.
#[derive(Default)]
pub struct Events(pub(super) BTreeMap<u64, Held>);

#[derive(Clone)]
pub(super) struct Held {
    event: Event,
    /// Each list, and whether its parts are no longer those in the JSON.
    pub lists: Vec<(PartList, bool)>,
    pub unjudged: usize,
    /// About its memory.
    pub bytes: usize,
    pub has_state: bool,
    /// Whether the start of its text has gone ahead, in an event of its own.
    pub is_continued: bool,
}

impl Held {
    pub fn new(frame: Bytes, json: Bytes, lists: usize) -> Self {
        let is_copy = !frame.as_ptr_range().contains(&json.as_ptr());
        let bytes = EVENT_BYTES + frame.len() + if is_copy { json.len() } else { 0 };
        let (event, lists) = (Event { frame, json, is_changed: false }, Vec::with_capacity(lists));
        Self { event, lists, unjudged: 0, bytes, has_state: false, is_continued: false }
    }

    /// Says whether the list has anything to judge.
    pub fn add(&mut self, mut list: PartList) -> bool {
        let has_content = !list.parts.is_empty() || !list.fields.is_empty();
        list.parts.shrink_to_fit();
        list.fields.shrink_to_fit();
        self.unjudged += usize::from(has_content);
        self.bytes += bytes_of(&list);
        self.lists.push((list, false));
        has_content
    }

    pub fn has_artifact(&self) -> bool {
        self.lists.iter().any(|(list, _)| matches!(list.holder, Holder::Artifact { .. }))
    }

    /// Whether it is one chunk of an artifact, and so can be made two.
    pub fn is_chunk(&self, protocol: Protocol) -> bool {
        !self.has_state
            && self.unjudged == 1
            && chunks::appending(&self.event.json, protocol).is_some()
    }

    pub fn replace(&mut self, list: usize, parts: Vec<Part>, fields: Vec<SenderField>) {
        let (list, is_changed) = &mut self.lists[list];
        *is_changed = !parts.iter().map(|it| &it.json).eq(list.parts.iter().map(|it| &it.json));
        (list.parts, list.fields) = (parts, fields);
    }

    pub fn write(mut self, protocol: Protocol) -> Result<Event, TranslateError> {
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
        if self.is_continued
            && let Some(json) = chunks::appending(&self.event.json, protocol)
        {
            (self.event.json, self.event.is_changed) = (json, true);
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
