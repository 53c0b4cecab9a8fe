//! Policies: the sandbox that runs them, the plans they return, and the set that is live.
//!
//! Depends on `a2a` and `config`. The host knows nothing of what any policy decides.

mod bundled;
mod catalog;
mod component;
mod guest;
mod output;
mod plan;
mod sandbox;
mod ticker;
mod watch;

pub use bundled::BUNDLED;
pub use catalog::{Catalog, PolicySet, PolicyStatus, Unusable};
pub use component::{Failure, Policy};
pub use guest::{Candidate, Question};
pub use plan::{Action, Decision, Plan, Refusal, RefusalKind};
pub use sandbox::Sandbox;
pub use watch::{Hint, Listing, Watcher};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "policy",
        imports: { default: trappable },
        exports: { default: async },
    });
}
