//! The phases of a call, in order. Callers' calls, consultations, evaluations and dry runs all go through these.
//!
//! Steps that most calls skip are boxed, since a call's state is as large as its largest step's.

pub mod admit;
pub mod forward;
pub mod respond;
pub mod route;
