//! The values of one conversation, and the numbered placeholders that stand for them.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::find::Kind;

/// As JSON, they must fit in one value of the state.
const MAX_BYTES: usize = 60 << 10;

/// In bytes, that of the longest placeholder.
const LONGEST: usize = 24;

pub enum Ledger {
    /// Masks have no numbers, and nothing is restored.
    Off,
    /// On the way to the agent.
    Numbering(Values),
    /// On the way back, until it is clear that the values are needed.
    Unread {
        has_placeholder: bool,
    },
    Restoring(Values),
}

#[derive(Default)]
pub struct Values {
    /// How many numbers are left out before the first.
    skipped: usize,
    /// By the name of their kind in lower case.
    lists: BTreeMap<String, Vec<String>>,
    numbers: HashMap<(String, String), usize>,
    bytes: usize,
}

impl Values {
    pub fn after(skipped: usize) -> Self {
        Self { skipped, ..Self::default() }
    }

    pub fn from_json(json: &str) -> Self {
        let (skipped, lists): (usize, BTreeMap<String, Vec<String>>) =
            serde_json::from_str(json).unwrap_or_default();
        let numbers = lists.iter().flat_map(|(kind, list)| {
            (skipped + 1..)
                .zip(list)
                .map(|(number, it)| ((kind.clone(), essence(kind, it)), number))
        });
        Self { skipped, numbers: numbers.collect(), lists, bytes: json.len() }
    }

    /// None if there are none.
    pub fn to_json(&self) -> Option<String> {
        (!self.lists.is_empty()).then(|| serde_json::json!([self.skipped, self.lists]).to_string())
    }

    pub fn people(&self) -> &[String] {
        self.lists.get(Kind::Person.name()).map_or(&[], |it| it)
    }
}

impl Ledger {
    /// None where the value gets a plain mask, as it does once the ledger is full.
    pub fn number_of(&mut self, kind: Kind, value: &str) -> Option<usize> {
        let Self::Numbering(Values { skipped, lists, numbers, bytes }) = self else { return None };
        let kind = kind.name().to_lowercase();
        let key = (kind.clone(), essence(&kind, value));
        if let Some(number) = numbers.get(&key) {
            return Some(*number);
        }
        let size = serde_json::Value::from(value).to_string().len() + 1;
        (*bytes + size <= MAX_BYTES).then(|| {
            let list = lists.entry(kind).or_default();
            list.push(value.into());
            *bytes += size;
            *numbers.entry(key).or_insert(*skipped + list.len())
        })
    }

    /// Models often change a placeholder's case.
    pub fn value_of(&self, placeholder: &str) -> Option<&str> {
        let Self::Restoring(values) = self else { return None };
        let (kind, number) = read(placeholder)?;
        Some(values.lists.get(&kind.to_lowercase())?.get(number.checked_sub(values.skipped + 1)?)?)
    }

    /// Where those lie that have a value.
    pub fn placeholders(&mut self, text: &str) -> impl Iterator<Item = Range<usize>> + use<> {
        let mut found = Vec::new();
        for (start, _) in if self.is_on_reply() { text } else { "" }.match_indices('[') {
            let Some(length) = text[start..].bytes().take(LONGEST).position(|it| it == b']') else {
                continue;
            };
            let span = start..start + length + 1;
            match self {
                Self::Unread { has_placeholder } => *has_placeholder |= read(&text[span]).is_some(),
                _ => found.extend(self.value_of(&text[span.clone()]).map(|_| span)),
            }
        }
        found.into_iter()
    }

    /// Where the text ends in what could be the start of one.
    pub fn begun_placeholder(&self, text: &str) -> Option<usize> {
        let start = text.rfind('[').filter(|at| self.is_on_reply() && text.len() - at < LONGEST)?;
        let begun =
            text[start + 1..].trim_end_matches(|it: char| it.is_ascii_digit()).to_lowercase();
        Kind::ALL
            .iter()
            .any(|it| format!("{} ", it.name().to_lowercase()).starts_with(&begun))
            .then_some(start)
    }

    fn is_on_reply(&self) -> bool {
        matches!(self, Self::Unread { .. } | Self::Restoring(_))
    }
}

/// A placeholder's kind and number.
fn read(placeholder: &str) -> Option<(&str, usize)> {
    let (kind, number) = placeholder.strip_prefix('[')?.strip_suffix(']')?.rsplit_once(' ')?;
    Some((kind, number.parse().ok()?))
}

/// What is the same however a value of a kind is written. In an IP address or a pattern's match, every mark counts.
fn essence(kind: &str, value: &str) -> String {
    let is = |kinds: &[Kind]| kinds.iter().any(|it| it.name().eq_ignore_ascii_case(kind));
    if is(&[Kind::Card, Kind::Iban, Kind::Ssn, Kind::Phone]) {
        value.replace(|it: char| !it.is_alphanumeric(), "").to_lowercase()
    } else if is(&[Kind::Pattern]) {
        value.into()
    } else {
        Vec::from_iter(value.split_whitespace()).join(" ").to_lowercase()
    }
}
