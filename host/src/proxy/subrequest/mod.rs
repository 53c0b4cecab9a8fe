//! Messages that the proxy sends by itself: to a specialist, or in an evaluation.
//!
//! They go through the same pipeline as a caller's, and the proxy waits for their answers.

mod message;
mod task_client;

pub use message::{RunSubrequest, Subrequest};
pub use task_client::TaskClient;
