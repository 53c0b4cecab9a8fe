//! Paired evaluation: the same tasks through several policies, and what the results allow one to say.

mod comparison;
mod curve;
mod grading;
mod labels;
mod ledger;
mod lines;
mod outcome;
pub mod page;
mod plot;
mod run;
mod stats;
mod summary;
mod task;

pub use comparison::{Comparison, Pairing};
pub use curve::Curve;
pub use grading::{Grading, Matching};
pub use ledger::{Ledger, Resume};
pub use outcome::Results;
pub use run::{Arm, Feedback, run};
pub use summary::Grid;
pub use task::Task;
