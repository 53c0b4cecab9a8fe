//! The fields of one message: those of each part, and then those around the parts.

use serde::{Deserialize, Serialize};

use super::error::Invalid;
use super::message::{Message, Outer};
use super::part::Part;
use super::patch::patched;
use super::sender_fields::{Edits, SenderField, Shape, Walker, edited, patches};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MessageFields {
    pub list: Vec<SenderField>,
    /// Where each part's fields end in the list.
    #[serde(skip)]
    ends: Vec<usize>,
}

impl MessageFields {
    /// `numbers` are what the paths call the parts, since a guard sees adjacent texts as one.
    pub fn of(message: &Message, numbers: impl Iterator<Item = usize>) -> Result<Self, Invalid> {
        let (mut walker, mut ends) = (Walker::default(), Vec::new());
        for (part, number) in message.parts.iter().zip(numbers) {
            if part.has_fields() {
                walker.walk(&part.json, Shape::Part, format!("parts.{number}"))?;
            }
            ends.push(walker.found.len());
        }
        match &message.outer {
            Outer::None => {}
            Outer::Params { json, is_push, .. } => {
                let shape = if *is_push { Shape::PushParams } else { Shape::Params };
                walker.walk(json, shape, String::new())?
            }
            Outer::Reply(fields) => walker.found.extend_from_slice(fields),
        }
        Ok(Self { list: walker.found, ends })
    }

    /// The `message` whose fields these are, with the `edits` made.
    pub fn edit(&self, message: &Message, edits: &Edits) -> Result<Message, Invalid> {
        let (fields, mut message, mut start) = (edited(&self.list, edits), message.clone(), 0);
        for (part, &end) in message.parts.iter_mut().zip(&self.ends) {
            let patches = patches(&part.json, &fields[start..end]);
            if !patches.is_empty() {
                // A masked name may no longer say what kind of file it is.
                let (modality, media_type) = (part.modality, std::mem::take(&mut part.media_type));
                let edited = Part::parse(&patched(&part.json, patches), part.protocol)?;
                *part = edited.classed_as(modality, media_type);
            }
            start = end;
        }
        match &mut message.outer {
            Outer::Reply(own) => *own = fields[start..].into(),
            Outer::Params { json, is_edited, .. } => {
                let patches = patches(json, &fields[start..]);
                if !patches.is_empty() {
                    (*json, *is_edited) = (patched(json, patches), true);
                    message.metadata = Message::metadata_in(json, message.protocol)?;
                }
            }
            Outer::None => {}
        }
        Ok(message)
    }
}
