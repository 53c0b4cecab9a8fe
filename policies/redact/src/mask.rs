//! Puts masks in place of a text's values, and counts them.

use std::cmp::Reverse;
use std::ops::Range;

use regex_lite::Regex;

use crate::find::{Ending, Finder, Kind, Text};
use crate::json::{self, Form};

/// What stands in place of each kind.
const MASKS: [&str; 8] = [
    "[card number]",
    "[e-mail address]",
    "[IBAN]",
    "[SSN]",
    "[IP address]",
    "[phone number]",
    "[redacted]",
    "[…]",
];

/// JSON that lies in this many strings of JSON is read as plain text.
const MAX_DEPTH: usize = 3;

pub struct Masked {
    /// From the text's `start` on. None if there is nothing to mask.
    pub text: Option<String>,
    /// Where its seams then lie.
    pub seams: Vec<usize>,
    /// How many bytes at its end cannot be judged yet, and are as they were.
    pub kept: usize,
}

pub struct Masker {
    finder: Finder,
    counts: [usize; MASKS.len()],
    depth: usize,
}

impl Masker {
    pub fn new(kinds: Vec<Kind>, patterns: Vec<Regex>) -> Self {
        Self { finder: Finder { kinds, patterns }, counts: [0; MASKS.len()], depth: 0 }
    }

    /// None if there is nothing to mask. `key` is the text's key, where it is a value in JSON.
    pub fn mask(&mut self, text: &str, key: &str) -> Option<String> {
        self.mask_text(&Text { text, key, start: 0, seams: &[], ending: Ending::Whole }).text
    }

    pub fn has_patterns(&self) -> bool {
        !self.finder.patterns.is_empty()
    }

    /// The same for any well-formed JSON, which stays so.
    pub fn mask_json(&mut self, json: &str) -> Option<String> {
        let mut edited = Edited::new(json, 0, &[]);
        json::mask(json, self, |span, text| edited.replace(span, text));
        edited.finish(0).text
    }

    pub fn mask_text(&mut self, given: &Text<'_>) -> Masked {
        let &Text { text, start, seams, ending, .. } = given;
        let mut edited = Edited::new(text, start, seams);
        // A pattern may be about a key and its value together.
        let spans_tokens = |it: &Regex| it.find_iter(text).any(|it| it.as_str().contains('"'));
        match json::form_of(text).filter(|_| start == 0 && self.depth < MAX_DEPTH) {
            Some(Form::Whole) if !self.finder.patterns.iter().any(spans_tokens) => {
                self.depth += 1;
                json::mask(text, self, |span, text| edited.replace(span, text));
                self.depth -= 1;
                return edited.finish(0);
            }
            // JSON is of no use before it is whole, and only then can it be kept well formed.
            Some(Form::Begun) if ending.is_open() => return edited.finish(text.len()),
            _ => {}
        }
        let (mut found, mut tail) = self.finder.find(given);
        found.sort_unstable_by_key(|(span, kind)| (span.start, Reverse(span.end), *kind));
        let mut found = found.into_iter().filter(|(span, _)| span.end > start).peekable();
        while let Some((mut span, kind)) = found.next() {
            // Finds that overlap share the first one's mask.
            while let Some((next, _)) = found.next_if(|(next, _)| next.start < span.end) {
                span.end = span.end.max(next.end);
            }
            if span.end > tail {
                tail = tail.min(span.start);
                break;
            }
            self.counts[kind as usize] += 1;
            let is_bare = span.start >= start && json::is_bare_value(text, &span);
            let (mask, span) = (MASKS[kind as usize], span.start.max(start)..span.end);
            edited.replace(span, &if is_bare { format!("\"{mask}\"") } else { mask.into() });
        }
        edited.finish(text.len() - tail.max(start))
    }

    /// Takes neighbouring values for the groups of one number, and gives the index and the mask of each
    /// that is part of one.
    pub fn mask_groups(&mut self, groups: &[&str], key: &str) -> Vec<(usize, &'static str)> {
        let mut masks = Vec::new();
        for (indexes, kind) in self.finder.in_groups(groups, key) {
            masks.extend(indexes.map(|index| (index, MASKS[kind as usize])));
            self.counts[kind as usize] += 1;
        }
        masks
    }

    /// For the decision log, so it quotes nothing.
    pub fn summary(&self) -> String {
        let counts = MASKS.iter().zip(self.counts).filter(|(_, count)| *count > 0);
        let counts = Vec::from_iter(counts.map(|(mask, count)| format!("{count} {mask}")));
        if counts.is_empty() {
            "nothing to mask".into()
        } else {
            format!("masked {}", counts.join(", "))
        }
    }
}

/// A copy of a text that is made from left to right, once something in it changes.
struct Edited<'a> {
    original: &'a str,
    text: String,
    copied: usize,
    /// Those of the original that lie ahead, and where the others lie in `text`.
    seams: &'a [usize],
    passed: Vec<usize>,
}

impl<'a> Edited<'a> {
    fn new(original: &'a str, start: usize, seams: &'a [usize]) -> Self {
        Self { original, text: String::new(), copied: start, seams, passed: Vec::new() }
    }

    /// The new text goes to the piece in which `span` starts.
    fn replace(&mut self, span: Range<usize>, new: &str) {
        while let Some((seam, later)) = self.seams.split_first().filter(|it| *it.0 <= span.start) {
            self.passed.push(self.text.len() + seam.saturating_sub(self.copied));
            self.seams = later;
        }
        self.text.extend([&self.original[self.copied..span.start], new]);
        self.copied = span.end;
    }

    fn finish(mut self, kept: usize) -> Masked {
        let (end, is_changed) = (self.original.len(), !self.text.is_empty());
        if is_changed {
            self.replace(end..end, "");
        }
        Masked { text: is_changed.then_some(self.text), seams: self.passed, kept }
    }
}
