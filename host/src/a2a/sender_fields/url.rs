//! The pieces of a part's URL, each as its server would read it.

use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::field::{KEY, MAX_KEY_IN_PATH, SenderField};
use crate::a2a::error::excerpt;
use crate::a2a::patch::patched;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Gives `found` each piece but the scheme and the host: its path under the URL's, its text and its range.
pub fn each_piece<E>(
    url: &str,
    mut found: impl FnMut(&str, String, Range<usize>) -> Result<(), E>,
) -> Result<(), E> {
    let mut add = |path: &str, piece: &str, text: String| {
        let start = piece.as_ptr().addr() - url.as_ptr().addr();
        if piece.is_empty() { Ok(()) } else { found(path, text, start..start + piece.len()) }
    };
    let (rest, fragment) = cut(url, '#');
    let (rest, query) = cut(rest, '?');
    let (authority, path) = match rest.split_once("://") {
        Some((_, rest)) => cut(rest, '/'),
        None => (&rest[..0], rest.split_once(':').map_or(rest, |(_, path)| path)),
    };
    if let Some((user, _)) = authority.rsplit_once('@') {
        add(".user", user, decoded(user))?;
    }
    for (index, segment) in path.split('/').enumerate() {
        add(&format!(".path.{index}"), segment, decoded(segment))?;
    }
    for (key, value) in query.split('&').map(|pair| cut(pair, '=')) {
        let [name, text] = [key, value].map(|it| decoded(&it.replace('+', " ")));
        let path = format!(".query.{}", excerpt(&name, MAX_KEY_IN_PATH));
        add(&format!(".query{KEY}"), key, name)?;
        add(&path, value, text)?;
    }
    add(".fragment", fragment, decoded(fragment))
}

/// The URL in this JSON string, with the new text of these pieces.
pub fn with_pieces(quoted: &[u8], pieces: &[&SenderField]) -> String {
    let url: String = serde_json::from_slice(quoted).expect("its pieces were read from it");
    let patches = pieces.iter().filter_map(|field| {
        Some((field.piece.clone()?, utf8_percent_encode(&field.value, RESERVED).to_string().into()))
    });
    String::from_utf8_lossy(&patched(url.as_bytes(), patches.collect())).into()
}

fn cut(text: &str, at: char) -> (&str, &str) {
    text.split_once(at).unwrap_or((text, &text[text.len()..]))
}

fn decoded(piece: &str) -> String {
    percent_decode_str(piece).decode_utf8_lossy().into()
}
