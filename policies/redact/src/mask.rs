//! Puts masks in place of a text's values, and counts them.

use std::cmp::Reverse;
use std::ops::Range;

use regex_lite::Regex;

use crate::find::{Finder, Kind};
use crate::json;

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
        self.mask_pieces(text, key, &[], false).map(|(text, _)| text)
    }

    /// The same for any well-formed JSON, which stays so.
    pub fn mask_json(&mut self, json: &str) -> Option<String> {
        let mut edited = Edited::new(json, &[]);
        json::mask(json, self, |span, text| edited.replace(span, text));
        edited.finish().map(|(text, _)| text)
    }

    /// Also gives where its `seams` then lie. See [`Finder::find`] for the arguments.
    pub fn mask_pieces(
        &mut self,
        text: &str,
        key: &str,
        seams: &[usize],
        is_cut: bool,
    ) -> Option<(String, Vec<usize>)> {
        let mut edited = Edited::new(text, seams);
        // A pattern may be about a key and its value together.
        let spans_tokens = |it: &Regex| it.find_iter(text).any(|it| it.as_str().contains('"'));
        if self.depth < MAX_DEPTH
            && json::is_json(text)
            && !self.finder.patterns.iter().any(spans_tokens)
        {
            self.depth += 1;
            json::mask(text, self, |span, text| edited.replace(span, text));
            self.depth -= 1;
            return edited.finish();
        }
        let mut found = self.finder.find(text, key, seams, is_cut);
        found.sort_unstable_by_key(|(span, kind)| (span.start, Reverse(span.end), *kind));
        let mut found = found.into_iter().peekable();
        while let Some((mut span, kind)) = found.next() {
            // Finds that overlap share the first one's mask.
            while let Some((next, _)) = found.next_if(|(next, _)| next.start < span.end) {
                span.end = span.end.max(next.end);
            }
            self.counts[kind as usize] += 1;
            match json::is_bare_value(text, &span) {
                true => edited.replace(span, &format!("\"{}\"", MASKS[kind as usize])),
                false => edited.replace(span, MASKS[kind as usize]),
            }
        }
        edited.finish()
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
    fn new(original: &'a str, seams: &'a [usize]) -> Self {
        Self { original, text: String::new(), copied: 0, seams, passed: Vec::new() }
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

    fn finish(mut self) -> Option<(String, Vec<usize>)> {
        let end = self.original.len();
        (self.copied > 0).then(|| {
            self.replace(end..end, "");
            (self.text, self.passed)
        })
    }
}
