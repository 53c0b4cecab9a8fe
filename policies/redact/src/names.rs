//! People's names and places, as the host's recognizer finds them.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use crate::modalgate::policy::host::{self, Entity};
use crate::words::{self, is_among, is_capitalized, is_common};

const TITLES: &str = "dr madam miss mr mrs ms mx prof sir";

/// What may stand in lower case within a name.
const PARTICLES: &str = "al bin da de del den der di do dos du el la le ten ter van von";

/// What a key for a person's name holds, without its marks.
const KEYS: &str = "firstname lastname fullname surname givenname familyname customername";

#[derive(Default)]
pub struct Names {
    /// The texts that have been asked about, until they are recognised.
    asked: RefCell<BTreeSet<String>>,
    is_recognized: bool,
    found: HashMap<String, Vec<Entity>>,
    /// The words of every name so far. The recognizer may know a name in one sentence and miss it in the next.
    known: HashSet<String>,
}

impl Names {
    /// Asks about all the texts at once, each as a paragraph.
    pub fn recognize(&mut self) -> Result<(), String> {
        let texts = self.asked.take();
        self.is_recognized = true;
        if texts.is_empty() {
            return Ok(());
        }
        let all = String::from_iter(texts.iter().map(|it| in_usual_case(it) + "\n\n"));
        let entities =
            host::entities(&all).map_err(|why| format!("it cannot be checked for names: {why}"))?;
        let (mut entities, mut start) = (entities.into_iter().peekable(), 0);
        for text in texts {
            let end = start + text.len() as u32;
            let own = std::iter::from_fn(|| entities.next_if(|it| it.start < end + 2))
                .filter(|it| it.start < end);
            let own = Vec::from_iter(own.map(|it| Entity {
                start: it.start - start,
                end: it.end.min(end) - start,
                ..it
            }));
            self.add_known(&Vec::from_iter(spans(&own, "person").filter_map(|it| text.get(it))));
            self.found.insert(text, own);
            start = end + 2;
        }
        Ok(())
    }

    pub fn add_known(&mut self, names: &[impl AsRef<str>]) {
        let words = names
            .iter()
            .flat_map(|name| words::of(name.as_ref()).into_iter().map(|it| &name.as_ref()[it]));
        self.known.extend(
            words
                .filter(|it| {
                    it.len() > 2 && is_capitalized(it) && !is_common(it) && !is_among(it, TITLES)
                })
                .map(String::from),
        );
    }

    /// Until the texts are recognised, this notes that the text is one of them.
    pub fn is_ready_for(&self, text: &str) -> bool {
        // One word in lower case is far likelier an identifier than a name.
        let is_wordy = |it: char| it.is_uppercase() || it == ' ' || !it.is_ascii();
        if !self.is_recognized && text.contains(char::is_alphabetic) && text.contains(is_wordy) {
            self.asked.borrow_mut().insert(text.into());
        }
        self.is_recognized
    }

    fn entities(&self, text: &str) -> &[Entity] {
        self.found.get(text).map_or(&[], |it| it)
    }

    pub fn places(&self, text: &str) -> Vec<Range<usize>> {
        spans(self.entities(text), "location").collect()
    }

    /// `key` is what the text stands under, if it is a value in JSON.
    pub fn people(&self, text: &str, key: &str) -> Vec<Range<usize>> {
        if words::is_under(text, key, KEYS) && text.contains(char::is_alphabetic) {
            return Vec::from_iter(Some(0..text.len()));
        }
        let (found, words) =
            (Vec::from_iter(spans(self.entities(text), "person")), words::of(text));
        let (word, is_caseless) =
            (|at: usize| &text[words[at].clone()], !text.contains(char::is_uppercase));
        // Whether nothing but a space, or an initial's full stop, parts a word from the next.
        let is_joined = |at: usize| {
            words.get(at + 1).is_some_and(|next| match &text[words[at].end..next.start] {
                " " | "\u{a0}" | "_" => true,
                ". " | "." => word(at).chars().count() == 1 || is_among(word(at), TITLES),
                _ => false,
            })
        };
        let may_be_name = |at: usize| {
            let is_initial = word(at).chars().count() == 1 && word(at) != "I";
            (is_capitalized(word(at)) || (is_caseless && is_initial))
                && !word(at).contains(char::is_numeric)
                && !is_among(word(at), TITLES)
                && (is_initial || !is_common(word(at)))
        };
        // Where a name is announced, it needs no capital.
        let is_plain = |at: usize| {
            may_be_name(at)
                || (word(at).chars().all(char::is_alphabetic)
                    && !is_common(word(at))
                    && !is_among(word(at), TITLES))
        };
        let is_found = |at: usize| {
            found
                .get(found.partition_point(|it| it.end <= words[at].start))
                .is_some_and(|it| it.start < words[at].end)
        };
        let is_titled = |at: usize| {
            // "MS Word" and "miss Christmas" have no title.
            let title = word(at - 1);
            is_among(title, TITLES)
                && is_joined(at - 1)
                && title != "MS"
                && (is_caseless || is_capitalized(title) || is_among(title, "dr mr mrs"))
        };
        let is_introduced = |at: usize| {
            let before = text
                [text.ceil_char_boundary(words[at].start.saturating_sub(24))..words[at].start]
                .to_lowercase();
            ["my name is", "name's", "last name is", "first name is"]
                .iter()
                .any(|it| before.trim_end().ends_with(it))
        };
        let is_name = |at: usize| {
            (is_found(at) && !is_among(word(at), TITLES))
                || self.known.contains(word(at))
                || (may_be_name(at) && at > 0 && is_titled(at))
                || (is_plain(at)
                    && (is_introduced(at)
                        || (at > 0
                            && is_joined(at - 1)
                            && is_plain(at - 1)
                            && is_introduced(at - 1))))
        };

        let (mut names, mut at) = (Vec::new(), 0);
        while let Some(found) = (at..words.len()).find(|it| is_name(*it)) {
            // A word that opens a sentence has its capital for that reason.
            let opens = |at: usize| {
                at > 0
                    && text[words[at - 1].end..words[at].start].contains(['.', '!', '?'])
                    && !is_joined(at - 1)
            };
            let leads = |it: &usize| {
                is_joined(*it)
                    && may_be_name(*it)
                    && (word(*it).len() == 1 || (*it > 0 && !opens(*it)))
            };
            let first = (at..found).rev().take(2).take_while(leads).last().unwrap_or(found);
            at = found + 1;
            while is_joined(at - 1)
                && (is_name(at)
                    || (at < found + 4 && may_be_name(at))
                    || (is_among(word(at), PARTICLES)
                        && is_joined(at)
                        && is_capitalized(word(at + 1))))
            {
                at += 1;
            }
            // Without capitals, "my bill" looks like a name.
            let is_thing = is_caseless
                && at == first + 1
                && first > 0
                && is_among(word(first - 1), "a my our the your");
            names.extend((!is_thing).then(|| words[first].start..words[at - 1].end));
        }
        names
    }
}

fn spans<'a>(entities: &'a [Entity], kind: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    entities.iter().filter(move |it| it.kind == kind).map(|it| it.start as usize..it.end as usize)
}

/// Recognizers rely on capitals, which chats lack and cards have too many of, and stumble over a mail's quote marks.
/// Every word keeps its offset.
fn in_usual_case(text: &str) -> String {
    let (mut usual, is_caseless) = (text.replace('>', " "), !text.contains(char::is_uppercase));
    for span in words::of(text) {
        let (word, is_common) = (&text[span.clone()], is_common(&text[span.clone()]));
        if (is_caseless && !is_common) || (word.len() > 2 && !word.contains(char::is_lowercase)) {
            let mut letters = word.chars();
            let first = letters.next().into_iter().flat_map(char::to_uppercase);
            let titled = String::from_iter(first.chain(letters.flat_map(char::to_lowercase)));
            if titled.len() == word.len() {
                usual.replace_range(span, &titled);
            }
        }
    }
    usual
}
