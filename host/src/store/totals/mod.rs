//! Experiments' data: the journal of their requests, feedback, and the running totals of both.
//!
//! A message commits one entry to the journal, in an open block. Any replica later folds open blocks
//! into the totals, and seals them in the same transaction, so each entry counts exactly once.

pub mod checkpoint;
mod count;
pub mod entry;
mod expiry;
pub mod feedback;
mod fold;
mod latencies;
mod ledger;
mod lookup;
pub mod phases;
pub mod results;
