//! Tests what an agent's card claims, by calling the agent.

mod claims;
mod conduct;
mod plan;
mod replay;
mod report;
mod run;
mod samples;
mod subject;

pub use plan::{Plan, Texts};
pub use replay::replay;
pub use report::{Outcome, Report};
pub use run::run;
