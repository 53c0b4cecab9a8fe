//! Reads a PDF page from its glyphs' places, where the library's own text is wrong.
//!
//! The library scrambles right-to-left lines that hold numbers, Latin words or overlapping letters.
//! It also repeats text that is made bold by printing it several times, so that 27 becomes 272727.

use std::collections::HashMap;

use unicode_bidi::{BidiClass, BidiInfo, Level, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::glyphs::{Drawing, Glyph, is_right_to_left};

/// As shares of the font's size: the gap that parts two words, and the most by which a copy is shifted.
pub const WORD_GAP: f32 = 0.2;
const OVERPRINT: f32 = 0.08;

/// Letters that only end a word, in Hebrew and in Arabic.
const FINAL_LETTERS: &str = "ךםןףץةى";

/// None where the library's `text` is to stand.
pub fn reread(text: &str, drawing: Drawing) -> Option<String> {
    let (Drawing { mut glyphs, is_complete, .. }, mut is_corrected) = (drawing, false);
    for glyph in &mut glyphs {
        if let Some(text) = glyph.correction.take() {
            (glyph.text, is_corrected) = (text, true);
        }
    }
    glyphs.retain(|glyph| !glyph.text.is_empty());
    let (mut lines, drawn) = (lines(glyphs), letters(text).count());
    let mut unseen = HashMap::<char, usize>::new();
    letters(text).for_each(|letter| *unseen.entry(letter).or_default() += 1);
    for letter in lines.iter().flatten().flat_map(|glyph| letters(&glyph.text)) {
        unseen.entry(letter).and_modify(|count| *count = count.saturating_sub(1));
    }
    // A form's answers and a page's notes are no part of its content.
    let others = Vec::from_iter(text.lines().filter(|line| take(line, &mut unseen)));

    let removed: usize = lines.iter_mut().map(remove_overprints).sum();
    let kept = lines.iter().flatten().map(|glyph| letters(&glyph.text).count()).sum::<usize>()
        + others.iter().map(|line| letters(line).count()).sum::<usize>();
    let is_wrong = text.contains(is_right_to_left) || (removed > 0 && kept < drawn);
    let is_same_text = unseen.values().sum::<usize>() <= drawn / 50 && kept <= drawn * 3 / 2;
    ((is_wrong && is_same_text) || (is_corrected && is_complete)).then(|| {
        let written = |is_backwards| {
            Vec::from_iter(lines.iter().map(|line| in_reading_order(line, is_backwards))).join("\n")
        };
        // A program that knows nothing of these scripts draws their first letter on the left.
        let text =
            Some(written(false)).filter(|it| !is_backwards(it)).unwrap_or_else(|| written(true));
        [&[text.as_str()], &others[..]].concat().join("\n")
    })
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.nfkc().filter(|it| it.is_alphanumeric())
}

/// Takes a line's letters out of `unseen`, if it has any and they are all there.
fn take(line: &str, unseen: &mut HashMap<char, usize>) -> bool {
    let mut needed = HashMap::<char, usize>::new();
    letters(line).for_each(|letter| *needed.entry(letter).or_default() += 1);
    let is_there =
        needed.iter().all(|(letter, count)| unseen.get(letter).is_some_and(|it| it >= count));
    for (letter, count) in needed.iter().filter(|_| is_there) {
        unseen.entry(*letter).and_modify(|left| *left -= count);
    }
    is_there && !needed.is_empty()
}

fn is_mark(glyph: &Glyph) -> bool {
    glyph.text.chars().all(is_combining_mark)
}

/// Lines keep the order in which they are drawn, which follows columns. Each runs from left to right.
pub fn lines(glyphs: Vec<Glyph>) -> Vec<Vec<Glyph>> {
    let mut lines = Vec::<(Vec<Glyph>, Vec<Glyph>)>::new();
    for glyph in glyphs {
        let is_level = |first: &Glyph| {
            let reach = if is_mark(&glyph) { 0.9 } else { 0.5 };
            (first.baseline - glyph.baseline).abs() < first.size.max(glyph.size) * reach
        };
        if !lines
            .last()
            .is_some_and(|(bases, marks)| bases.iter().chain(marks).take(1).all(is_level))
        {
            lines.push(Default::default());
        }
        let (bases, marks) = lines.last_mut().expect("there is one");
        if is_mark(&glyph) { marks } else { bases }.push(glyph);
    }
    let line = |(mut bases, marks): (Vec<Glyph>, Vec<Glyph>)| {
        bases.sort_by(|a, b| (a.left + a.right).total_cmp(&(b.left + b.right)));
        for mark in marks {
            let middle = (mark.left + mark.right) / 2.0 + mark.size * WORD_GAP;
            let under = bases.partition_point(|base| base.left <= middle).saturating_sub(1);
            match bases.get_mut(under) {
                Some(base) => base.text.push_str(&mark.text),
                None => bases.push(mark),
            }
        }
        bases
    };
    lines.into_iter().map(line).collect()
}

/// Says how many were letters. Mathematical signs are built from overlapping pieces.
pub fn remove_overprints(line: &mut Vec<Glyph>) -> usize {
    let count = |line: &[Glyph]| line.iter().flat_map(|glyph| letters(&glyph.text)).count();
    let before = count(line);
    line.dedup_by(|copy, first| {
        let most = (first.size * OVERPRINT).min((first.right - first.left) / 2.0);
        copy.text == first.text && (copy.left - first.left).abs() < most
    });
    before - count(line)
}

/// Unicode's algorithm gives the order on the page from that of reading, and nearly always the reverse too.
fn in_reading_order(line: &[Glyph], is_in_order: bool) -> String {
    let (mut pieces, mut reached) = (Vec::new(), f32::INFINITY);
    for glyph in line {
        pieces.extend((glyph.left - reached > glyph.size * WORD_GAP).then_some(" "));
        pieces.push(&glyph.text);
        reached = if pieces.len() == 1 { glyph.right } else { reached.max(glyph.right) };
    }
    let firsts = String::from_iter(pieces.iter().filter_map(|piece| piece.chars().next()));
    let count = |counts: fn(&char) -> bool| firsts.chars().filter(counts).count();
    let right_to_left = count(|it| is_right_to_left(*it));
    let text = if is_in_order || right_to_left == 0 {
        pieces.concat()
    } else {
        // A right-to-left line often quotes a long Latin name.
        let left_to_right = count(|it| bidi_class(*it) == BidiClass::L);
        let level = if right_to_left * 3 > left_to_right * 2 { Level::rtl() } else { Level::ltr() };
        let levels =
            ParagraphBidiInfo::new(&firsts, Some(level)).reordered_levels_per_char(0..firsts.len());
        with_brackets_facing(
            BidiInfo::reorder_visual(&levels).into_iter().map(|at| pieces[at]).collect(),
        )
    };
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Some programs name a mirrored bracket after its shape, and others after its meaning.
fn with_brackets_facing(line: String) -> String {
    let mut brackets = line.matches(['(', ')']);
    if (brackets.next(), brackets.next_back()) != (Some(")"), Some("(")) {
        return line;
    }
    line.chars()
        .map(|it| match it {
            '(' => ')',
            ')' => '(',
            _ => it,
        })
        .collect()
}

fn is_backwards(text: &str) -> bool {
    let words = || text.split(|it| !is_right_to_left(it)).filter(|word| word.chars().count() > 1);
    let is_final = |letter: char| FINAL_LETTERS.contains(letter);
    words().filter(|it| it.starts_with(is_final)).count()
        > words().filter(|it| it.ends_with(is_final)).count()
}
