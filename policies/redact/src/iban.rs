//! International bank account numbers, by ISO 13616.

use std::ops::Range;

use crate::label::{Label, Labels};
use crate::numbers::{self, Group, Word};

/// The countries whose IBANs have each length.
const LENGTHS: [(usize, &str); 18] = [
    (15, "NO"),
    (16, "BE"),
    (18, "DK FI FK FO GL NL SD"),
    (19, "MK SI"),
    (20, "AT BA EE KZ LT LU MN XK"),
    (21, "CH HR LI LV"),
    (22, "BG BH CR DE GB GE IE ME RS VA"),
    (23, "AE GI IL IQ OM SO TL"),
    (24, "AD CZ ES MD PK RO SA SE SK TN VG"),
    (25, "LY PT ST"),
    (26, "IS TR"),
    (27, "BI DJ FR GR IT MC MR SM"),
    (28, "AL AZ BY CY DO GT HN HU LB NI PL SV"),
    (29, "BR EG PS QA UA"),
    (30, "JO KW MU YE"),
    (31, "MT SC"),
    (32, "LC"),
    (33, "RU"),
];

/// The IBAN whose check digits open `run`.
pub fn find(text: &str, run: &[Group], label: &Labels<'_>) -> Vec<Range<usize>> {
    let found = country(text, run[0].span.start).and_then(|(start, mut symbols)| {
        let length = length_in(&symbols)?;
        let end = read(text, run[0].span.start, length, &mut symbols);
        if symbols.len() != length {
            return None;
        }
        (symbols[3].is_ascii_digit() && (checks(&symbols) || label(start) == Some(Label::Iban)))
            .then_some(start..end)
    });
    Vec::from_iter(found)
}

/// Where it starts, if the text ends before such an IBAN does. "It is 25" is none, although IS is Iceland.
pub fn unfinished(text: &str, run: &[Group]) -> Option<usize> {
    let at = run[0].span.start;
    let (start, mut symbols) = country(text, at)?;
    let length = length_in(&symbols)?;
    let end = read(text, at, length, &mut symbols);
    let is_capital = text[start..].starts_with(char::is_uppercase);
    let is_code =
        if is_capital { !text[start..].contains(char::is_lowercase) } else { at - start == 2 };
    (is_code && symbols.len() < length && numbers::is_separator(&text[end..])).then_some(start)
}

fn length_in(country: &[u8]) -> Option<usize> {
    let is_listed = |it: &&(_, &str)| it.1.as_bytes().chunks(3).any(|code| code[..2] == *country);
    LENGTHS.iter().find(is_listed).map(|(length, _)| *length)
}

/// The two letters before `at`, which a transcript may keep apart, and where they start.
fn country(text: &str, at: usize) -> Option<(usize, Vec<u8>)> {
    let nearby = text[..at].char_indices().rev().take(6);
    let mut letters = nearby.filter(|(_, it)| !matches!(it, ' ' | '-' | '.' | ',' | '\u{a0}'));
    let [(_, second), (start, first)] = [letters.next()?, letters.next()?];
    let is_own_word = !text[..start].ends_with(|it: char| it.is_ascii_alphabetic());
    (first.is_ascii_alphabetic() && second.is_ascii_alphabetic() && is_own_word)
        .then(|| (start, [first, second].map(|it| it.to_ascii_uppercase() as u8).into()))
}

/// Adds letters and digits from `start` on until there are `length` or no more, and gives where they end.
fn read(text: &str, start: usize, length: usize, symbols: &mut Vec<u8>) -> usize {
    let (rest, mut end) = (&text[start..], 0);
    for span in numbers::words(rest) {
        if !numbers::is_separator(&rest[end..span.start]) {
            break;
        }
        let word = &rest[span.clone()];
        match numbers::read(word) {
            Some(Word::Typed) => {
                symbols.extend(word.chars().filter_map(numbers::digit).map(|it| b'0' + it))
            }
            Some(Word::Spelled(digit @ 0..10)) if word.len() > 1 => symbols.push(b'0' + digit),
            _ => symbols.extend(word.bytes().map(|it| it.to_ascii_uppercase())),
        }
        end = span.end;
        if symbols.len() >= length {
            break;
        }
    }
    start + end
}

fn checks(symbols: &[u8]) -> bool {
    let remainder =
        symbols[4..].iter().chain(&symbols[..4]).fold(0, |remainder, symbol| match symbol {
            b'0'..=b'9' => (remainder * 10 + u32::from(symbol - b'0')) % 97,
            _ => (remainder * 100 + u32::from(symbol - b'A') + 10) % 97,
        });
    remainder == 1
}
