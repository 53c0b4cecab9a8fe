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

fn main() -> std::process::ExitCode {
    cli::run()
}
