//! What a sender wrote outside the parts' content, such as metadata and file names, and changes to it.

mod message;
mod url;
mod walk;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::json::Json;

pub use message::MessageFields;
pub(super) use walk::{Shape, Walker};

/// Follows an object's path, to make the path of one of its keys.
const KEY: &str = "#key";

/// New text for fields, by their indexes.
pub type Edits = BTreeMap<usize, String>;

/// A range of some JSON, and what takes its place.
pub(super) type Patch = (Range<usize>, Bytes);

/// A string, a number or a key. One that comes from a recording has only its path and its value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SenderField {
    pub path: String,
    pub value: String,
    /// Where it lies in its JSON or, for a piece of a URL, where the URL does.
    #[serde(skip)]
    pub(super) span: Range<usize>,
    /// Where it lies in its URL.
    #[serde(skip)]
    piece: Option<Range<usize>>,
    #[serde(skip)]
    pub(super) is_edited: bool,
}

impl SenderField {
    /// About what it takes in memory.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.path.len() + self.value.len()
    }

    fn is_key(&self) -> bool {
        self.piece.is_none() && self.path.ends_with(KEY)
    }
}

/// `fields` with their new text. Keys of one object that would become the same are numbered, since a
/// reader would keep only one of their values.
fn edited(fields: &[SenderField], edits: &Edits) -> Vec<SenderField> {
    let unedited =
        fields.iter().enumerate().filter(|(at, it)| it.is_key() && !edits.contains_key(at));
    let mut keys: HashSet<_> = unedited.map(|(_, it)| (&it.path, it.value.clone())).collect();
    let (mut edited, mut number) = (fields.to_vec(), 1);
    for (&index, text) in edits {
        let (field, mut value) = (&fields[index], text.clone());
        while field.is_key() && !keys.insert((&field.path, value.clone())) {
            number += 1;
            value = format!("{text} {number}");
        }
        edited[index] = SenderField { value, is_edited: true, ..field.clone() };
    }
    edited
}

/// What the edited ones among `fields`, which are in the order of their places, do to their `json`.
pub(super) fn patches(json: &[u8], fields: &[SenderField]) -> Vec<Patch> {
    let edited = Vec::from_iter(fields.iter().filter(|field| field.is_edited));
    let patch = |same_string: &[&SenderField]| {
        let SenderField { span, value, piece, .. } = same_string[0];
        let text = match piece {
            Some(_) => url::with_pieces(&json[span.clone()], same_string),
            None => value.clone(),
        };
        (span.clone(), Json::from(text).into_bytes())
    };
    edited.chunk_by(|one, next| one.span == next.span).map(patch).collect()
}

/// No two of `patches` may overlap.
pub(super) fn patched(bytes: &[u8], mut patches: Vec<Patch>) -> Bytes {
    patches.sort_by_key(|(span, _)| span.start);
    let (mut patched, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for (span, new) in patches {
        patched.extend_from_slice(&bytes[copied..span.start]);
        patched.extend_from_slice(&new);
        copied = span.end;
    }
    patched.extend_from_slice(&bytes[copied..]);
    patched.into()
}
