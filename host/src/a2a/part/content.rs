//! What a part holds.

use bytes::Bytes;

use crate::a2a::payload::Payload;

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    /// A JSON string, quotes included.
    Text(Bytes),
    /// Any JSON value.
    Data(Bytes),
    Inline(Payload),
    Url(String),
    /// Only its size is known, as in a record that was made without capture.
    Withheld(usize),
}
