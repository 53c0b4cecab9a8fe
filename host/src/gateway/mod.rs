//! The running configuration: its snapshot, reloads, pushed and pulled versions, and background work.
//!
//! It knows nothing of any one call.

pub mod auth;
pub mod background;
mod backlog;
mod experiments;
mod feedback;
pub mod files;
mod guards;
mod hidden;
mod notifications;
mod outbox;
mod overrides;
pub mod phase;
mod pushed;
mod reload;
mod rollouts;
mod route;
mod selectors;
mod snapshot;
mod sources;
mod state;
mod sync;
mod units;
mod webhooks;

pub use background::STOP_POLL;
pub use experiments::Reading;
pub use feedback::Counted;
pub use reload::{Loaded, Reloader};
pub use route::{BoundPolicy, Guard, PolicyConfig, Route, RouteExperiment};
pub use snapshot::Snapshot;
pub use state::Gateway;
