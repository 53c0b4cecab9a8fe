//! `modalgate eval`.

mod arms;
mod export;
mod report;
mod run;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Send every task through each policy, and write a results file for each
    Run(Box<run::Options>),
    /// Compare two results files, task by task
    Compare(report::Compare),
    /// Show accuracy against latency for several results files, such as a sweep's
    Curve(report::DrawCurve),
    /// Write the messages that a running proxy has captured as tasks
    Export(export::Options),
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Run(options) => run::run(*options).await,
        Command::Compare(options) => report::compare(options),
        Command::Curve(options) => report::curve(options),
        Command::Export(options) => export::run(options).await,
    }
}
