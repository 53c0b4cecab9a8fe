//! The host's protocol code, which has no public API of its own, and what must hold for it.
#![expect(dead_code, unused_imports, reason = "the targets reach only some of it")]

#[path = "../host/src/a2a/mod.rs"]
mod a2a;

#[path = "../host/src/a2a/invariants.rs"]
pub mod invariants;

// In the host, `invariants` lies beside these.
use a2a::*;
