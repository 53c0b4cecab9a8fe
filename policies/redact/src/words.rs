//! Splits a text into words, and knows the commonest ones.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

/// English words that are no part of a name or an address, though they may stand next to one.
const COMMON: &str = "a about after again all also am an and any are as ask at back be because been before but by call \
    called came can come could dear did do does for from get give go got had has have he hello her here hi him his how i \
    if in is it its just last let like live lives make me meet mine my name need new next no not now of off ok on once \
    one or our out over please said say says see send sent she should so tell than thank thanks that the their them then \
    there these they this those to today tomorrow too up us very want was we were what when where which who why will \
    with would yes yesterday you your";

/// With the hyphens and apostrophes within them.
pub fn of(text: &str) -> Vec<Range<usize>> {
    let mut words = Vec::<Range<usize>>::new();
    let is_letter = |it: char| it.is_alphanumeric() || ('\u{300}'..='\u{36f}').contains(&it);
    for (at, letter) in text.char_indices().filter(|(_, it)| is_letter(*it)) {
        match words.last_mut() {
            Some(last) if matches!(&text[last.end..at], "" | "-" | "'" | "’") => {
                last.end = at + letter.len_utf8()
            }
            _ => words.push(at..at + letter.len_utf8()),
        }
    }
    for word in &mut words {
        word.end -= ["'s", "’s"]
            .iter()
            .find(|it| text[word.clone()].ends_with(**it))
            .map_or(0, |it| it.len());
    }
    words
}

/// The pieces of a `span` that lie outside the `taken` ones, which are in order. Each starts and ends with a word.
pub fn outside(text: &str, span: Range<usize>, taken: &[Range<usize>]) -> Vec<Range<usize>> {
    let (mut pieces, mut start) = (Vec::new(), span.start);
    let first = taken.partition_point(|it| it.start < span.start).saturating_sub(1);
    for other in
        taken[first..].iter().take_while(|it| it.start < span.end).chain([&(span.end..span.end)])
    {
        let piece = &text[start..other.start.max(start)];
        let trimmed = piece.trim_start_matches(|it: char| !it.is_alphanumeric());
        let (from, trimmed) = (
            start + piece.len() - trimmed.len(),
            trimmed.trim_end_matches(|it: char| it.is_ascii() && !it.is_alphanumeric()),
        );
        pieces.extend((!trimmed.is_empty()).then_some(from..from + trimmed.len()));
        start = other.end.clamp(start, span.end);
    }
    pieces
}

/// Whether a text is a value whose key ends in one of the `names`, apart from its marks, and is no mask.
pub fn is_under(text: &str, key: &str, names: &str) -> bool {
    let key =
        String::from_iter(key.chars().take(64).filter(char::is_ascii_alphabetic)).to_lowercase();
    names.split(' ').any(|it| key.ends_with(it))
        && text.contains(char::is_alphanumeric)
        && !text.starts_with('[')
}

pub fn is_capitalized(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
}

pub fn is_common(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| COMMON.split(' ').collect());
    let word = word.split(['\'', '’']).next().unwrap_or(word);
    word.len() < 10 && WORDS.contains(&*word.to_ascii_lowercase())
}

/// `list` has words in lower case, with a space between them.
pub fn is_among(word: &str, list: &str) -> bool {
    let word = word.to_lowercase();
    !word.is_empty()
        && list.match_indices(&word).any(|(at, _)| {
            (at == 0 || list[..at].ends_with(' '))
                && list[at + word.len()..].chars().next().is_none_or(|it| it == ' ')
        })
}

/// Where the last sentence starts. A full stop after an initial or an abbreviation ends none.
pub fn last_sentence(text: &str) -> usize {
    let is_end = |(at, _): &(usize, &str)| {
        let (before, after) = (&text[..*at], &text[at + 1..]);
        let word = before.rsplit(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
        match text.as_bytes()[*at] {
            b'\n' => before.ends_with('\n'),
            b'.' if word.len() == 1
                || (word.len() <= 4
                    && (is_capitalized(word) || word.ends_with(char::is_numeric))) =>
            {
                after.starts_with('\n')
            }
            _ => after.starts_with(char::is_whitespace),
        }
    };
    text.rmatch_indices(['.', '!', '?', '\n'])
        .find(is_end)
        .map_or(0, |(at, _)| text.len() - text[at + 1..].trim_start().len())
}
