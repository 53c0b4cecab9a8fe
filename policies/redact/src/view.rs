//! A text as the finders read it: with its escapes undone, its full-width letters narrowed and its ids struck out.

use std::borrow::Cow;
use std::ops::Range;

use crate::words::is_among;

/// In bytes, the most markup that may stand within a number.
const TAGS: usize = 256;

/// The shortest UUID or digest, in characters.
const ID: usize = 32;

pub struct View<'a> {
    pub text: Cow<'a, str>,
    /// After each character that was written otherwise, the offsets in `text` and in the original.
    shifts: Vec<(usize, usize)>,
}

impl<'a> View<'a> {
    /// In a text that `is_seen` in a picture, a space may have crept in beside an `@`.
    pub fn of(original: &'a str, is_seen: bool) -> Self {
        let (mut text, mut shifts, mut copied) = (String::new(), Vec::new(), 0);
        let is_folded = original.trim_start_matches('\u{feff}').starts_with("BEGIN:V");
        let starts = original.bytes().enumerate();
        for (at, _) in starts.filter(|(_, it)| {
            matches!(it, b'\\' | b'%' | b'&' | b'<' | 0xe2 | 0xef)
                || (is_folded && matches!(it, b'\r' | b'\n'))
                || (is_seen && matches!(it, b' ' | b'@'))
        }) {
            if at >= copied
                && let Some((letter, length)) =
                    joint(&original[at..]).map(|length| (None, length)).or_else(|| {
                        let tags = tags_between_digits(original, at).map(|length| (' ', length));
                        tags.or_else(|| unescape(&original[at..]))
                            .map(|(letter, length)| (Some(letter), length))
                    })
            {
                text += &original[copied..at];
                text.extend(letter);
                copied = at + length;
                shifts.push((text.len(), copied));
            }
        }
        let mut text =
            if copied == 0 { original.into() } else { Cow::from(text + &original[copied..]) };
        for id in ids(&text) {
            text.to_mut().replace_range(id.clone(), &"x".repeat(id.len()));
        }
        Self { text, shifts }
    }

    pub fn to_original(&self, span: Range<usize>) -> Range<usize> {
        let [start, end] = [span.start, span.end].map(|at| {
            let before = &self.shifts[..self.shifts.partition_point(|it| it.0 <= at)];
            before.last().map_or(at, |(here, there)| there + at - here)
        });
        start..end
    }

    /// An offset within an escape goes to the end of its character.
    pub fn offset_of(&self, at: usize) -> usize {
        let (before, after) = self.shifts.split_at(self.shifts.partition_point(|it| it.1 <= at));
        let offset = before.last().map_or(at, |(here, there)| here + at - there);
        self.text.ceil_char_boundary(after.first().map_or(offset, |next| offset.min(next.0)))
    }
}

/// The length of a break that shows as nothing, or of the fold in a calendar's or a contact card's line.
fn joint(text: &str) -> Option<usize> {
    let joints = ["<wbr>", "<wbr/>", "<wbr />", "\r\n ", "\r\n\t", "\n ", "\n\t"];
    joints.iter().find(|it| text.starts_with(**it)).map(|it| it.len())
}

/// The length of the tags and spaces at `at` that style the groups of a number apart, as in `4111</b> <b>1111`.
fn tags_between_digits(text: &str, at: usize) -> Option<usize> {
    let is_digit = |it: char| it.is_ascii_digit();
    if !text[at..].starts_with('<') || !text[..at].trim_end_matches(' ').ends_with(is_digit) {
        return None;
    }
    let near = &text[at..text.floor_char_boundary(at + TAGS)];
    let mut rest = near;
    while let Some((tag, after)) = rest.strip_prefix('<').and_then(|it| it.split_once('>')) {
        let name = tag.trim_start_matches('/').split(' ').next()?;
        rest = is_among(name, "b code em font i mark span strong u").then(|| after.trim_start())?;
    }
    rest.starts_with(is_digit).then_some(near.len() - rest.len())
}

/// The character that `text` starts with, if that is written in a roundabout way, and in how many bytes.
fn unescape(text: &str) -> Option<(char, usize)> {
    let first = text.chars().next()?;
    let (letter, length) = match first {
        '\\' => of_json(text)?,
        ' ' | '@' => ('@', [" @ ", " @", "@ "].iter().find(|it| text.starts_with(**it))?.len()),
        '%' => of_url(text)?,
        '&' => of_html(text)?,
        _ => (first, first.len_utf8()),
    };
    let plain = match letter {
        '’' => '\'',
        // The full-width comma parts clauses, and never the groups of a number.
        '！'..='～' if letter != '，' => char::from((u32::from(letter) - 0xfee0) as u8),
        _ => letter,
    };
    (plain != first || length > first.len_utf8()).then_some((plain, length))
}

/// JSON within JSON has more backslashes.
fn of_json(text: &str) -> Option<(char, usize)> {
    let slashes = text.bytes().take(8).take_while(|it| *it == b'\\').count();
    let letter = match text.as_bytes().get(slashes)? {
        b'n' | b'r' => '\n',
        b't' => '\t',
        b'u' => return Some((of_number(text.get(slashes + 1..slashes + 5)?, 16)?, slashes + 5)),
        _ => return None,
    };
    Some((letter, slashes + 1))
}

/// Only what a URL must escape, since a percentage may stand right before a number.
fn of_url(text: &str) -> Option<(char, usize)> {
    let byte = |index: usize| {
        let digits = text.get(3 * index..3 * index + 3)?.strip_prefix('%')?;
        of_number(digits, 16).map(|it| it as u8)
    };
    let has_letter = |after: &str| {
        let mut word = after.bytes().take(64).take_while(|it| it.is_ascii_graphic());
        word.any(|it| it.is_ascii_alphabetic())
    };
    match byte(0)? {
        b'@' if has_letter(&text[3..]) => Some(('@', 3)),
        mark @ (b'\n' | b' ' | b'(' | b')' | b'*'..=b'/' | b':'..=b'?') => Some((mark.into(), 3)),
        first @ 0xc2.. => {
            let bytes = (0..first.leading_ones() as usize).map(byte).collect::<Option<Vec<_>>>()?;
            Some((str::from_utf8(&bytes).ok()?.chars().next()?, 3 * bytes.len()))
        }
        _ => None,
    }
}

fn of_html(text: &str) -> Option<(char, usize)> {
    let end = text.bytes().take(10).position(|it| it == b';')?;
    let letter = match &text[1..end] {
        "commat" => '@',
        "nbsp" => ' ',
        name => match name.strip_prefix("#x") {
            Some(digits) => of_number(digits, 16)?,
            None => of_number(name.strip_prefix('#')?, 10)?,
        },
    };
    Some((letter, end + 1))
}

fn of_number(digits: &str, radix: u32) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?)
}

/// Where UUIDs and digests lie. Some of their digits pass for a card or an account by chance.
fn ids(text: &str) -> Vec<Range<usize>> {
    let is_in_id = |byte: &&u8| byte.is_ascii_hexdigit() || **byte == b'-';
    let (bytes, mut ids, mut at) = (text.as_bytes(), Vec::new(), ID - 1);
    // No id fits between two places that are looked at.
    while at < bytes.len() {
        let end = at + bytes[at..].iter().take_while(is_in_id).count();
        let start = end - bytes[..end].iter().rev().take_while(is_in_id).count();
        if end - start >= ID {
            ids.extend(ids_in(&text[start..end]).map(|it| start + it.start..start + it.end));
        }
        at = end + ID;
    }
    ids
}

/// `word` has only hex digits and hyphens.
fn ids_in(word: &str) -> impl Iterator<Item = Range<usize>> {
    let (mut start, bytes) = (0, word.as_bytes());
    word.split('-').filter_map(move |block| {
        let end = start + block.len();
        start = end + 1;
        // The word before a UUID may end in a letter such as `e`, and the one after it may start with one.
        let uuid = end.checked_sub(8).filter(|_| block.len() >= 8).map(|it| it..it + 36);
        let has_form = |it: &[u8]| it.split(|it| *it == b'-').map(<[u8]>::len).eq([8, 4, 4, 4, 12]);
        let is_digest =
            block.len() >= ID && block.bytes().filter(u8::is_ascii_alphabetic).count() > 3;
        let uuid = uuid.filter(|it| bytes.get(it.clone()).is_some_and(has_form));
        uuid.or(is_digest.then(|| end - block.len()..end))
    })
}
