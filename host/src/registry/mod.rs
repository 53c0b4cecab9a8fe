//! Publishes components to OCI registries and pulls them, in the CNCF's layout for Wasm artifacts.
//!
//! It knows nothing of which version serves.

mod artifact;
mod auth;
mod client;
mod response;

pub use artifact::{Layer, publish, resolve};
pub use client::Repository;
