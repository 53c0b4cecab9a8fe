//! Masks the strings and numbers in JSON. All else stays byte for byte, a repeated key too.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use serde::de::IgnoredAny;

use crate::mask::{Edit, Masker};
use crate::values::{self, Value};

/// So that a long list of figures is not held all at once.
const BATCH: usize = 4096;

struct Token<'a> {
    span: Range<usize>,
    text: Cow<'a, str>,
    /// The nearest one before it, as it is written.
    key: &'a str,
    is_key: bool,
    holder: usize,
}

pub enum Form {
    Whole,
    /// It lacks only its end.
    Begun,
}

/// None unless the text is an object or a list, as a tool's arguments are.
pub fn form_of(text: &str) -> Option<Form> {
    let read = text
        .trim_start()
        .starts_with(['{', '['])
        .then(|| serde_json::from_str::<IgnoredAny>(text))?;
    read.map_or_else(|error| error.is_eof().then_some(Form::Begun), |_| Some(Form::Whole))
}

/// Whether a span is a member's number in JSON that is only part of a text, so that its mask needs quotes.
pub fn is_bare_value(text: &str, span: &Range<usize>) -> bool {
    let key = text[..span.start].trim_end_matches(' ').strip_suffix("\":");
    key.is_some_and(|key| !key.ends_with('\\'))
        && text[span.clone()].bytes().all(|it| it.is_ascii_digit())
        && text[span.end..].trim_start().starts_with([',', '}'])
}

/// Whether each of the `spans`, which are in order, lies within one string or number.
pub fn are_within_tokens(json: &str, spans: impl Iterator<Item = Range<usize>>) -> bool {
    let mut tokens = tokens(json).map(|it| it.span).peekable();
    spans.filter(|it| !it.is_empty()).all(|span| {
        while tokens.next_if(|it| it.end <= span.start).is_some() {}
        tokens.peek().is_some_and(|token| {
            let quote = usize::from(json[token.start..].starts_with('"'));
            token.start + quote <= span.start && span.end + quote <= token.end
        })
    })
}

/// Each token that changes, with the JSON for its place. `json` is well formed.
pub fn edits(json: &str, masker: &mut Masker<'_>) -> Vec<Edit> {
    let mut edits = Vec::new();
    let (mut tokens, mut keys) = (tokens(json).peekable(), HashSet::new());
    while tokens.peek().is_some() {
        let mut batch = Vec::from_iter(tokens.by_ref().take(BATCH));
        // A short list is not cut in two.
        let holder = batch[batch.len() - 1].holder;
        batch.extend(std::iter::from_fn(|| tokens.next_if(|it| it.holder == holder)).take(BATCH));
        let values = batch.iter().map(|Token { text, key, is_key, holder, .. }| Value {
            text,
            key,
            is_key: *is_key,
            holder: *holder,
        });
        for (index, mut text) in values::mask(&Vec::from_iter(values), masker) {
            let Token { span, is_key, .. } = &batch[index];
            // A reader would keep only one value of two keys that have become the same.
            if *is_key && !keys.insert(text.clone()) {
                text = format!("{text} {}", keys.len() + 1);
                keys.insert(text.clone());
            }
            edits.push((span.clone(), serde_json::Value::from(text).to_string()));
        }
    }
    edits
}

fn tokens(json: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut end, mut key, mut holder) = (0, "", 0);
    std::iter::from_fn(move || {
        let start = end + json[end..].find(|it: char| matches!(it, '"' | '-' | '0'..='9'))?;
        holder += usize::from(json[end..start].contains(['[', ']', '{', '}']));
        end = start + token_length(&json[start..]);
        let written = json[start..end].trim_matches('"');
        let text = match json[start..end].contains('\\') {
            // Half a surrogate pair has no reading.
            true => serde_json::from_str(&json[start..end]).unwrap_or(Cow::Borrowed(written)),
            false => Cow::Borrowed(written),
        };
        let is_key = json[end..].trim_start().starts_with(':');
        key = if is_key { written } else { key };
        Some(Token { span: start..end, text, key: if is_key { "" } else { key }, is_key, holder })
    })
}

/// Of the string or the number that `json` starts with.
fn token_length(json: &str) -> usize {
    let Some(string) = json.strip_prefix('"') else {
        return json
            .find(|it| !matches!(it, '0'..='9' | '+' | '-' | '.' | 'e' | 'E'))
            .unwrap_or(json.len());
    };
    let mut is_escaped = false;
    let length = string.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    length.map_or(json.len(), |length| length + 2)
}
