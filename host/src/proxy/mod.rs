//! A call's way from the caller to the agent and back. Start at [`pipeline`], which shows all of it.

mod access_log;
mod assignment;
mod auth;
mod consultation;
mod context;
mod cors;
mod decide;
mod dry_run;
mod effects;
mod endpoints;
mod error;
mod evaluation;
mod failure_capture;
mod file_names;
mod finish;
mod guard;
mod headers;
mod inbound;
mod members;
mod ownership;
mod persist;
mod phases;
mod pipeline;
mod quota;
mod request_id;
mod router;
mod segments;
mod session;
mod shadow;
mod subrequest;
mod task_client;
mod telemetry;
mod version;

pub use dry_run::{DryRun, DryRunResult};
pub use evaluation::{EvalArm, EvalResult};
pub use router::{handle, turn_away};
