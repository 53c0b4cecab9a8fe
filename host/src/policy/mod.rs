//! Policies: the sandbox that runs them, the plans they return, and the set that is live.
//!
//! The host knows nothing of what any policy decides.

mod bindings;
mod build;
mod bundled;
mod call;
mod catalog;
mod code_cache;
mod compiler;
mod component;
mod crash;
mod entity;
mod failures;
mod guest;
mod history;
mod host;
mod input;
mod instances;
mod interface;
mod linked;
mod options;
mod output;
mod plan;
mod query;
mod recording;
mod request;
mod run;
mod sandbox;
mod scheduler;
mod summary;
mod ticker;
mod watch;

pub use build::{Build, MAX_COMPONENT_BYTES, read_component};
pub use bundled::BUNDLED;
pub use call::{Answer, Calls, HostCall};
pub use catalog::{Catalog, Elsewhere, PolicySet, PolicyStatus, Pulled, Unusable};
pub use compiler::Tiers;
pub use component::{Origin, Policy};
pub use entity::Entity;
pub use history::{Change, Event, History};
pub use input::{Caller, Candidate, Health, HostEnv, Load, PolicyInput, Prices};
pub use interface::WIT;
pub use options::{Options, Quota};
pub use plan::{Action, ActionKind, Decision, Plan, Refusal, RefusalKind};
pub use query::{Fact, HostQuery};
pub use recording::{MAX_CAPTURED_BYTES, Recording};
pub use run::{Failure, Run};
pub use sandbox::Sandbox;
pub use scheduler::Urgency;
pub use summary::DecisionSummary;
pub use watch::{Hint, Listing, Watcher};
