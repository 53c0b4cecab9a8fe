//! Experiments: which arm a unit gets, and what the arms' results allow one to say.
//!
//! Pure functions, with no I/O. It depends on no other folder.

mod analysis;
mod design;
pub mod guardrail;
pub mod metric;
pub mod report;
mod stats;
mod tally;
#[cfg(test)]
mod tests;
mod verdict;

pub use design::{Arm, Design, Enrolment, Stops};
pub use stats::Moments;
pub use tally::{Outcome, Request, Tally};
