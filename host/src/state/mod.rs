//! What policies remember: values, counts and outcomes. It does no I/O.
//!
//! Decisions read and write memory alone. `gateway/sync.rs` exchanges the changes with the store.

mod entries;
mod outcomes;
mod scope;
mod scopes;

pub use entries::{Key, Row};
pub use outcomes::{LATEST, Observation, Tally};
pub use scope::{Changes, Refusal, Scope};
pub use scopes::State;
