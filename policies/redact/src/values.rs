//! Masks the strings, numbers and keys of JSON or of a message's fields.

use crate::lists::MAX_GROUP;
use crate::mask::Masker;

pub struct Value<'a> {
    pub text: &'a str,
    /// What it stands under. It is empty for a key.
    pub key: &'a str,
    pub is_key: bool,
    /// Values with the same one are in the same list or object.
    pub holder: usize,
}

/// Each value that changes, by its index, in order. A number may lie in one value, or be spread over
/// neighbours, as in `["4111", "1111", "1111", "1111"]`.
pub fn mask(values: &[Value<'_>], masker: &mut Masker<'_>) -> Vec<(usize, String)> {
    let (mut masked, mut groups) = (Vec::new(), Vec::<usize>::new());
    for (index, value) in values.iter().enumerate() {
        let alone = masker.mask(value.text, value.key);
        let is_group = alone.is_none() && is_group(value.text);
        masked.extend(alone.map(|text| (index, text)));
        if value.is_key {
            continue;
        }
        if !is_group || groups.last().is_some_and(|last| values[*last].holder != value.holder) {
            masked.extend(mask_groups(values, &std::mem::take(&mut groups), masker));
        }
        groups.extend(is_group.then_some(index));
    }
    masked.extend(mask_groups(values, &groups, masker));
    masked.sort_by_key(|(index, _)| *index);
    masked
}

fn mask_groups(
    values: &[Value<'_>],
    groups: &[usize],
    masker: &mut Masker<'_>,
) -> Vec<(usize, String)> {
    let [first, _, ..] = groups else { return Vec::new() };
    let texts = Vec::from_iter(groups.iter().map(|index| values[*index].text));
    let masks = masker.mask_groups(&texts, values[*first].key);
    masks.into_iter().map(|(at, mask)| (groups[at], mask)).collect()
}

/// Digits, or an IBAN's capitals, in one block or two.
fn is_group(text: &str) -> bool {
    let symbols = text.strip_prefix('+').unwrap_or(text);
    (1..=MAX_GROUP).contains(&symbols.len())
        && symbols.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z' | b' '))
}
