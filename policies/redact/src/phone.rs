//! Phone numbers. They have no check digit, so they go by their form and by the words before them.

use std::ops::Range;

use crate::label::{Label, Labels};
use crate::numbers::{self, Group};

/// With its country code, by E.164.
const MAX_DIGITS: usize = 15;

pub fn find(text: &str, run: &[Group], label: &Labels<'_>) -> Vec<Range<usize>> {
    if numbers::length(run) < 7 {
        return Vec::new();
    }
    // Commas and full stops part typed numbers, and only mark a speaker's pauses.
    let is_one = |one: &Group, next: &Group| {
        let gap = numbers::gap(text, one, next);
        one.is_dictated() && next.is_dictated() || gap == "." || !gap.contains([',', '.', '\n'])
    };
    let mut found = Vec::new();
    for stretch in numbers::without_dates_and_amounts(text, run) {
        let is_said = label(stretch[0].span.start) == Some(Label::Phone);
        if is_said && (7..=12).contains(&numbers::length(stretch)) {
            found.push(with_prefix(text, stretch));
        }
        for number in stretch.chunk_by(is_one) {
            found.extend(in_number(text, number, label(number[0].span.start)));
        }
    }
    found
}

fn in_number(text: &str, number: &[Group], label: Option<Label>) -> Vec<Range<usize>> {
    let before = &text[..number[0].span.start];
    if before.trim_end_matches(' ').ends_with('+') || is_said_plus(before, number) {
        let mut length = 0;
        let fitting = number.iter().take_while(|group| {
            length += group.digits.len();
            length <= MAX_DIGITS
        });
        let number = &number[..fitting.count()];
        let is_sum = before.trim_end_matches([' ', '+']).ends_with(|it: char| it.is_ascii_digit());
        if numbers::length(number) >= if is_sum { 11 } else { 8 } && number[0].digits[0] != 0 {
            return vec![with_prefix(text, number)];
        }
    }
    if label == Some(Label::Other) || is_part_of_a_code(text, numbers::span(number)) {
        return Vec::new();
    }
    let digits = numbers::digits(number);
    let is_whole = match (&digits[..], digits.len()) {
        // A ZIP+4 code
        (_, 9) if number.len() == 2 && number[0].digits.len() == 5 && label.is_none() => false,
        (_, 7..=MAX_DIGITS) if label == Some(Label::Phone) => true,
        ([0, 0, 1..10, ..], 11..=17) | ([0, 1..10, ..], 9..=12) if number.len() > 1 => true,
        ([0, 1..10, ..], 10 | 11) => true,
        ([2..10, ..], 10) | ([1, 2..10, ..], 11) => number.iter().all(Group::is_dictated),
        _ => false,
    };
    if is_whole {
        return vec![with_prefix(text, number)];
    }
    let north_american = (0..number.len().saturating_sub(2)).filter_map(|at| {
        let start = at - usize::from(at > 0 && number[at - 1].digits == [1]);
        let is_cut = |at: usize| {
            at > 0 && at < number.len() && numbers::are_tied(text, &number[at - 1], &number[at])
        };
        let has_form = number[at..at + 3].iter().map(|group| group.digits.len()).eq([3, 3, 4]);
        (has_form && number[at].digits[0] >= 2 && !is_cut(start) && !is_cut(at + 3))
            .then(|| with_prefix(text, &number[start..at + 3]))
    });
    north_american.collect()
}

fn is_said_plus(before: &str, number: &[Group]) -> bool {
    before.ends_with("plus ") && number.len() > 2
}

/// As in `ORD-415-555-0132`, `#0123456789` and `$0123456789`.
fn is_part_of_a_code(text: &str, span: Range<usize>) -> bool {
    let before = &text[..span.start];
    before.ends_with(['#', '$', '€', '£', '¥', '=', '/'])
        || before.trim_end_matches(['-', '_']).ends_with(|it: char| it.is_ascii_alphabetic())
        || text[span.end..].starts_with(|it: char| it.is_ascii_alphabetic() && it != 'x')
}

/// Its span, with the plus sign before it, and a bracket that it closes.
fn with_prefix(text: &str, number: &[Group]) -> Range<usize> {
    let Range { start, end } = numbers::span(number);
    let before = text[..start].strip_suffix('+').unwrap_or(&text[..start]);
    let is_closed =
        text[start..end].find([')', '(']).is_some_and(|at| text[start + at..].starts_with(')'));
    before.strip_suffix('(').filter(|_| is_closed).unwrap_or(before).len()..end
}
