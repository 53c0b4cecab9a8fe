//! modalgate: a reverse proxy for A2A agents, routed by WebAssembly policies.

mod a2a;
mod admin;
mod authoring;
mod cli;
mod client;
mod config;
mod demo;
mod eval;
mod experiment;
mod policy;
mod probe;
mod proxy;
mod store;
mod transcode;

/// It reuses the pages of large bodies and tensors, where the system's maps them afresh each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::run()
}
