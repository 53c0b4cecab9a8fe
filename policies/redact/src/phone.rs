//! Phone numbers. They have no check digit, so they go by their form and by the words beside them.

use std::ops::Range;

use crate::label::{Label, Labels};
use crate::numbers::{self, Group};

/// With its country code, by E.164.
const MAX_DIGITS: usize = 15;

pub fn find(text: &str, run: &[Group], label: &Labels<'_>) -> Vec<Range<usize>> {
    if numbers::length(run) < 7 {
        return Vec::new();
    }
    let mut found = Vec::new();
    let gap = |one: &Group, next: &Group| numbers::gap(text, one, next);
    for cell in run.chunk_by(|one, next| !gap(one, next).contains(['|', '\t'])) {
        // After its name, a number may have a speaker's pauses in it.
        for stretch in numbers::without_dates_and_amounts(text, cell) {
            if (7..=12).contains(&numbers::length(stretch))
                && label(stretch[0].span.start) == Some(Label::Phone)
            {
                found.push(with_affixes(text, stretch));
            }
        }
        // Commas and full stops part typed numbers, and only mark a speaker's pauses.
        let is_one = |one: &Group, next: &Group| {
            one.is_dictated() && next.is_dictated()
                || gap(one, next) == "."
                || !gap(one, next).contains([',', '.', '\n'])
        };
        for field in cell.chunk_by(is_one).filter(|it| numbers::length(it) >= 7) {
            for number in numbers::without_dates_and_amounts(text, field) {
                found.extend(in_number(text, number, label(number[0].span.start)));
                // Wide gaps are either within a number, or between the columns of a table.
                let columns = number.chunk_by(|one, next| !is_wide(text, one, next));
                for column in
                    columns.filter(|it| it.len() < number.len() && numbers::length(it) >= 7)
                {
                    found.extend(in_number(text, column, label(column[0].span.start)));
                }
            }
        }
    }
    found
}

fn is_wide(text: &str, one: &Group, next: &Group) -> bool {
    numbers::gap(text, one, next).starts_with("  ")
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
            return vec![with_affixes(text, number)];
        }
    }
    let span = numbers::span(number);
    let is_named = label == Some(Label::Phone)
        || number.len() > 1 && Label::names_a_phone_after(text, span.end);
    let is_value = is_named && before.ends_with('=');
    if label.is_some_and(Label::is_impersonal)
        || numbers::is_part_of_a_code(text, &span) && !is_value
    {
        return Vec::new();
    }
    let digits = numbers::digits(number);
    let is_whole = match (&digits[..], digits.len()) {
        // A ZIP+4 code
        (_, 9) if number.len() == 2 && number[0].digits.len() == 5 && label.is_none() => false,
        (_, 7..=MAX_DIGITS) if is_named => true,
        // A mobile number in Chinese text
        ([1, 3..10, ..], 11) if before.ends_with(|it| matches!(it, '一'..='鿿')) => true,
        ([0, 0, 1..10, ..], 11..=17) | ([0, 1..10, ..], 9..=12) if number.len() > 1 => true,
        ([0, 1..10, ..], 10 | 11) => true,
        ([2..10, ..], 10) | ([1, 2..10, ..], 11) => number.iter().all(Group::is_dictated),
        _ => false,
    };
    if is_whole {
        return vec![with_affixes(text, number)];
    }
    let north_american = (0..number.len().saturating_sub(2)).filter_map(|at| {
        let start = at - usize::from(at > 0 && number[at - 1].digits == [1]);
        let is_cut = |at: usize| {
            at > 0 && at < number.len() && numbers::are_tied(text, &number[at - 1], &number[at])
        };
        let has_form = number[at..at + 3].iter().map(|group| group.digits.len()).eq([3, 3, 4]);
        let is_row = || {
            is_wide(text, &number[at], &number[at + 1])
                && is_wide(text, &number[at + 1], &number[at + 2])
        };
        (has_form && number[at].digits[0] >= 2 && !is_cut(start) && !is_cut(at + 3) && !is_row())
            .then(|| with_affixes(text, &number[start..at + 3]))
    });
    north_american.collect()
}

fn is_said_plus(before: &str, number: &[Group]) -> bool {
    before.ends_with("plus ") && number.len() > 2
}

/// Its span, with the plus sign before it, a bracket that it closes, and its extension.
fn with_affixes(text: &str, number: &[Group]) -> Range<usize> {
    let Range { start, end } = numbers::span(number);
    let before = text[..start].strip_suffix('+').unwrap_or(&text[..start]);
    let is_closed =
        text[start..end].find([')', '(']).is_some_and(|at| text[start + at..].starts_with(')'));
    let extension = ["x", " x", " ext. ", " ext "].into_iter().find_map(|word| {
        let digits =
            text[end..].strip_prefix(word)?.bytes().take(7).take_while(u8::is_ascii_digit).count();
        (1..=6).contains(&digits).then_some(word.len() + digits)
    });
    before.strip_suffix('(').filter(|_| is_closed).unwrap_or(before).len()
        ..end + extension.unwrap_or(0)
}
