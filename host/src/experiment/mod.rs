//! Experiments: which arm a unit gets, what the arms' results allow one to say, and when a rollout moves.
//!
//! Pure functions, with no I/O. It depends on no other folder.

mod analysis;
mod completion;
mod design;
pub mod estimate;
mod guardrail;
mod history;
pub mod latency;
pub mod metric;
pub mod report;
pub mod rollout;
#[cfg(test)]
mod rollout_tests;
pub mod segment;
mod stats;
mod sums;
#[cfg(test)]
mod tests;
mod timeline;
mod totals;
mod unit;
mod verdict;
mod warnings;

pub use design::{Arm, Design, Enrolment, Hold, Rollout, Stops, fingerprint};
pub use history::{Event, History, Running, Told, What};
pub use timeline::EXACT_TIMELINE_UNITS;
pub use totals::Totals;
pub use unit::{Counted, Outcome, Request, Unit};
