//! Gives fields new text, and says what that does to their JSON.

use std::collections::{BTreeMap, HashSet};

use super::field::SenderField;
use super::url;
use crate::a2a::json::Json;
use crate::a2a::patch::Patch;

/// New text for fields, by their indexes.
pub type Edits = BTreeMap<usize, String>;

/// `fields` with their new text. Keys of one object that would become the same are numbered, since a
/// reader would keep only one of their values.
pub fn edited(fields: &[SenderField], edits: &Edits) -> Vec<SenderField> {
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
pub fn patches(json: &[u8], fields: &[SenderField]) -> Vec<Patch> {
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
