//! Values that a reading of a picture or of speech may have got wrong. The rest still gives them away.

use std::ops::Range;

use crate::label::{Label, Labels};
use crate::numbers::{self, Group};

/// So many digits that are said in a row identify something.
const PHONE_DIGITS: usize = 9;
const CARD_DIGITS: usize = 12;

/// In bytes, what a misheard digit or two may become.
const MISHEARD: usize = 12;

/// What is printed as a card's number is, whatever its check digit.
pub fn seen_cards(text: &str, run: &[Group], label: &Labels<'_>) -> Vec<Range<usize>> {
    let is_card = |groups: &&[Group]| {
        let lengths = Vec::from_iter(groups.iter().take(5).map(|it| it.digits.len()));
        matches!(
            lengths[..],
            [4, 4, 4, 4] | [4, 6, 5] | [8, 4, 4] | [4, 8, 4] | [4, 4, 8] | [8, 8] | [16]
        ) && (2..=6).contains(&groups[0].digits[0])
            && label(groups[0].span.start).is_none()
    };
    let lines = run.chunk_by(|one, next| !numbers::gap(text, one, next).contains('\n'));
    lines
        .flat_map(|line| numbers::without_dates_and_amounts(text, line))
        .filter(is_card)
        .map(numbers::span)
        .collect()
}

/// What has an `@` between letters. An underline swallows the dots of an e-mail address.
pub fn seen_addresses(text: &str) -> Vec<Range<usize>> {
    let is_letter = |it: &u8| it.is_ascii_alphanumeric() || b"._-".contains(it);
    let around = |at: usize| {
        let before = text.as_bytes()[..at].iter().rev().take_while(|it| is_letter(it)).count();
        let after = text.as_bytes()[at + 1..].iter().take_while(|it| is_letter(it)).count();
        let is_wordy =
            text.as_bytes()[at + 1..][..after].iter().filter(|it| it.is_ascii_alphabetic()).count()
                > 6;
        (before > 2 && is_wordy && !text[at + 1..][..after].contains('.'))
            .then_some(at - before..at + 1 + after)
    };
    text.match_indices('@').filter_map(|(at, _)| around(at)).collect()
}

/// Long numbers in a transcript, in which some digits may have become words: those as long as a card's, and
/// then those as long as a phone's.
pub fn heard(text: &str, label: &Labels<'_>) -> [Vec<Range<usize>>; 2] {
    // Each with its digits in all, and the most in a row.
    let mut chains = Vec::<(Range<usize>, usize, usize)>::new();
    numbers::each_run(text, |run, _| {
        for stretch in
            numbers::without_dates_and_amounts(text, run).into_iter().filter(|it| !it.is_empty())
        {
            let (span, digits) = (numbers::span(stretch), numbers::length(stretch));
            match chains
                .last_mut()
                .filter(|it| span.start <= it.0.end + MISHEARD && label(span.start).is_none())
            {
                Some(last) => *last = (last.0.start..span.end, last.1 + digits, last.2.max(digits)),
                None => chains.push((span, digits, digits)),
            }
        }
    });
    let mut found = [Vec::new(), Vec::new()];
    for (span, digits, in_a_row) in chains {
        match label(span.start) {
            Some(Label::Card) if digits >= PHONE_DIGITS => found[0].push(span),
            None if digits >= CARD_DIGITS && in_a_row > 4 => found[0].push(span),
            None | Some(Label::Phone) if in_a_row >= PHONE_DIGITS => found[1].push(span),
            _ => {}
        }
    }
    found
}
