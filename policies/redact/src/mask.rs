//! Finds what is to be masked in one text, and counts it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use regex_lite::Regex;
use serde::Deserialize;

use crate::label::Label;
use crate::lists::Lists;
use crate::{card, email, iban, numbers, phone, unfinished};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Card,
    Email,
    Iban,
    Phone,
    #[serde(skip)]
    Pattern,
    #[serde(skip)]
    Unfinished,
}

type Found = (Range<usize>, Kind);

/// What stands in place of each kind.
const MASKS: [&str; 6] =
    ["[card number]", "[e-mail address]", "[IBAN]", "[phone number]", "[redacted]", "[…]"];

/// In bytes. A shorter piece is a token, and means nothing alone.
const SHORTEST: usize = 6;

impl Kind {
    pub fn all() -> Vec<Self> {
        vec![Self::Card, Self::Email, Self::Iban, Self::Phone]
    }
}

pub struct Masker {
    kinds: Vec<Kind>,
    patterns: Vec<Regex>,
    counts: [usize; MASKS.len()],
}

impl Masker {
    pub fn new(kinds: Vec<Kind>, patterns: Vec<Regex>) -> Self {
        Self { kinds, patterns, counts: [0; MASKS.len()] }
    }

    /// None if there is nothing to mask. `key` is the text's key, where it is a value in JSON.
    pub fn mask(&mut self, text: &str, key: &str) -> Option<String> {
        self.mask_pieces(text, key, &[], false).map(|pieces| pieces.concat())
    }

    /// Gives a piece for each of the `seams` and one for the rest, or none if there is nothing to mask.
    /// A seam may be the middle of a word, or the end of a message. The text `is_cut` if it may end in
    /// the middle of a value.
    pub fn mask_pieces(
        &mut self,
        text: &str,
        key: &str,
        seams: &[usize],
        is_cut: bool,
    ) -> Option<Vec<String>> {
        let mut found = self.in_pieces(text, key, seams);
        if is_cut {
            let is_end =
                |at: &usize| is_edge(text, *at) || text[*at..].starts_with(char::is_uppercase);
            let ends = seams.iter().copied().filter(is_end).chain([text.len()]);
            // A phone number or a pattern may be found in the last digits of an unfinished card.
            let whole = found.iter().filter(|it| !matches!(it.1, Kind::Phone | Kind::Pattern));
            let whole = BTreeSet::from_iter(whole.map(|(span, _)| span.end));
            found.extend(ends.filter_map(|end| {
                let from = whole.range(..=end).next_back().map_or(0, |it| *it);
                Some((from + self.unfinished(&text[from..end])?..end, Kind::Unfinished))
            }));
        }
        if found.is_empty() {
            return None;
        }
        found.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
        let (mut found, mut copied) = (found.into_iter().peekable(), 0);
        let pieces = seams.iter().copied().chain([text.len()]).map(|end| {
            let mut masked = String::new();
            while let Some((span, kind)) = found.next_if(|(span, _)| span.start < end) {
                // Finds that overlap share the first one's mask.
                if span.start >= copied {
                    masked.extend([&text[copied..span.start], MASKS[kind as usize]]);
                    self.counts[kind as usize] += 1;
                }
                copied = copied.max(span.end);
            }
            masked += &text[copied.min(end)..end];
            copied = copied.max(end);
            masked
        });
        Some(pieces.collect())
    }

    /// Takes neighbouring values for the groups of one number, and gives the index and the mask of each
    /// that is part of one.
    pub fn mask_groups(&mut self, groups: &[&str], key: &str) -> Vec<(usize, &'static str)> {
        let mut masks = Vec::new();
        for (indexes, kind) in self.in_groups(groups, key) {
            masks.extend(indexes.map(|index| (index, MASKS[kind as usize])));
            self.counts[kind as usize] += 1;
        }
        masks
    }

    /// In the whole text, and in each piece alone.
    fn in_pieces(&self, text: &str, key: &str, seams: &[usize]) -> Vec<Found> {
        let mut found = self.find(text, key, seams);
        for (span, _) in found.iter_mut().filter(|(_, kind)| *kind == Kind::Email) {
            span.end = email::end_among_pieces(text, span.clone(), seams);
        }
        let edges = seams.iter().copied().filter(|at| is_edge(text, *at));
        for ends in [seams.to_vec(), edges.collect()] {
            let mut start = 0;
            for end in ends {
                if (SHORTEST..text.len()).contains(&(end - start)) {
                    let alone = self.find(&text[start..end], key, &[]).into_iter();
                    found.extend(
                        alone.map(|(span, kind)| (start + span.start..start + span.end, kind)),
                    );
                }
                start = end;
            }
        }
        found
    }

    /// Where a value may have started that runs past the end of `text`.
    fn unfinished(&self, text: &str) -> Option<usize> {
        let finds_numbers = self.kinds.iter().any(|kind| *kind != Kind::Email);
        let number = finds_numbers.then(|| unfinished::number(text)).flatten();
        let word = unfinished::word(text).filter(|start| {
            let word = &text[*start..];
            // No pattern can say what it might yet match, but few match plain words.
            let is_code = !self.patterns.is_empty() && word.contains(|it: char| it.is_numeric());
            is_code || (self.kinds.contains(&Kind::Email) && word.find('@') > Some(0))
        });
        number.into_iter().chain(word).min()
    }

    /// The indexes of the `groups` that make up each number. Figures often look like a phone number, so
    /// that takes a `key` which says so.
    fn in_groups(&self, groups: &[&str], key: &str) -> Vec<Found> {
        let (text, mut end) = (groups.join(" "), 0);
        let ends = Vec::from_iter(groups.iter().map(|group| {
            end += group.len() + 1;
            end - 1
        }));
        let mut numbers = Vec::<Found>::new();
        let mut found = self.find(&text, key, &[]);
        found.sort_by_key(|(span, _)| span.start);
        for (span, kind) in found {
            let [first, last] =
                [span.start, span.end - 1].map(|at| ends.partition_point(|end| *end <= at));
            let is_sure = match kind {
                Kind::Iban => true,
                Kind::Phone => Label::of_key(key) == Some(Label::Phone),
                // Among many small figures, some would pass the check digit by chance.
                Kind::Card => {
                    groups[first..last].iter().all(|group| group.len() >= 4)
                        || span.len() == text.len() && groups.iter().all(|group| group.len() == 1)
                }
                _ => false,
            };
            if is_sure && numbers.last().is_none_or(|(masked, _)| masked.end <= first) {
                numbers.push((first..last + 1, kind));
            }
        }
        numbers
    }

    fn find(&self, text: &str, key: &str, seams: &[usize]) -> Vec<Found> {
        let (mut found, mut lists) = (Vec::new(), Lists::default());
        let mut add = |kind: Kind, find: &dyn Fn() -> Vec<Range<usize>>| {
            if kind == Kind::Pattern || self.kinds.contains(&kind) {
                found.extend(find().into_iter().map(|span| (span, kind)));
            }
        };
        let label = |at: usize| Label::before(text, at).or_else(|| Label::of_key(key));
        add(Kind::Email, &|| email::find(text));
        if !numbers::is_id(text) {
            numbers::each_run(text, |run| {
                add(Kind::Iban, &|| iban::find(text, run, &label));
                add(Kind::Card, &|| card::find(text, run, seams, &label));
                add(Kind::Phone, &|| phone::find(text, run, &label));
                lists.push(text, numbers::span(run));
            });
        }
        for pattern in &self.patterns {
            let matches = || pattern.find_iter(text).filter(|it| !it.is_empty());
            add(Kind::Pattern, &|| matches().map(|it| it.range()).collect());
        }
        for items in lists.found {
            let groups = Vec::from_iter(items.iter().map(|item| &text[item.clone()]));
            let numbers = self.in_groups(&groups, "").into_iter();
            found.extend(
                numbers.map(|(at, kind)| (items[at.start].start..items[at.end - 1].end, kind)),
            );
        }
        found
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

/// Whether a seam is more likely the end of a message than the middle of a word.
fn is_edge(text: &str, at: usize) -> bool {
    let (last, next) = (text[..at].chars().next_back(), text[at..].chars().next());
    last.zip(next).is_none_or(|(last, next)| {
        last.is_alphabetic() && !next.is_lowercase() || last.is_numeric() && next.is_alphabetic()
    })
}
