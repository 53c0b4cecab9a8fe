//! What the readers of all office formats say alike.

use std::fmt::Display;

use crate::transcode::error::Error;

/// Whether a link's `target` lies outside the document, and is more than its `text` says.
pub fn is_worth_giving(target: &str, text: &str) -> bool {
    target
        .split_once(':')
        .is_some_and(|(scheme, rest)| !scheme.starts_with('#') && !text.contains(rest))
}

pub fn unreadable(cause: impl Display) -> Error {
    Error::Unreadable(format!("cannot read the document: {cause}"))
}
