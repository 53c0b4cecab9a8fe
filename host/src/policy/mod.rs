//! Policies: the sandbox that runs them, the plans they return, and the set that is live.
//!
//! Depends on `a2a` and `config`. The host knows nothing of what any policy decides.

mod build;
mod bundled;
mod catalog;
mod component;
mod gist;
mod guest;
mod history;
mod host;
mod interface;
mod output;
mod plan;
mod question;
mod recording;
mod run;
mod sandbox;
mod ticker;
mod watch;

pub use build::{Build, MAX_COMPONENT_BYTES, read_component};
pub use bundled::BUNDLED;
pub use catalog::{Catalog, PolicySet, PolicyStatus, Unusable};
pub use component::{Origin, Policy, Urgency};
pub use gist::Gist;
pub use history::{Change, Event, History};
pub use interface::WIT;
pub use plan::{Action, Decision, Plan, Refusal, RefusalKind};
pub use question::{Ask, Caller, Candidate, Health, Load, Question, Surroundings};
pub use recording::Recording;
pub use run::{Failure, Run};
pub use sandbox::Sandbox;
pub use watch::{Hint, Listing, Watcher};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "policy",
        imports: { default: trappable },
        exports: { default: async },
        additional_derives: [serde::Serialize, serde::Deserialize],
    });
}
