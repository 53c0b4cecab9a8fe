//! `modalgate policy`: from a new project to a version in service.

mod component;
mod project;
mod publish;
mod release;
mod replay;
mod trial;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Start a policy's project in a new folder
    New(project::New),
    /// Build a project into a component
    Build(project::Build),
    /// Run a component against its cases, with no server
    Test(trial::Test),
    /// Measure a component's time and memory for each decision
    Bench(trial::Bench),
    /// Show a component's digest, interface version and imports
    Inspect(component::Inspect),
    /// Upload a component to a running proxy
    Push(release::Push),
    /// Upload a component to an OCI registry, from which proxies pull it
    Publish(publish::Options),
    /// Show a running proxy's policies and their history
    List(release::List),
    /// Go back to a policy's earlier version
    Rollback(release::Rollback),
    /// Forget a policy's pushed versions and their history
    Remove(release::Remove),
    /// Show what a component would change in a proxy's recorded decisions
    Replay(replay::Options),
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::New(options) => project::new(options),
        Command::Build(options) => project::build(options),
        Command::Test(options) => trial::test(options).await,
        Command::Bench(options) => trial::bench(options).await,
        Command::Inspect(options) => component::inspect(options),
        Command::Push(options) => release::push(options).await,
        Command::Publish(options) => publish::run(options).await,
        Command::Remove(options) => release::remove(options).await,
        Command::List(options) => release::list(options).await,
        Command::Rollback(options) => release::rollback(options).await,
        Command::Replay(options) => replay::run(options).await,
    }
}
