//! The command line: one file for each command. It may use every other folder.

mod admin;
#[cfg(test)]
mod allocations;
mod check;
mod config;
mod credentials;
mod decisions;
#[cfg(feature = "models")]
mod demo;
mod eval;
mod experiment;
mod host;
#[cfg(feature = "models")]
mod models;
mod output;
mod policy;
mod probe;
mod recordings;
mod report;
mod send;
mod serve;
mod state;
mod usage;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Config, schema};
use crate::telemetry::log;
#[cfg(feature = "media")]
use crate::transcode::{document, program};

/// A reverse proxy for A2A agents, routed by hot-reloaded WebAssembly policies
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    Serve(serve::Options),
    /// Run the proxy with built-in agents, and show what it does
    #[cfg(feature = "models")]
    Demo(demo::Options),
    /// Validate a configuration and the policies that it uses
    Check(check::Options),
    /// Send a message to an agent and print the reply
    Send(send::Options),
    /// Test what an agent's card claims
    Probe(Box<probe::Options>),
    /// Write, try, release and roll back policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Show or clear what policies remember
    State(state::Options),
    /// Find messages in the decision log
    Decisions(Box<decisions::Options>),
    /// Show what messages have cost, by caller, agent or arm
    Usage(usage::Options),
    /// Report on, export, stop, resume or promote an experiment
    Experiment(experiment::Options),
    /// Run the same tasks through several policies, and compare the results
    #[command(subcommand)]
    Eval(eval::Command),
    /// Manage the embedded models
    #[cfg(feature = "models")]
    #[command(subcommand)]
    Models(models::Command),
    #[cfg(not(feature = "models"))]
    #[command(name = "demo", alias = "models", hide = true)]
    NeedsModels {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Print the JSON Schema of modalgate.toml, for editors
    Schema,
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    #[cfg(feature = "media")]
    #[command(name = document::child::COMMAND, hide = true)]
    ReadDocument,
    #[cfg(feature = "media")]
    #[command(name = program::COMMAND, hide = true)]
    RunLimited { memory: u64, seconds: u64, line: Vec<std::ffi::OsString> },
}

pub fn run() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(options) => block_on(serve::run(options)),
        #[cfg(feature = "models")]
        Command::Demo(options) => block_on(demo::run(options)),
        Command::Check(options) => block_on(check::run(options)),
        Command::Send(options) => block_on(send::run(options)),
        Command::Probe(options) => block_on(probe::run(*options)),
        Command::Policy(command) => block_on(policy::run(command)),
        Command::State(options) => block_on(state::run(options)),
        Command::Decisions(options) => block_on(decisions::run(*options)),
        Command::Usage(options) => block_on(usage::run(options)),
        Command::Experiment(options) => block_on(experiment::run(options)),
        Command::Eval(command) => block_on(eval::run(command)),
        #[cfg(feature = "models")]
        Command::Models(command) => block_on(models::run(command)),
        #[cfg(not(feature = "models"))]
        Command::NeedsModels { .. } => Err(crate::transcode::Missing::Models.into()),
        Command::Schema => {
            output::say_json(&schema::of::<Config>());
            Ok(())
        }
        Command::Completions { shell } => completions(shell),
        #[cfg(feature = "media")]
        Command::ReadDocument => document::child::serve(),
        #[cfg(feature = "media")]
        Command::RunLimited { memory, seconds, line } => {
            program::exec(memory, seconds, &line).map(drop)
        }
    };
    log::flush();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator offers hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("modalgate").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "modalgate", &mut script);
    output::say(String::from_utf8(script)?);
    Ok(())
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        // Handled, so that a write past `ulimit -f` fails as on a full disk, and ends nothing else.
        let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
        command.await
    });
    // A model that is still loading must not delay the exit.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    /// Clap checks this only in debug builds, and otherwise gives one argument the other's value.
    #[test]
    fn no_two_arguments_of_a_command_share_an_id() {
        let mut commands = vec![super::Cli::command()];
        while let Some(command) = commands.pop() {
            let mut ids = std::collections::HashSet::new();
            for argument in command.get_arguments() {
                assert!(ids.insert(argument.get_id()), "{command}: {}", argument.get_id());
            }
            let global = Vec::from_iter(command.get_arguments().filter(|it| it.is_global_set()));
            let inner = command.get_subcommands().cloned();
            commands.extend(inner.map(|it| it.args(global.iter().copied())));
        }
    }
}
