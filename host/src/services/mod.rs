//! What policies may ask beyond the proxy: configured HTTP services, the embedder and the recognizer.

#[cfg(feature = "models")]
mod bert;
mod configured;
mod embedder;
mod endpoint;
mod failure;
mod path;
mod recognizer;
mod remote_embedder;
mod service;
mod slots;
#[cfg(feature = "models")]
mod tagger;

pub use configured::Services;
pub use failure::Failure;
pub use service::Asker;
