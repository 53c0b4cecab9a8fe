//! `modalgate experiment`.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde::Deserialize;

use super::admin::Admin;
use super::output::{say, say_json};
use super::report::{self, describe_shadow};
use crate::admin::ExportFormat;
use crate::experiment::Arm;
use crate::store::ShadowReport;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: Admin,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Print each arm's results, and a verdict
    Report {
        /// The experiment
        name: String,
        /// The phase to report [default: the latest that compares anything]
        #[arg(long)]
        phase: Option<String>,
        /// Also print the results for each value of this segment, such as modality
        #[arg(long, value_name = "SEGMENT")]
        by: Option<String>,
    },
    /// Write a row for each unit to standard output
    Export {
        /// The experiment
        name: String,
        /// The format of the rows
        #[arg(long, value_enum, default_value_t)]
        format: ExportFormat,
        /// One phase [default: all]
        #[arg(long)]
        phase: Option<String>,
    },
    /// Give one arm all traffic, on every replica
    Promote {
        /// The experiment
        name: String,
        /// The arm to promote [default: the winner, or else the only arm but the control]
        #[arg(long)]
        arm: Option<String>,
    },
    /// Send everyone to the control, on every replica
    Stop {
        /// The experiment
        name: String,
    },
    /// Lift every stop and a promotion, and start a rollout again
    Resume {
        /// The experiment
        name: String,
    },
    /// Print where shadow policies disagree with live ones
    Shadows,
}

pub async fn run(Options { command, admin, json }: Options) -> Result<()> {
    let answer = match &command {
        Command::Export { name, format, phase } => {
            return export(&admin, name, *format, phase).await;
        }
        Command::Promote { name, arm } => {
            admin
                .call(Method::POST, &["experiments", name, "promote"], |it| {
                    it.query(&[("arm", arm)])
                })
                .await
        }
        Command::Report { name, phase, by } => {
            admin
                .call(Method::GET, &["experiments", name], |it| {
                    it.query(&[("phase", phase), ("by", by)])
                })
                .await
        }
        Command::Stop { name } => {
            admin.call(Method::POST, &["experiments", name, "stop"], |it| it).await
        }
        Command::Resume { name } => {
            admin.call(Method::POST, &["experiments", name, "resume"], |it| it).await
        }
        Command::Shadows => admin.get(&["shadows"]).await,
    }?;
    match command {
        _ if json => say_json(&answer),
        Command::Report { by, .. } => report::print(&answer, by.is_some())?,
        Command::Export { .. } => {}
        Command::Promote { name, .. } => {
            say(format!(
                "In {name}, everyone goes to arm {}.",
                answer["promoted"].as_str().unwrap_or_default()
            ));
        }
        Command::Stop { name } => {
            say(format!(
                "{name} is stopped: everyone goes to arm {}.",
                answer["control"].as_str().unwrap_or_default()
            ));
        }
        Command::Resume { name } => {
            let arms = Vec::<Arm>::deserialize(&answer["arms"]).unwrap_or_default();
            let weights =
                Vec::from_iter(arms.iter().map(|it| format!("{} {}", it.name, it.weight)));
            say(format!("{name} is running, with these weights: {}.", weights.join(", ")));
        }
        Command::Shadows => {
            match Vec::<ShadowReport>::deserialize(&answer["shadows"])?.as_slice() {
                [] => {
                    say("No shadow has decided yet. An agent gets one with `shadow = \"POLICY\"`.")
                }
                shadows => say(shadows.iter().map(describe_shadow).collect::<Vec<_>>().join("\n")),
            }
        }
    }
    Ok(())
}

async fn export(
    admin: &Admin,
    name: &str,
    format: ExportFormat,
    phase: &Option<String>,
) -> Result<()> {
    let query =
        |it: reqwest::RequestBuilder| it.query(&[("format", format)]).query(&[("phase", phase)]);
    let mut response = admin.open(Method::GET, &["experiments", name, "export"], query).await?;
    while let Some(chunk) = response.chunk().await.context("the export was cut short")? {
        match std::io::stdout().write_all(&chunk) {
            // A reader that has left, such as `head`, is no error.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
            written => written.context("cannot write the export")?,
        }
    }
    Ok(())
}
