//! A call's way from the caller to the agent and back. Start at [`pipeline`], which shows all of it.

mod assignment;
mod attempts;
mod auth;
mod call_log;
mod context;
mod cors;
mod decide;
mod dry_run;
mod endpoints;
mod error;
mod evaluation;
mod failure_capture;
mod forward;
mod guard;
mod headers;
mod inbound;
mod ownership;
mod pending_writes;
mod pipeline;
mod quota;
mod request_id;
mod respond;
mod router;
mod segments;
mod shadow;
mod subrequest;
mod task_client;
mod version;

pub use dry_run::{DryRun, DryRunResult};
pub use evaluation::{EvalArm, EvalResult};
pub use router::{handle, turn_away};
