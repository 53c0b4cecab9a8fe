//! Listeners, worker threads, connection pools, bodies and the memory that they take, and a cache for replies.
//!
//! It knows nothing of A2A, and depends on no other folder.

pub mod body;
pub mod buffer;
pub mod cache;
pub mod client;
pub mod connector;
pub mod guard;
pub mod headers;
mod http2;
pub mod listener;
pub mod oauth;
pub mod offload;
pub mod outbound;
mod pool;
pub mod shutdown;
pub mod workers;
mod write_timeout;

pub use body::Response;
pub use listener::Peer;
