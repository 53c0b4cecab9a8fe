//! Social Security numbers of the United States.

use std::ops::Range;

use crate::label::{Label, Labels};
use crate::numbers::{self, Group};

const DIGITS: usize = 9;

pub fn find(text: &str, run: &[Group], label: &Labels<'_>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    if numbers::length(&run[..run.len().min(DIGITS)]) < DIGITS {
        return found;
    }
    // After its name, it may be grouped in any way, or read out.
    if label(run[0].span.start) == Some(Label::Ssn) {
        let count = (1..=run.len().min(DIGITS)).find(|it| numbers::length(&run[..*it]) == DIGITS);
        found.extend(count.map(|count| numbers::span(&run[..count])));
    }
    let is_hyphen =
        |one: &Group, next: &Group| matches!(numbers::gap(text, one, next), "-" | "‐" | "‑" | "–");
    for number in run.chunk_by(is_hyphen).filter(|it| is_issued(it)) {
        let span = numbers::span(number);
        if !label(span.start).is_some_and(Label::is_impersonal)
            && !numbers::is_part_of_a_code(text, &span)
        {
            found.push(span);
        }
    }
    found
}

/// No group is all zeros, and no area is 666. Areas from 900 are taxpayers' numbers, which are as private.
fn is_issued(number: &[Group]) -> bool {
    number.iter().map(|group| group.digits.len()).eq([3, 2, 4])
        && number.iter().all(|group| group.value() > 0)
        && number[0].value() != 666
}
