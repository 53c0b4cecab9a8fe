//! The command line: one file for each command. It may use every other folder.

mod admin;
mod check;
mod credentials;
mod demo;
mod eval;
mod experiment;
mod host;
mod logging;
mod models;
mod output;
mod policy;
mod probe;
mod send;
mod serve;
mod telemetry;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::{self, HttpUrl, Source};
use crate::transcode::document;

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
    Demo(demo::Options),
    /// Validate a configuration and the policies that it uses
    Check(check::Options),
    /// Send a message to an agent and print the reply
    Send(send::Options),
    /// Test what an agent's card claims
    Probe(Box<probe::Options>),
    /// Write, try, push and roll back policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Report on, stop or resume an experiment
    Experiment(experiment::Options),
    /// Run the same tasks through several policies, and compare the results
    #[command(subcommand)]
    Eval(eval::Command),
    /// Manage the embedded transcoders' models
    #[command(subcommand)]
    Models(models::Command),
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    #[command(name = document::PDF_COMMAND, hide = true)]
    ExtractPdf { most_bytes: usize },
}

#[derive(Args)]
struct ConfigOptions {
    /// The configuration file [default: modalgate.toml]
    #[arg(long, short, value_name = "FILE", env = "MODALGATE_CONFIG")]
    config: Option<PathBuf>,
    /// An agent to serve, beside those in the file; may be repeated
    #[arg(long = "agent", value_name = "NAME=URL", value_parser = parse_agent)]
    agents: Vec<(String, HttpUrl)>,
}

impl ConfigOptions {
    /// The default file counts only if it is there.
    fn optional_source(self) -> Source {
        let default = Some(Path::new(config::DEFAULT_FILE)).filter(|file| file.exists());
        Source {
            file: self.config.or(default.map(PathBuf::from)),
            agents: self.agents,
            ..Source::default()
        }
    }

    fn source(self) -> Result<Source> {
        let source = self.optional_source();
        anyhow::ensure!(
            source.file.is_some() || !source.agents.is_empty(),
            "there is no {} here; give --config FILE, or --agent NAME=URL",
            config::DEFAULT_FILE
        );
        Ok(source)
    }
}

fn parse_agent(argument: &str) -> Result<(String, HttpUrl), String> {
    let (name, url) = argument.split_once('=').ok_or("expected NAME=URL")?;
    config::check_name(name).map_err(|error| error.to_string())?;
    Ok((name.to_owned(), url.parse()?))
}

pub fn run() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(options) => block_on(serve::run(options)),
        Command::Demo(options) => block_on(demo::run(options)),
        Command::Check(options) => block_on(check::run(options)),
        Command::Send(options) => block_on(send::run(options)),
        Command::Probe(options) => block_on(probe::run(*options)),
        Command::Policy(command) => block_on(policy::run(command)),
        Command::Experiment(options) => block_on(experiment::run(options)),
        Command::Eval(command) => block_on(eval::run(command)),
        Command::Models(command) => block_on(models::run(command)),
        Command::Completions { shell } => completions(shell),
        Command::ExtractPdf { most_bytes } => document::pdf_child(most_bytes),
    };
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
    let result = runtime.block_on(command);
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
