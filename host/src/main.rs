//! modalgate: a reverse proxy for A2A agents, routed by WebAssembly policies.
//!
//! To follow a message from socket to socket, start at `proxy/pipeline.rs`.

mod a2a;
mod admin;
mod authoring;
mod cli;
mod config;
#[cfg(feature = "models")]
mod demo;
mod eval;
mod experiment;
mod gateway;
mod grpc;
#[cfg(feature = "models")]
mod inference;
mod net;
mod policy;
mod probe;
mod proxy;
mod registry;
mod samples;
mod services;
mod state;
mod store;
mod telemetry;
mod transcode;
mod upstream;

#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[expect(unsafe_code, reason = "it changes the environment")]
fn main() -> std::process::ExitCode {
    // SAFETY: no thread has been started.
    unsafe { net::outbound::exempt_loopback() };
    cli::run()
}
