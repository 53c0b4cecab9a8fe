//! Logs: records in compressed blocks, and an index that leads from an id to its blocks.
//!
//! [`block`], [`tables`] and [`index`] serve both the decision log and the experiments' journal. The
//! rest is the decision log.

pub mod block;
pub mod cards;
pub mod event;
pub mod expiry;
pub mod index;
pub mod recordings;
pub mod search;
pub mod shadows;
pub mod tables;
pub mod writer;
