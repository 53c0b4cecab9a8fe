//! Puts together a number that wraps within a table's cell, where a page is read row by row.

use super::words::{Area, Role, Word, Words};

const MOST_COLUMNS: usize = 32;

/// Adds a copy of each such number among the words from `first` on, with its two lines together.
pub fn join_numbers(words: &mut Words, first: usize) {
    let cells = Vec::from_iter(words.list[first..].chunk_by(|one, next| {
        one.place.area().zip(next.place.area()).is_some_and(|(one, next)| is_beside(one, next))
    }));
    let text = |word: &Word| &words.text[word.span.clone()];
    let groups = |cell: &[Word]| {
        let is_group = |it: &&Word| text(it).len() <= 6 && text(it).ends_with(char::is_numeric);
        cell.iter().rev().take_while(is_group).count()
    };
    let mut copies = Vec::new();
    for (index, upper) in cells.iter().enumerate().filter(|(_, it)| groups(it) >= 2) {
        // The next cell in the text needs no copy, and one with as many groups is a number of its own.
        let lower = cells.iter().skip(index + 2).take(MOST_COLUMNS).find(|it| is_below(upper, it));
        let rest = lower.filter(|it| groups(it) == it.len() && it.len() < groups(upper));
        let whole = rest.into_iter().flat_map(|rest| upper.iter().chain(*rest));
        copies.extend(
            whole.enumerate().map(|(at, it)| (at == 0, text(it).to_owned(), it.place.clone())),
        );
    }
    for (is_first, text, place) in copies {
        words.push(if is_first { "\n" } else { " " }, &text, place, Role::Copy);
    }
}

fn is_beside(one: &Area, next: &Area) -> bool {
    let gap = next.along.start - one.along.end;
    one.is_level_with(next) && gap.abs() < one.height()
}

fn is_below(upper: &[Word], lower: &[Word]) -> bool {
    let whole = |cell: &[Word]| Some(cell[0].place.area()?.joined(cell.last()?.place.area()?));
    whole(upper).zip(whole(lower)).is_some_and(|(upper, lower)| {
        let drop = (lower.across.start - upper.across.start) / upper.height();
        upper.angle == lower.angle
            && (0.8..2.2).contains(&drop)
            && upper.along.contains(&((lower.along.start + lower.along.end) / 2.0))
    })
}
