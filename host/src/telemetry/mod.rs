//! Metrics, spans and the log. None of them ever waits for its reader.

mod family;
pub mod log;
mod metrics;
pub mod otlp;
mod trace;
pub mod traffic;

pub use metrics::{CallSample, Metrics, PolicyResult, PolicySeries, RouteSeries};
pub use trace::Span;
