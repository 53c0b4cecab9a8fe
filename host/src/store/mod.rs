//! The store that replicas share, in SQLite or PostgreSQL, with the same SQL for both.
//!
//! Nothing here may hold up routing for long: every wait on the request path is bounded, and skipped
//! while the store is known to be down.

mod backfill;
mod bindings;
mod cards;
mod commit;
mod counting;
mod database;
mod events;
mod handle;
mod keys;
mod labels;
mod ledger;
mod log;
mod owners;
mod packing;
mod phases;
mod policies;
mod probes;
mod record;
mod recordings;
mod results;
mod retention;
mod rows;
mod search;
mod shadows;
mod state;
mod tunnel;
mod values;

pub use bindings::{Binding, Feedback, Id, MAX_FEEDBACK, Origin, TaskState};
pub use commit::Write;
pub use database::{Error, Purpose, promptly};
pub use events::Unsent;
pub use handle::Store;
pub use labels::{Labelled, Labels};
pub use owners::{Listing, Owned, Owner};
pub use record::{
    AttemptRecord, DecisionRecord, Failure, GuardRecord, GuardResult, PartDecision, Shadow,
    milliseconds,
};
pub use recordings::{Recorded, RecordingFilter, Recordings};
pub use results::Phase;
pub use retention::Swept;
pub use search::{ErrorFilter, Search};
pub use shadows::ShadowReport;
pub use state::Cursor;
pub use values::{key, now};
