//! Decides what stands in place of a text's values, and counts them.

use std::cmp::Reverse;
use std::ops::Range;

use crate::find::{Ending, Finder, Kind, Origin, Text};
use crate::json::{self, Form};
use crate::ledger::Ledger;
use crate::names::Names;
use crate::settings::Settings;

/// JSON that lies in this many strings of JSON is read as plain text.
const MAX_DEPTH: usize = 3;

/// A stretch of a text, and what goes in its place.
pub type Edit = (Range<usize>, String);

pub struct Masker<'a> {
    finder: Finder<'a>,
    ledger: &'a mut Ledger,
    /// Whether a placeholder can give way to its value here.
    may_restore: bool,
    counts: [usize; Kind::ALL.len()],
    restored: usize,
    depth: usize,
}

impl<'a> Masker<'a> {
    pub fn new(settings: &'a Settings, names: &'a Names, ledger: &'a mut Ledger) -> Self {
        let names = settings.needs_names().then_some(names);
        let finder = Finder {
            kinds: &settings.kinds,
            patterns: &settings.patterns,
            names,
            origin: Origin::Typed,
        };
        Self {
            finder,
            ledger,
            may_restore: true,
            counts: Default::default(),
            restored: 0,
            depth: 0,
        }
    }

    /// None if there is nothing to mask. `key` is the text's key, where it is a value in JSON.
    pub fn mask(&mut self, text: &str, key: &str) -> Option<String> {
        edited(
            text,
            0,
            &self.edits(&Text { text, key, start: 0, seams: &[], ending: Ending::Whole }).0,
        )
    }

    pub fn has_patterns(&self) -> bool {
        !self.finder.patterns.is_empty()
    }

    /// The same for any well-formed JSON, which stays so.
    pub fn mask_json(&mut self, json: &str) -> Option<String> {
        edited(json, 0, &json::edits(json, self))
    }

    pub fn edits_in_file(
        &mut self,
        text: &Text<'_>,
        origin: Origin,
        may_restore: bool,
    ) -> Vec<Edit> {
        (self.finder.origin, self.may_restore) = (origin, may_restore);
        let (edits, _) = self.edits(text);
        (self.finder.origin, self.may_restore) = (Origin::Typed, true);
        edits
    }

    /// In order, from the text's `start` on. Also gives how many bytes at its end cannot be judged yet.
    pub fn edits(&mut self, given: &Text<'_>) -> (Vec<Edit>, usize) {
        let &Text { text, start, ending, .. } = given;
        // A pattern may be about a key and its value together, or about several values.
        let fits = |pattern: &regex_lite::Regex| {
            json::are_within_tokens(text, pattern.find_iter(text).map(|it| it.range()))
        };
        match json::form_of(text).filter(|_| start == 0 && self.depth < MAX_DEPTH) {
            Some(Form::Whole) if self.finder.patterns.iter().all(fits) => {
                self.depth += 1;
                let edits = json::edits(text, self);
                self.depth -= 1;
                return (edits, 0);
            }
            // JSON is of no use before it is whole, and only then can it be kept well formed.
            Some(Form::Begun) if ending.is_open() => return (Vec::new(), text.len()),
            _ => {}
        }
        let (mut found, mut tail) = self.finder.find(given);
        if self.may_restore {
            found.extend(self.ledger.placeholders(text).map(|span| (span, Kind::Placeholder)));
            tail = self
                .ledger
                .begun_placeholder(text)
                .filter(|_| ending.is_open())
                .map_or(tail, |at| at.min(tail));
        }
        found.sort_unstable_by_key(|(span, kind)| (span.start, Reverse(span.end), *kind));
        let (mut found, mut edits) =
            (found.into_iter().filter(|(span, _)| span.end > start).peekable(), Vec::new());
        while let Some((mut span, mut kind)) = found.next() {
            // Finds that overlap share the first one's mask.
            while let Some((next, next_kind)) = found.next_if(|(next, _)| next.start < span.end) {
                kind =
                    if kind == Kind::Placeholder && next.end > span.end { next_kind } else { kind };
                span.end = span.end.max(next.end);
            }
            // Alone, a restored value would seem to run on into the next piece, which would then be masked.
            let is_last = || {
                kind == Kind::Placeholder
                    && ending == Ending::Open
                    && !has_whole_word(&text[span.end..tail])
            };
            if span.end > tail || is_last() {
                tail = tail.min(span.start);
                break;
            }
            let is_bare = span.start >= start && json::is_bare_value(text, &span);
            let mut new = self.stand_in(kind, &text[span.clone()]);
            // JSON in a code fence is read as text, and its strings may hold no line break.
            if new.contains('\n') && is_quoted(&text[..span.start]) {
                new = Vec::from_iter(new.lines()).join("\\n");
            }
            edits.push((
                span.start.max(start)..span.end,
                if is_bare { format!("\"{new}\"") } else { new },
            ));
        }
        (edits, text.len() - tail.max(start))
    }

    fn stand_in(&mut self, kind: Kind, value: &str) -> String {
        if kind == Kind::Placeholder {
            self.restored += 1;
            return self.ledger.value_of(value).unwrap_or(value).into();
        }
        self.counts[kind as usize] += 1;
        self.mask_for(kind, value)
    }

    fn mask_for(&mut self, kind: Kind, value: &str) -> String {
        match self.ledger.number_of(kind, value) {
            Some(number) => format!("[{} {number}]", kind.name()),
            None => format!("[{}]", kind.name()),
        }
    }

    /// Takes neighbouring values for the groups of one number, and gives the index and the mask of each
    /// that is part of one.
    pub fn mask_groups(&mut self, groups: &[&str], key: &str) -> Vec<(usize, String)> {
        let mut masks = Vec::new();
        for (indexes, kind) in self.finder.in_groups(groups, key) {
            self.counts[kind as usize] += 1;
            masks.extend(indexes.map(|index| (index, self.mask_for(kind, groups[index]))));
        }
        masks
    }

    /// For the decision log, so it quotes nothing.
    pub fn summary(&self) -> String {
        let counts = Kind::ALL.iter().zip(self.counts).filter(|(_, count)| *count > 0);
        let counts =
            Vec::from_iter(counts.map(|(kind, count)| format!("{count} [{}]", kind.name())));
        match (counts.is_empty(), self.restored) {
            (true, 0) => "nothing to mask".into(),
            (true, restored) => format!("restored {restored}"),
            (false, 0) => format!("masked {}", counts.join(", ")),
            (false, restored) => format!("masked {}; restored {restored}", counts.join(", ")),
        }
    }
}

/// Whether the end of the text lies in a string that is a value in JSON.
fn is_quoted(text: &str) -> bool {
    let near = &text[text.ceil_char_boundary(text.len().saturating_sub(1024))..];
    let line = near.rsplit('\n').next().unwrap_or(near);
    line.matches('"').count() % 2 == 1 && line.contains("\":")
}

fn has_whole_word(text: &str) -> bool {
    text.chars()
        .zip(text.chars().skip(1))
        .any(|(one, next)| next == '\n' || (one.is_alphabetic() && next == ' '))
}

/// The text from `start` on, after the `edits`. None if there are none.
pub fn edited(text: &str, start: usize, edits: &[Edit]) -> Option<String> {
    edits.first()?;
    let (mut new, mut copied) = (String::with_capacity(text.len()), start);
    for (span, replacement) in edits {
        new.extend([&text[copied..span.start], replacement]);
        copied = span.end;
    }
    Some(new + &text[copied..])
}

/// Where pieces of these lengths end.
pub fn ends(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    ends.collect()
}
