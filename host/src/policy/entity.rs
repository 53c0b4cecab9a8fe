//! A name that the recognizer has found in a text.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entity {
    pub kind: String,
    /// In bytes.
    pub start: u32,
    pub end: u32,
    pub score: f32,
}
