//! E-mail addresses, typed or read out.

use std::ops::Range;

/// The most that each side of an address may hold, in bytes.
const MAX_SIDE: usize = 255;

/// How much is masked of a name in a script with no spaces, in characters. The sentence before it has no edge.
const UNSPACED_NAME: usize = 6;

/// No domain ends in one of these.
const EXTENSIONS: &str = "csv docx gif heic jpeg jpg json m4a mp3 pdf png svg txt wav webp xlsx";

pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    // A search for one character is several times as quick as one for a string.
    let spoken = text
        .match_indices('a')
        .filter(|(at, _)| text[..*at].ends_with(' ') && text[*at..].starts_with("at "));
    let spoken = spoken.map(|(at, _)| (at - 1, " at "));
    for (at, sign) in text.match_indices('@').chain(spoken) {
        let is_spoken = sign == " at ";
        let (before, after) = (&text[..at], &text[at + sign.len()..]);
        let before = &before[before.ceil_char_boundary(at.saturating_sub(MAX_SIDE))..];
        let Some(domain) = domain(&after[..after.floor_char_boundary(MAX_SIDE)], is_spoken) else {
            continue;
        };
        let name = name(before, is_spoken);
        let is_address = match is_spoken {
            true => is_read_out(before, name),
            false => !is_login(name, &after[domain.len()..]),
        };
        if !name.is_empty() && is_address {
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

/// As in `git@example.org:team/tools.git` and `deploy@example.org:/srv`. `after` follows the domain.
fn is_login(name: &str, after: &str) -> bool {
    let path = after
        .strip_prefix(':')
        .and_then(|it| it[..it.floor_char_boundary(MAX_SIDE)].split(char::is_whitespace).next());
    let is_path = |it: &str| {
        it.len() > 1 && (it.starts_with("~/") || it.starts_with('/') || it.ends_with(".git"))
    };
    name == "git" && after.starts_with([':', '/']) || path.is_some_and(is_path)
}

/// Scripts that are written with no spaces are left out, or a whole sentence would go.
pub fn is_letter(letter: char) -> bool {
    let is_mark = matches!(letter, '\u{300}'..='\u{36f}' | '\u{900}'..='\u{963}');
    is_mark
        || letter.is_alphanumeric()
            && matches!(letter, ..'\u{e00}' | '\u{10a0}'..'\u{1100}' | '\u{1e00}'..'\u{2000}')
}

/// Where a name may start with which `text` ends, in a script that has no spaces.
pub fn unspaced_name(text: &str) -> Option<usize> {
    let letters = text.char_indices().rev().take(UNSPACED_NAME);
    letters.take_while(|it| it.1.is_alphabetic() && !is_letter(it.1)).last().map(|it| it.0)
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
    if rest.len() == text.len() && !is_spoken {
        rest = &text[..unspaced_name(text).unwrap_or(text.len())];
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
