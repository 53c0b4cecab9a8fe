//! The store that replicas share, in SQLite or PostgreSQL, with the same SQL for both.
//!
//! Nothing here may hold up routing for long: every wait on the request path is bounded, and skipped
//! while the store is known to be down.

mod charged_tasks;
mod commit;
mod control;
mod database;
mod error;
mod handle;
mod health;
mod labels;
mod log;
mod owners;
mod primary;
mod retention;
mod rows;
mod secrets;
mod state;
mod totals;
mod tunnel;
mod upgrade;
mod usage;
mod values;
mod webhook_chunks;
mod webhooks;
mod writes;

pub use charged_tasks::{Budget, Payer, TaskReport};
pub use control::experiments::Unsent;
pub use database::Purpose;
pub use error::{Error, look_up, with_timeout};
pub use handle::Store;
pub use health::Status;
pub use labels::{DRAWN, Labelled, Labels};
pub use log::event::{
    AttemptRecord, ByteCounts, DecisionRecord, Event, Failure, GuardRecord, GuardResult,
    PartDecision, Recordings, Shadow, milliseconds, profile,
};
pub use log::recordings::{Recorded, RecordingFilter, RecordingPage, Trial};
pub use log::search::{ErrorFilter, Search};
pub use log::shadows::ShadowReport;
pub use owners::{Listing, Owned, Owner};
pub use state::Cursor;
pub use totals::entry::{Binding, Id, Origin, TaskUpdate};
pub use totals::feedback::{Feedback, MAX_FEEDBACK};
pub use totals::results::Phase;
pub use usage::{Account, By, Money};
pub use values::{RequestUuid, into_key, key, now};
pub use webhooks::{Delivery, Registered, Registration};
pub use writes::Write;
