//! Finds the values in one text.

use std::collections::BTreeSet;
use std::ops::Range;

use regex_lite::Regex;
use serde::Deserialize;

use crate::label::Label;
use crate::lists::Lists;
use crate::names::Names;
use crate::view::View;
use crate::{
    address, card, email, iban, ip, misread, numbers, phone, ssn, tail, unfinished, words,
};

/// In bytes. No value is shorter, and a shorter piece of a text is a token that means nothing alone.
const SHORTEST: usize = 6;

/// Where two finds cover the same text, the earlier kind names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Card,
    Email,
    Iban,
    Ssn,
    Ip,
    Phone,
    Address,
    Person,
    #[serde(skip)]
    Pattern,
    #[serde(skip)]
    Unfinished,
    /// One that stands for a value which can be given back.
    #[serde(skip)]
    Placeholder,
}

impl Kind {
    /// Those that are masked, in order.
    pub const ALL: [Self; 10] = [
        Self::Card,
        Self::Email,
        Self::Iban,
        Self::Ssn,
        Self::Ip,
        Self::Phone,
        Self::Address,
        Self::Person,
        Self::Pattern,
        Self::Unfinished,
    ];

    /// What its mask says.
    pub fn name(self) -> &'static str {
        [
            "card number",
            "e-mail address",
            "IBAN",
            "SSN",
            "IP address",
            "phone number",
            "address",
            "person",
            "redacted",
            "…",
        ][self as usize]
    }

    pub fn usual() -> Vec<Self> {
        vec![Self::Card, Self::Email, Self::Iban, Self::Phone, Self::Ssn]
    }
}

pub type Found = (Range<usize>, Kind);

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    /// It may have been cut off in the middle of a value.
    Cut,
    /// Another kind of part follows it, in a reply that may yet be cut off.
    Interrupted,
    /// More of it may follow.
    Open,
    /// The same, but it is likelier a finished message.
    Paused,
}

impl Ending {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Paused)
    }
}

pub struct Text<'a> {
    pub text: &'a str,
    /// What it stands under, if it is a value in JSON.
    pub key: &'a str,
    /// All before this has gone on already, and is there for what it says about the rest.
    pub start: usize,
    /// Where its pieces end. One may end in the middle of a word, or with a message.
    pub seams: &'a [usize],
    pub ending: Ending,
}

/// How a text came to be written, and so what mistakes it has.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Typed,
    Seen,
    Heard,
}

pub struct Finder<'a> {
    pub kinds: &'a [Kind],
    pub patterns: &'a [Regex],
    /// None unless a kind needs them.
    pub names: Option<&'a Names>,
    pub origin: Origin,
}

impl Finder<'_> {
    /// In no order. Also gives where the end starts that cannot be judged yet.
    pub fn find(
        &self,
        &Text { text, key, start, seams, ending }: &Text<'_>,
    ) -> (Vec<Found>, usize) {
        let (mut found, mut tail) = (Vec::new(), text.len());
        if text.len() >= SHORTEST || ending != Ending::Whole {
            let view = View::of(text, self.origin == Origin::Seen);
            let seams = Vec::from_iter(seams.iter().map(|at| view.offset_of(*at)));
            found = self.in_pieces(&view.text, key, &seams);
            let start = self.add_unfinished(&view.text, &seams, ending, &mut found);
            tail = view.to_original(start..start).start;
            found.iter_mut().for_each(|(span, _)| *span = view.to_original(span.clone()));
        }
        if let Some(names) = self.names {
            // A name is known by its sentence.
            let end = if ending == Ending::Open { words::last_sentence(text) } else { text.len() };
            tail = tail.min(end);
            found.extend(self.named(
                if end > start { &text[..end] } else { "" },
                key,
                names,
                &found,
            ));
        }
        // A pattern is about the text as it is written.
        let pieces =
            (!self.patterns.is_empty()).then(|| pieces(text, seams).chain(Some(0..text.len())));
        for piece in pieces.into_iter().flatten() {
            let matches = self.patterns.iter().flat_map(|it| it.find_iter(&text[piece.clone()]));
            let spans = matches
                .filter(|it| !it.is_empty())
                .map(|it| piece.start + it.start()..piece.start + it.end());
            found.extend(spans.map(|span| (span, Kind::Pattern)));
        }
        (found, tail)
    }

    /// People and addresses. They stop short of the `others`, so that each value keeps a mask of its own.
    fn named(&self, text: &str, key: &str, names: &Names, others: &[Found]) -> Vec<Found> {
        if !names.is_ready_for(text) {
            return Vec::new();
        }
        let mut taken = Vec::from_iter(others.iter().map(|(span, _)| span.clone()));
        let mut found = Vec::new();
        for kind in [Kind::Address, Kind::Person].into_iter().filter(|it| self.kinds.contains(it)) {
            let spans = if kind == Kind::Address {
                address::find(text, key, &names.places(text))
            } else {
                names.people(text, key)
            };
            taken.sort_unstable_by_key(|it| it.start);
            let spans = Vec::from_iter(
                spans.into_iter().flat_map(|span| words::outside(text, span, &taken)),
            );
            found.extend(spans.iter().map(|span| (span.clone(), kind)));
            taken.extend(spans);
        }
        found
    }

    /// In the whole text, and in each piece alone.
    fn in_pieces(&self, text: &str, key: &str, seams: &[usize]) -> Vec<Found> {
        let mut found = self.in_text(text, key, seams);
        for (span, _) in found.iter_mut().filter(|(_, kind)| *kind == Kind::Email) {
            span.end = email::end_among_pieces(text, span.clone(), seams);
        }
        for Range { start, end } in pieces(text, seams) {
            let alone = self.in_text(&text[start..end], key, &[]).into_iter();
            // The "o" of "or" is no zero.
            let splits_word = text[..end].ends_with(char::is_lowercase)
                && text[end..].starts_with(char::is_lowercase);
            let alone = alone.filter(|(span, kind)| {
                !(splits_word && *kind == Kind::Phone && start + span.end == end)
            });
            found.extend(alone.map(|(span, kind)| (start + span.start..start + span.end, kind)));
        }
        found
    }

    /// Adds the starts of values that were broken off. Gives where the one starts that may still go on.
    fn add_unfinished(
        &self,
        text: &str,
        seams: &[usize],
        ending: Ending,
        found: &mut Vec<Found>,
    ) -> usize {
        if ending == Ending::Whole {
            return text.len();
        }
        let is_end = |at: &usize| is_edge(text, *at) || text[*at..].starts_with(char::is_uppercase);
        let ends = seams.iter().copied().filter(is_end).chain([text.len()]);
        // A phone number may be found in the last digits of an unfinished card.
        let whole = found.iter().filter(|it| it.1 != Kind::Phone);
        let whole = BTreeSet::from_iter(whole.map(|(span, _)| span.end));
        let after_whole = |end: usize| whole.range(..=end).next_back().map_or(0, |it| *it);
        let broken_off =
            |end: usize| Some(after_whole(end) + self.unfinished(&text[after_whole(end)..end])?);
        let near_card = |end: usize| {
            let from = Some(after_whole(end)).filter(|_| self.kinds.contains(&Kind::Card))?;
            Some(from + unfinished::card(&text[from..end])?)
        };
        let tail = match ending {
            Ending::Open => Some(tail::start(text)),
            Ending::Paused => {
                let numbers = || found.iter().filter(|it| it.1 != Kind::Email).map(|it| &it.0);
                let is_closed = numbers().any(|it| text[it.end..].trim_end() == ".");
                // What is a value already may be the start of a longer one.
                let last =
                    numbers().filter(|it| text[it.end..].trim_end().is_empty()).map(|it| it.start);
                let starts = [broken_off(text.len()), tail::account(text), tail::dictation(text)];
                starts.into_iter().flatten().chain(last).min().filter(|_| !is_closed)
            }
            _ => None,
        };
        // While a reply goes on, nothing says that a message in it was broken off, so only a near card counts as such.
        let start = |end| if ending == Ending::Cut { broken_off(end) } else { near_card(end) };
        found.extend(ends.filter_map(|end| Some((start(end)?..end, Kind::Unfinished))));
        tail.unwrap_or(text.len())
    }

    /// Where a value may have started that runs past the end of `text`.
    fn unfinished(&self, text: &str) -> Option<usize> {
        let finds_numbers = self
            .kinds
            .iter()
            .any(|kind| matches!(kind, Kind::Card | Kind::Iban | Kind::Ssn | Kind::Phone));
        let number = finds_numbers.then(|| unfinished::number(text)).flatten();
        let word = unfinished::word(text).filter(|start| {
            let word = &text[*start..];
            // No pattern can say what it might yet match, but few match plain words.
            let is_code = !self.patterns.is_empty() && !unfinished::is_plain(word);
            is_code || (self.kinds.contains(&Kind::Email) && word.find('@') > Some(0))
        });
        number.into_iter().chain(word).min()
    }

    /// The indexes of the `groups` that make up each number. Figures often look like a phone number, so
    /// that takes a `key` which says so.
    pub fn in_groups(&self, groups: &[&str], key: &str) -> Vec<Found> {
        let (text, mut end) = (groups.join(" "), 0);
        let ends = Vec::from_iter(groups.iter().map(|group| {
            end += group.len() + 1;
            end - 1
        }));
        let mut numbers = Vec::<Found>::new();
        let mut found = self.in_text(&text, key, &[]);
        found.sort_by_key(|(span, _)| span.start);
        for (span, kind) in found {
            let [first, last] =
                [span.start, span.end - 1].map(|at| ends.partition_point(|end| *end <= at));
            let is_sure = match kind {
                Kind::Iban => true,
                Kind::Phone => Label::of_key(key) == Some(Label::Phone),
                Kind::Ssn => Label::of_key(key) == Some(Label::Ssn),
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

    fn in_text(&self, text: &str, key: &str, seams: &[usize]) -> Vec<Found> {
        let (mut found, mut lists) = (Vec::new(), Lists::default());
        let mut add = |kind: Kind, starts: &Range<usize>, find: &dyn Fn() -> Vec<Range<usize>>| {
            if self.kinds.contains(&kind) {
                let spans = find().into_iter().filter(|span| starts.contains(&span.start));
                found.extend(spans.map(|span| (span, kind)));
            }
        };
        let of_key = std::cell::LazyCell::new(|| Label::of_key(key));
        let label = |at: usize| Label::before(text, at).or_else(|| *of_key);
        add(Kind::Email, &(0..text.len()), &|| email::find(text));
        add(Kind::Ip, &(0..text.len()), &|| ip::find(text, &label));
        if self.origin == Origin::Seen {
            add(Kind::Email, &(0..text.len()), &|| misread::seen_addresses(text));
        } else if self.origin == Origin::Heard {
            for (kind, spans) in
                [Kind::Card, Kind::Phone].into_iter().zip(misread::heard(text, &label))
            {
                add(kind, &(0..text.len()), &|| spans.clone());
            }
        }
        numbers::each_run(text, |run, starts| {
            add(Kind::Iban, &starts, &|| iban::find(text, run, &label));
            add(Kind::Card, &starts, &|| card::find(text, run, seams, &label));
            if self.origin == Origin::Seen {
                add(Kind::Card, &starts, &|| misread::seen_cards(text, run, &label));
            }
            add(Kind::Ssn, &starts, &|| ssn::find(text, run, &label));
            add(Kind::Phone, &starts, &|| phone::find(text, run, &label));
            lists.push(text, numbers::span(run));
        });
        for items in lists.found {
            let groups = Vec::from_iter(items.iter().map(|item| &text[item.clone()]));
            let numbers = self.in_groups(&groups, "").into_iter();
            found.extend(
                numbers.map(|(at, kind)| (items[at.start].start..items[at.end - 1].end, kind)),
            );
        }
        found
    }
}

/// The pieces of a text that are worth reading alone: between any two seams, and between two that are edges.
fn pieces<'a>(text: &'a str, seams: &'a [usize]) -> impl Iterator<Item = Range<usize>> + 'a {
    let pieces = [false, true].into_iter().flat_map(move |only_edges| {
        let ends = seams.iter().filter(move |at| !only_edges || is_edge(text, **at));
        ends.scan(0, |start, end| Some(std::mem::replace(start, *end)..*end))
    });
    pieces.filter(|piece| (SHORTEST..text.len()).contains(&piece.len()))
}

/// Whether a seam is more likely the end of a message than the middle of a word.
fn is_edge(text: &str, at: usize) -> bool {
    let (last, next) = (text[..at].chars().next_back(), text[at..].chars().next());
    last.zip(next).is_none_or(|(last, next)| {
        last.is_alphabetic() && !next.is_lowercase() || last.is_numeric() && next.is_alphabetic()
    })
}
