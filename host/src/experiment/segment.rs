//! The kinds of unit that a report tells apart.

use std::collections::BTreeMap;
use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// An experiment may have this many keys, and a report tells this many values of each apart.
pub const MAX_KEYS: usize = 8;
pub const MAX_VALUES: usize = 20;
/// The totals tell more apart, so that the report's are the largest and not just the first.
pub const MAX_COUNTED_VALUES: usize = 256;
pub const MAX_VALUE_BYTES: usize = 100;

/// For a message that has no such value, and for the values that are too small to be told apart.
pub const NONE: &str = "(none)";
pub const OTHER: &str = "(other)";

/// A value for each key.
pub type Segments = BTreeMap<CompactString, CompactString>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Key {
    Modality,
    Priority,
    Agent,
    Header(String),
    Metadata(String),
    Claim(String),
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(match text.split_once(':').filter(|(_, name)| !name.is_empty()).unwrap_or((&text, "")) {
            ("modality", "") => Self::Modality,
            ("priority", "") => Self::Priority,
            ("agent", "") => Self::Agent,
            ("header", name) if !name.is_empty() => Self::Header(name.into()),
            ("metadata", name) if !name.is_empty() => Self::Metadata(name.into()),
            ("claim", name) if !name.is_empty() => Self::Claim(name.into()),
            _ => {
                return Err(format!(
                    "{text:?} is no segment; give modality, priority, agent, header:NAME, metadata:KEY or claim:NAME"
                ));
            }
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Modality => formatter.write_str("modality"),
            Self::Priority => formatter.write_str("priority"),
            Self::Agent => formatter.write_str("agent"),
            Self::Header(name) => write!(formatter, "header:{name}"),
            Self::Metadata(name) => write!(formatter, "metadata:{name}"),
            Self::Claim(name) => write!(formatter, "claim:{name}"),
        }
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}
