//! One string, number or key that a sender wrote, and where it lies.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Follows an object's path, to make the path of one of its keys.
pub const KEY: &str = "#key";

/// A key is repeated in the path of all that lies under it.
pub const MAX_KEY_IN_PATH: usize = 64;

/// A string, a number or a key. One that comes from a recording has only its path and its value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SenderField {
    pub path: String,
    pub value: String,
    /// Where it lies in its JSON or, for a piece of a URL, where the URL does.
    #[serde(skip)]
    pub(in crate::a2a) span: Range<usize>,
    /// Where it lies in its URL.
    #[serde(skip)]
    pub(super) piece: Option<Range<usize>>,
    #[serde(skip)]
    pub(in crate::a2a) is_edited: bool,
}

impl SenderField {
    /// About what it takes in memory.
    pub(in crate::a2a) fn bytes(&self) -> usize {
        size_of::<Self>() + self.path.len() + self.value.len()
    }

    pub(super) fn is_key(&self) -> bool {
        self.piece.is_none() && self.path.ends_with(KEY)
    }
}
