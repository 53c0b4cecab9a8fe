//! Finds how much of a text's end could still become a value, or part of one, when more follows.

use crate::{email, iban, numbers};

/// In bytes; enough for a card number that is spelled out.
const REACH: usize = 512;

/// What people say between the words of an address that they read out.
const CONNECTORS: [&str; 3] = ["at", "dot", "underscore"];

/// Where that end starts.
pub fn start(text: &str) -> usize {
    let from = text.ceil_char_boundary(text.len().saturating_sub(REACH));
    let end = &text[from..];
    let word = if end.ends_with("..") { end.len() } else { word_start(end) };
    let name = email::unspaced_name(&end[..word])
        .filter(|_| word == end.len() || end[word..].starts_with('@'));
    let starts =
        [name.unwrap_or(word), spoken_address(end, word)].into_iter().chain(number(end, word));
    from + starts.chain(account(end)).min().unwrap_or(word)
}

/// Where an address starts that is being read out, once it has a "dot" in it.
pub fn dictation(text: &str) -> Option<usize> {
    let from = text.ceil_char_boundary(text.len().saturating_sub(REACH));
    let start = from + spoken_address(&text[from..], word_start(&text[from..]));
    text[start..].contains(" dot ").then_some(start)
}

/// Where an IBAN starts that lacks its last symbols.
pub fn account(text: &str) -> Option<usize> {
    let from = text.ceil_char_boundary(text.len().saturating_sub(REACH / 4));
    let (end, mut found) = (&text[from..], None);
    numbers::each_run(end, |run, _| found = found.or_else(|| iban::unfinished(end, run)));
    found.map(|start| from + start)
}

/// Of the last word, with the marks that an address, an escape or a number's prefix may have in it.
fn word_start(text: &str) -> usize {
    let is_in_word = |it: char| email::is_letter(it) || "._%+-'@\\&#;:(".contains(it);
    text.trim_end_matches(is_in_word).len()
}

/// Where the figures start that lead up to the last `word`, with nothing between them that would end a number.
fn number(text: &str, word: usize) -> Option<usize> {
    let mut figures = None::<(usize, usize)>;
    numbers::each_run(text, |run, _| {
        let span = numbers::span(run);
        let start = figures
            .filter(|(_, end)| may_join(&text[*end..span.start]))
            .map_or(span.start, |it| it.0);
        figures = Some((start, span.end));
    });
    let (start, _) = figures.filter(|(_, end)| may_join(&text[*end..word.max(*end)]))?;
    Some(word_start(&text[..start]))
}

/// Whether a gap has only what may stand between the groups of a number, or the items of a list.
fn may_join(gap: &str) -> bool {
    let is_filler =
        |word: &str| numbers::read(word).is_some() || matches!(word, "" | "and" | "then" | "ext");
    gap.len() <= 64
        && gap.split(|it: char| !it.is_alphabetic()).all(is_filler)
        && gap
            .chars()
            .all(|it| it.is_alphabetic() || "\"'\\+".contains(it) || numbers::separates(it))
}

/// Where words start such as "ana dot b at", before the last `word`.
fn spoken_address(text: &str, word: usize) -> usize {
    let before = |at: usize| {
        let rest = text[..at].strip_suffix(' ').filter(|it| it.ends_with(char::is_alphanumeric))?;
        Some(word_start(rest))
    };
    let is_connector =
        |at: &usize| text[*at..].split(' ').next().is_some_and(|it| CONNECTORS.contains(&it));
    let may_connect = CONNECTORS.iter().any(|it| it.starts_with(&text[word..]));
    let mut start = before(word).filter(|it| may_connect && !is_connector(it)).unwrap_or(word);
    while let Some(name) = before(start).filter(is_connector).and_then(before) {
        start = name;
    }
    start
}
