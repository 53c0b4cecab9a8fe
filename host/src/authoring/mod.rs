//! What a policy's author does with no server: start a project, build it and try it.

pub mod bench;
mod bindings;
mod case_env;
mod case_part;
pub mod cases;
mod expectation;
mod language;
mod local;
mod project;
mod quickjs;
pub mod replay;
mod tool;
mod toolchains;
mod workflow;

pub use language::Language;
pub use local::{name_of, sandbox};
pub use project::Project;
