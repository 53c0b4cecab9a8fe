//! What policies may ask beyond the proxy: configured HTTP services, and the embedder behind `similarity`.

#[cfg(feature = "models")]
mod bert;
mod configured;
mod embedder;
mod failure;
mod path;
mod service;
mod slots;

pub use configured::Services;
pub use failure::Failure;
pub use service::Asker;
