//! Whether a second reading of a masked file still gives away what was masked.

use std::collections::HashMap;

use super::error::Error;
use crate::a2a::media::Mask;

/// This many letters or digits of a value in a row count as the value.
const PIECE: usize = 8;

/// A shorter value turns up in any misreading by chance.
const SHORTEST: usize = 3;

const DIGITS: [&str; 10] =
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];

/// Fails if `again` has a piece of a value more often than the words of `text` that are to stay.
pub fn check(text: &str, masks: &[Mask], again: &str) -> Result<(), Error> {
    let values = Vec::from_iter(
        masks.iter().filter(|it| it.2.as_deref() != Some("")).map(|it| symbols(&text[it.0..it.1])),
    );
    let mut surplus = HashMap::<&[char], isize>::new();
    for value in values.iter().filter(|it| it.len() >= SHORTEST) {
        surplus.extend(value.windows(value.len().min(PIECE)).map(|piece| (piece, 0)));
    }
    let starts = [0].into_iter().chain(masks.iter().map(|it| it.1));
    let ends = masks.iter().map(|it| it.0).chain([text.len()]);
    let kept =
        String::from_iter(starts.zip(ends).flat_map(|(start, end)| [&text[start..end], " "]));
    for (symbols, step) in [(symbols(again), 1), (symbols(&kept), -1)] {
        for piece in (SHORTEST..=PIECE).flat_map(|length| symbols.windows(length)) {
            surplus.get_mut(piece).into_iter().for_each(|count| *count += step);
        }
    }
    match surplus.values().any(|count| *count > 0) {
        true => Err(Error::Unreadable("a masked value can still be read".into())),
        false => Ok(()),
    }
}

/// Its letters and digits. A number may be spelled out in one reading and not in the other.
pub fn symbols(text: &str) -> Vec<char> {
    let mut symbols = Vec::new();
    for word in text.to_lowercase().split(|it: char| !it.is_alphanumeric()) {
        match DIGITS.iter().position(|it| *it == word) {
            Some(digit) => symbols.push(char::from(b'0' + digit as u8)),
            None => symbols.extend(word.chars()),
        }
    }
    symbols
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_legible_in_part_and_in_other_spellings_but_not_where_it_was_to_stay() {
        let text = "Ida pays 4539 1488 0343 6467 from Florida.";
        let masks = [Mask(0, 3, None), Mask(9, 28, None)];
        let is_legible = |again| check(text, &masks, again).is_err();
        assert!(!is_legible("pays from Florida.") && !is_legible("pays 6467 from Florida"));
        assert!(is_legible("IDA pays from Florida.") && is_legible("pays 0343-6467"));
        assert!(is_legible("pays four five three nine, one four eight eight"));
    }
}
