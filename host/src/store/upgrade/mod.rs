//! Moves the rows of store formats 1 to 7 into blocks, a page at a time and while the proxy serves.
//!
//! A page is deleted in the transaction that writes its blocks, so the work survives a restart and
//! replicas can share it.

pub mod bindings;
mod decisions;
pub mod packing;
