//! The A2A protocol in each generation: wire shapes, cards, media types and translation.
//!
//! It does no I/O and depends on no other folder.

pub mod accumulator;
mod alignment;
mod artifacts;
pub mod call;
pub mod card;
pub mod chunks;
pub mod credentials;
pub mod envelope;
pub mod error;
pub mod failure_dump;
mod fields;
pub mod held_event;
pub mod history;
pub mod ids;
pub mod join;
pub mod json;
pub mod listing;
pub mod media;
pub mod message;
pub mod message_fields;
mod params;
pub mod part;
pub mod patch;
pub mod payload;
pub mod protocol;
pub mod push;
pub mod reply;
pub mod reply_buffer;
pub mod reply_index;
pub mod reply_run;
pub mod reply_sequence;
pub mod rest;
pub mod scanner;
pub mod sender_fields;
pub mod splice;
pub mod sse;
pub mod task_state;
pub mod task_view;
pub mod translate;
pub mod usage;

/// The current version, as the `A2A-Version` header spells it.
pub const VERSION: &str = "1.0";
pub const VERSION_HEADER: &str = "a2a-version";

#[cfg(test)]
mod invariants;
#[cfg(test)]
mod tests;
