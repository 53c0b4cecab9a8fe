//! The store that replicas share, in SQLite or PostgreSQL, with the same SQL for both.
//!
//! Nothing here may hold up routing for long: every wait on the request path is bounded, and skipped
//! while the store is known to be down.

mod bindings;
mod cards;
mod commit;
mod database;
mod decisions;
mod experiments;
mod handle;
mod labels;
mod log;
mod owners;
mod packing;
mod policies;
mod probes;
mod record;
mod recordings;
mod results;
mod retention;
mod rows;
mod state;
mod values;

pub use bindings::{Binding, Feedback, Id, TaskState};
pub use commit::Write;
pub use database::{Error, Purpose, promptly};
pub use decisions::ShadowReport;
pub use handle::Store;
pub use labels::{Labelled, Labels};
pub use owners::{Listing, Owned, Owner};
pub use record::{
    AttemptRecord, DecisionRecord, Failure, GuardRecord, GuardResult, PartDecision, Shadow,
};
pub use recordings::{Recorded, RecordingFilter, Recordings};
pub use state::Cursor;
pub use values::{key, now};
