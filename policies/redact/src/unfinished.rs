//! Finds what may be the start of a value, at the end of a text that has been cut off.

use std::net::Ipv4Addr;

use crate::label::Label;
use crate::numbers;

/// A card's first six digits name only its issuer.
const LEAST_DIGITS: usize = 7;

/// So many may be a card's, whatever the words before them say.
const CARD_DIGITS: usize = 12;

/// In bytes; enough for a card number that is spelled out.
const REACH: usize = 512;

/// Where a number starts with which `text` ends, if it is long enough to give much away.
pub fn number(text: &str) -> Option<usize> {
    let from = text.ceil_char_boundary(text.len().saturating_sub(REACH));
    let (end, mut found) = (&text[from..], None);
    numbers::each_run(end, |run, _| {
        let Some(last) = numbers::without_dates_and_amounts(end, run).pop() else { return };
        let span = numbers::span(last);
        // A word that is spelled out may have been cut in two as well.
        let rest = &end[span.end..];
        let rest =
            if last[0].is_spelled { rest.trim_end_matches(char::is_alphabetic) } else { rest };
        let is_other = Label::before(end, span.start).is_some_and(Label::is_impersonal);
        let least = if is_other { CARD_DIGITS } else { LEAST_DIGITS };
        let word = end[..span.end].rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_technical = word.contains("://") || word.parse::<Ipv4Addr>().is_ok();
        if numbers::is_separator(rest) && numbers::length(last) >= least && !is_technical {
            found = Some(from + span.start);
        }
    });
    found
}

/// The same for three or four blocks as a card prints them, of which the last may be cut short.
pub fn card(text: &str) -> Option<usize> {
    let start = number(text)?;
    let blocks = Vec::from_iter(text[start..].trim_end_matches(' ').split([' ', '-']));
    let is_printed = matches!(blocks.len(), 3 | 4)
        && blocks[..3].iter().all(|it| it.len() == 4)
        && blocks.iter().all(|it| it.len() <= 4 && it.bytes().all(|it| it.is_ascii_digit()));
    let is_other = Label::before(text, start).is_some_and(Label::is_impersonal);
    (is_printed && !is_other && text[start..].starts_with(['3', '4', '5', '6'])).then_some(start)
}

/// Where the word starts that is still being written, if there is one.
pub fn word(text: &str) -> Option<usize> {
    let from = text.ceil_char_boundary(text.len().saturating_sub(REACH));
    let start = from + text[from..].trim_end_matches(|it: char| !it.is_whitespace()).len();
    (start < text.len()).then_some(start)
}

/// Whether it is written as a word of prose, and not as a key or a code.
pub fn is_plain(word: &str) -> bool {
    let is_of_code = |it: char| it.is_ascii_uppercase() || matches!(it, '-' | '_');
    !word.contains(char::is_numeric)
        && !word.chars().skip_while(|it| !it.is_alphabetic()).skip(1).any(is_of_code)
        && word.bytes().filter(u8::is_ascii_alphabetic).count() <= 16
}
