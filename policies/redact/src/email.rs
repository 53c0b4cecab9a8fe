//! E-mail addresses, typed or read out.

use std::ops::Range;

/// The most that each side of an address may hold, in bytes.
const MAX_SIDE: usize = 255;

/// The at sign in a URL, in HTML and in JSON.
const ESCAPED_SIGNS: [&str; 5] = ["%40", "&#64;", "&#x40;", "&commat;", "\\u0040"];

/// No domain ends in one of these.
const EXTENSIONS: &str = "csv docx gif heic jpeg jpg json m4a mp3 pdf png svg txt wav webp xlsx";

pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    // A search for one character is several times as quick as one for a string.
    let spoken = text
        .match_indices('a')
        .filter(|(at, _)| text[..*at].ends_with(' ') && text[*at..].starts_with("at "));
    let escapes = ['%', '&', '\\'].into_iter().flat_map(|mark| text.match_indices(mark));
    let escaped = escapes.filter_map(|(at, _)| {
        Some((at, ESCAPED_SIGNS.into_iter().find(|sign| text[at..].starts_with(sign))?))
    });
    let spoken = spoken.map(|(at, _)| (at - 1, " at "));
    for (at, sign) in text.match_indices('@').chain(escaped).chain(spoken) {
        let is_spoken = sign == " at ";
        let (before, after) = (&text[..at], &text[at + sign.len()..]);
        let before = &before[before.ceil_char_boundary(at.saturating_sub(MAX_SIDE))..];
        let Some(domain) = domain(&after[..after.floor_char_boundary(MAX_SIDE)], is_spoken) else {
            continue;
        };
        let name = name(before, is_spoken);
        if !name.is_empty() && (!is_spoken || is_read_out(before, name)) {
            found.push(at - name.len()..at + sign.len() + domain.len());
        }
    }
    found
}

/// Where an address ends, if the first word of the next piece of `text` has run into it.
pub fn end_among_pieces(text: &str, address: Range<usize>, seams: &[usize]) -> usize {
    let last = seams[..seams.partition_point(|at| *at < address.end)].last();
    let is_end = |at: &&usize| {
        let (own, word) = (&text[address.start..**at], &text[**at..address.end]);
        (word.len() >= 4 || word.starts_with(char::is_uppercase))
            && !word.contains('.')
            && find(own).iter().any(|it| it.end == own.len())
    };
    *last.filter(|at| **at > address.start).filter(is_end).unwrap_or(&address.end)
}

/// "Look at example.com" has the same form.
fn is_read_out(before: &str, name: &str) -> bool {
    let words = before[..before.len() - name.len()].rsplit(' ').take(6);
    let is_announced = words.map(str::to_ascii_lowercase).any(|word| word.contains("mail"));
    name.contains(" dot ")
        || is_announced && !matches!(name, "me" | "us" | "him" | "her" | "them" | "is" | "address")
}

/// Scripts that are written with no spaces are left out, or a whole sentence would go.
fn is_letter(letter: char) -> bool {
    letter.is_alphanumeric() && letter < '\u{800}'
}

/// The name that `text` ends with.
fn name(text: &str, is_spoken: bool) -> &str {
    let is_in_name = |it| is_letter(it) || matches!(it, '.' | '_' | '%' | '+' | '-' | '\'');
    let mut rest = text.trim_end_matches(is_in_name);
    while let Some(earlier) =
        [" dot ", " underscore "].iter().find_map(|it| rest.strip_suffix(it)).filter(|_| is_spoken)
    {
        rest = earlier.trim_end_matches(is_in_name);
    }
    text[rest.len()..].trim_start_matches(['.', '\'', '-'])
}

/// The domain that `text` starts with.
fn domain(text: &str, is_spoken: bool) -> Option<&str> {
    let (mut rest, mut domain) = (text, None);
    for labels in 1.. {
        let label = &rest[..rest.find(|it| !is_letter(it) && it != '-').unwrap_or(rest.len())];
        rest = &rest[label.len()..];
        // As in `left-pad@1.3.0`, a last label of digits makes it a version.
        if labels > 1 && label.len() > 1 && label.starts_with(char::is_alphabetic) {
            domain = Some(&text[..text.len() - rest.len()]);
        }
        match rest.strip_prefix('.').or(rest.strip_prefix(" dot ").filter(|_| is_spoken)) {
            Some(next) if !label.is_empty() => rest = next,
            _ => break,
        }
    }
    // A file may be named after an address, and `icon@2x.png` is none.
    let domain = domain?;
    match domain.rsplit_once('.') {
        Some((rest, end)) if EXTENSIONS.split(' ').any(|it| it.eq_ignore_ascii_case(end)) => {
            Some(rest).filter(|rest| rest.contains('.'))
        }
        _ => Some(domain),
    }
}
