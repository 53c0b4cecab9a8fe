//! The A2A protocol: wire shapes, cards and media types.
//!
//! Everything here is a pure function of bytes. It does no I/O and depends on no other folder.

pub mod call;
pub mod card;
pub mod error;
mod fields;
pub mod media;
pub mod message;
pub mod part;
pub mod payload;
pub mod reply;
mod scanner;
pub mod splice;
pub mod sse;

/// The protocol version that modalgate speaks, as the `A2A-Version` header spells it.
pub const VERSION: &str = "1.0";
pub const VERSION_HEADER: &str = "a2a-version";

#[cfg(test)]
mod tests;
