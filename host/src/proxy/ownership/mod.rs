//! Whose task or context a call is about, which agent has it, and under what name.
//!
//! The store is asked in a group, under `[auth]`, and between 0.1 and a later generation.

mod claim;
mod known;
mod look_up;
mod rows;
mod write;

pub use known::Ownership;
pub use look_up::look_up;
pub use write::OwnershipWrite;
