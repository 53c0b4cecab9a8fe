//! Finds what is to be masked in one text, and counts it.

use std::cmp::Reverse;
use std::ops::Range;

use regex_lite::Regex;
use serde::Deserialize;

use crate::label::Label;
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
    /// `seams` are where its pieces end: each may be the middle of a word, or the end of a message.
    pub fn mask(&mut self, text: &str, key: &str, seams: &[usize]) -> Option<String> {
        let mut found = self.find(text, key, seams);
        let is_edge = |at: &usize| {
            let (last, next) = (text[..*at].chars().next_back(), text[*at..].chars().next());
            last.zip(next).is_none_or(|(last, next)| {
                last.is_alphabetic() && !next.is_lowercase()
                    || last.is_numeric() && next.is_alphabetic()
            })
        };
        for ends in [seams.to_vec(), seams.iter().copied().filter(is_edge).collect()] {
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
        found.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
        let (mut masked, mut copied) = (String::new(), 0);
        for (span, kind) in found {
            // Finds that overlap share the first one's mask.
            if span.start >= copied {
                masked.extend([&text[copied..span.start], MASKS[kind as usize]]);
                self.counts[kind as usize] += 1;
            }
            copied = copied.max(span.end);
        }
        (copied > 0).then(|| masked + &text[copied..])
    }

    /// Masks the end of a text that has been cut off, if that could be the start of a value.
    pub fn mask_end(&mut self, text: &str) -> Option<String> {
        let finds_numbers = self.kinds.iter().any(|kind| *kind != Kind::Email);
        let number = finds_numbers.then(|| unfinished::number(text)).flatten();
        let word = unfinished::word(text).filter(|start| {
            let word = &text[*start..];
            // No pattern can say what it might yet match, but few match plain words.
            let is_code = !self.patterns.is_empty() && word.contains(|it: char| it.is_numeric());
            is_code || (self.kinds.contains(&Kind::Email) && word.contains('@'))
        });
        let start = number.into_iter().chain(word).min()?;
        self.counts[Kind::Unfinished as usize] += 1;
        Some([&text[..start], MASKS[Kind::Unfinished as usize]].concat())
    }

    /// Takes neighbouring values for the groups of one number, and gives the index and the mask of each
    /// that is part of one. Figures often look like a phone number, so that takes a `key` which says so.
    pub fn mask_groups(&mut self, groups: &[&str], key: &str) -> Vec<(usize, &'static str)> {
        let (text, mut end) = (groups.join(" "), 0);
        let ends = Vec::from_iter(groups.iter().map(|group| {
            end += group.len() + 1;
            end - 1
        }));
        let mut masks = Vec::<(usize, &str)>::new();
        let mut found = self.find(&text, key, &[]);
        found.sort_by_key(|(span, _)| span.start);
        for (span, kind) in found {
            let [first, last] =
                [span.start, span.end - 1].map(|at| ends.partition_point(|end| *end <= at));
            let is_sure = match kind {
                Kind::Iban => true,
                Kind::Phone => Label::of_key(key) == Some(Label::Phone),
                // Among many small figures, some would pass the check digit by chance.
                Kind::Card => groups[first].len() >= 4 || span.len() == text.len(),
                _ => false,
            };
            if is_sure && masks.last().is_none_or(|(masked, _)| *masked < first) {
                masks.extend((first..=last).map(|index| (index, MASKS[kind as usize])));
                self.counts[kind as usize] += 1;
            }
        }
        masks
    }

    fn find(&self, text: &str, key: &str, seams: &[usize]) -> Vec<(Range<usize>, Kind)> {
        let mut found = Vec::new();
        let mut add = |kind: Kind, find: &dyn Fn() -> Vec<Range<usize>>| {
            if kind == Kind::Pattern || self.kinds.contains(&kind) {
                found.extend(find().into_iter().map(|span| (span, kind)));
            }
        };
        let label = |at: usize| Label::before(text, at).or_else(|| Label::of_key(key));
        add(Kind::Email, &|| email::find(text));
        numbers::each_run(text, |run| {
            add(Kind::Iban, &|| iban::find(text, run, &label));
            add(Kind::Card, &|| card::find(text, run, seams, &label));
            add(Kind::Phone, &|| phone::find(text, run, &label));
        });
        for pattern in &self.patterns {
            let matches = || pattern.find_iter(text).filter(|it| !it.is_empty());
            add(Kind::Pattern, &|| matches().map(|it| it.range()).collect());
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
