//! Card numbers: those that a network could have issued, and those that are said to be one.

use std::ops::{Range, RangeInclusive};

use crate::label::{Label, Labels};
use crate::numbers::{self, Group};

const LENGTHS: RangeInclusive<usize> = 13..=19;

/// A number with its expiry date and security code.
const MAX_DETAILS: usize = 27;

pub fn find(text: &str, run: &[Group], seams: &[usize], label: &Labels<'_>) -> Vec<Range<usize>> {
    if numbers::length(run) < 12 {
        return Vec::new();
    }
    // As cards print it, a number is known wherever it stands, even if the next piece of text runs into it.
    let cut = (!seams.is_empty()).then(|| numbers::cut_at(text, run, seams));
    let cut = cut.as_deref().unwrap_or(run);
    let mut found = valid(cut, candidates(cut, 4).filter(|at| is_printed(text, cut, at.clone())));
    let printed = found.len();
    for stretch in numbers::without_dates_and_amounts(text, run) {
        let span = numbers::span(stretch);
        let earlier = &found[..found[..printed].partition_point(|it| it.start < span.end)];
        if earlier.last().is_none_or(|it| it.end <= span.start) {
            found.extend(in_any_groups(text, stretch, label));
        }
    }
    found
}

/// Whether the groups `at` have the form of a card's, and are not just some of a list of figures.
fn is_printed(text: &str, run: &[Group], at: Range<usize>) -> bool {
    let gap = |next: usize| numbers::gap(text, &run[next - 1], &run[next]);
    let blocks =
        Vec::from_iter(run[at.clone()].chunk_by(|one, next| one.span.end == next.span.start));
    let [first, .., _] = &blocks[..] else { return at.start == 0 || gap(at.start) != "." };
    let is_edge = |edge: usize, outside: Option<&Group>| {
        outside
            .is_none_or(|group| group.digits.len() != 4 || gap(edge) != gap(at.start + first.len()))
    };
    let edges = [is_edge(at.start, run[..at.start].last()), is_edge(at.end, run.get(at.end))];
    blocks[..blocks.len() - 1].iter().all(|block| matches!(numbers::length(block), 4 | 6 | 8))
        && (edges == [true; 2]
            || edges.contains(&true) && numbers::length(&run[..run.len().min(33)]) <= 32)
}

fn in_any_groups(text: &str, run: &[Group], label: &Labels<'_>) -> Vec<Range<usize>> {
    let (length, is_dictated) = (numbers::length(run), run.iter().all(Group::is_dictated));
    if length < 12 {
        return Vec::new();
    }
    // A transcript often has a digit wrong, and the rest still gives the number away.
    let is_said = match label(run[0].span.start) {
        Some(Label::Card) => true,
        None => is_dictated && length >= 14 && run.iter().any(|group| group.is_spelled),
        Some(_) => false,
    };
    if is_said {
        return vec![numbers::span(run)];
    }
    if !is_dictated && length > MAX_DETAILS {
        return Vec::new();
    }
    let is_edge = |at: usize| {
        at == 0
            || at == run.len()
            || is_dictated
            || !numbers::are_tied(text, &run[at - 1], &run[at])
    };
    let candidates = candidates(run, 1).filter(|at| {
        (at.start == 0 || at.end == run.len()) && is_edge(at.start) && is_edge(at.end)
    });
    valid(run, candidates)
}

/// Each range of groups that has as many digits as a card, and starts with a block of at least `first` digits.
fn candidates(run: &[Group], first: usize) -> impl Iterator<Item = Range<usize>> {
    let may_start = move |start: &usize| {
        let Group { span, digits, .. } = &run[*start];
        digits[0] >= 2
            && (digits.len() >= first
                || run.get(start + 1).is_some_and(|next| next.span.start == span.end))
    };
    (0..run.len()).filter(may_start).flat_map(move |start| {
        let lengths = run[start..].iter().scan(0, |length, group| {
            *length += group.digits.len();
            Some(*length).filter(|length| length <= LENGTHS.end())
        });
        let ends = (start + 1..).zip(lengths).filter(|(_, length)| LENGTHS.contains(length));
        ends.map(move |(end, _)| start..end)
    })
}

fn valid(run: &[Group], candidates: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let is_valid = |groups: &&[Group]| {
        let digits = numbers::digits(groups);
        is_issued(&digits) && passes_luhn(&digits)
    };
    candidates.map(|at| &run[at]).filter(is_valid).map(numbers::span).collect()
}

/// Whether a network issues numbers with this start and this length.
fn is_issued(digits: &[u8]) -> bool {
    let prefix = digits[..4].iter().fold(0, |value, digit| value * 10 + u16::from(*digit));
    match prefix {
        // Visa
        4000..5000 => matches!(digits.len(), 13 | 16 | 19),
        // Mastercard, Mir, RuPay and Troy
        2200..=2720 | 5100..5600 | 8100..8300 | 9792 => digits.len() == 16,
        // American Express
        3400..3500 | 3700..3800 => digits.len() == 15,
        // Diners Club
        3000..3100 | 3600..3700 | 3800..4000 => matches!(digits.len(), 14 | 16),
        // JCB, Maestro, Discover and UnionPay
        3528..3590 | 5000..5100 | 5600..7000 => digits.len() >= 16,
        _ => false,
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    let weigh = |(place, digit): (usize, &u8)| match u32::from(*digit) {
        digit if place % 2 == 1 => digit * 2 / 10 + digit * 2 % 10,
        digit => digit,
    };
    digits.iter().rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}
