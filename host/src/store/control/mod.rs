//! What operators and rollouts decide, and every replica must follow: pushes, stops, promotions and probes.

pub mod experiments;
mod policies;
mod probes;
