//! Asks the policy about a message, and does to each part what its plan says.

mod asking;
mod host_env;
mod masking;
mod policy_run;
mod transcoding;
mod warm_up;

pub use asking::has_task;
pub use policy_run::{Outgoing, PolicyRun, plan_of};
pub use warm_up::warm_up;
