//! `modalgate experiment`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::admin::Admin;
use super::output::{say, say_json, table};
use crate::admin::Experiment;
use crate::experiment::metric;
use crate::experiment::report::{ArmReport, Report, figure};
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
        name: String,
        /// An earlier phase [default: the current one]
        #[arg(long)]
        phase: Option<String>,
    },
    /// Send everyone to the control, on every replica
    Stop { name: String },
    /// Lift a stop, also one that the guardrail made
    Resume { name: String },
    /// Print where shadow policies disagree with live ones
    Shadows,
}

pub async fn run(Options { command, admin, json }: Options) -> Result<()> {
    let answer = match &command {
        Command::Report { name, phase } => {
            admin
                .call(Method::GET, &["experiments", name], |it| it.query(&[("phase", phase)]))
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
        Command::Report { .. } => print_report(&answer)?,
        Command::Stop { name } => {
            say(format!(
                "{name} is stopped: everyone goes to arm {}.",
                answer["control"].as_str().unwrap_or_default()
            ));
        }
        Command::Resume { name } => say(format!("{name} is running: traffic follows its weights.")),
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

pub fn print_report(answer: &Value) -> Result<()> {
    let Experiment { report, phases, shadows } = Experiment::deserialize(answer)?;
    say(format!("{}, phase {}, on {}\n", report.name, report.phase, report.agents.join(", ")));
    let header: Vec<&str> =
        [""].into_iter().chain(report.arms.iter().map(|arm| arm.name.as_str())).collect();
    say(table(&header, rows(&report)));
    for phase in phases.iter().filter(|phase| phase.phase != report.phase) {
        let arms: Vec<String> = phase
            .arms
            .iter()
            .map(|it| format!("{} {} × {}", it.name, it.policy, it.weight))
            .collect();
        say(format!("\nAlso --phase {}: {}", phase.phase, arms.join("; ")));
    }
    shadows.iter().for_each(|shadow| say(format!("\n{}", describe_shadow(shadow))));
    report.warnings.iter().for_each(|warning| say(format!("\nWarning: {warning}")));
    say(format!("\n{}", report.verdict));
    Ok(())
}

/// A row for each measure, and a column for each arm.
fn rows(report: &Report) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut row = |name: &str, cell: &dyn Fn(&ArmReport) -> Option<String>| {
        let cells: Vec<Option<String>> = report.arms.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            rows.push(
                [name.to_owned()]
                    .into_iter()
                    .chain(cells.into_iter().map(|it| it.unwrap_or("-".into())))
                    .collect(),
            );
        }
    };
    let counts = |counts: &BTreeMap<String, u64>| {
        let listed: Vec<String> =
            counts.iter().map(|(what, count)| format!("{count} {what}")).collect();
        (!listed.is_empty()).then(|| listed.join(", "))
    };
    let if_any = |count: u64| (count > 0).then(|| count.to_string());

    row("policy", &|arm| Some(arm.policy.clone()));
    row("weight", &|arm| {
        Some(format!("{}{}", arm.weight, if arm.stopped.is_some() { " (stopped)" } else { "" }))
    });
    row("units", &|arm| Some(arm.units.to_string()));
    row("requests", &|arm| Some(arm.requests.to_string()));
    row("errors", &|arm| Some(arm.errors.to_string()));
    row("abandoned", &|arm| if_any(arm.abandoned));
    row("fallbacks", &|arm| if_any(arm.fallbacks));
    row("tasks", &|arm| counts(&arm.states));
    row("latency p50 / p95", &|arm| {
        arm.latency.as_ref().map(|it| format!("{} / {} ms", figure(it.p50_ms), figure(it.p95_ms)))
    });
    row("of it transcoding", &|arm| {
        arm.latency.as_ref().map(|it| format!("{:.0}%", it.transcoding_share * 100.0))
    });
    row("sent to the agent", &|arm| {
        Some(bytesize::ByteSize(arm.bytes.forwarded as u64).to_string())
    });
    for modality in report.arms.iter().flat_map(|arm| arm.profile.keys()).collect::<BTreeSet<_>>() {
        row(&format!("{modality} parts"), &|arm| arm.profile.get(modality).and_then(counts));
    }
    let names = report.arms[0].metrics.keys();
    for name in
        names.filter(|name| **name == report.metric || !metric::BUILT_IN.contains(&name.as_str()))
    {
        row(name, &|arm| {
            arm.metrics
                .get(name)
                .and_then(|it| Some(format!("{} (n = {})", figure(it.mean?), it.n)))
        });
        row("  minus the control", &|arm| {
            report.interval(&arm.name, name).map(|it| {
                format!("{} ({} to {})", figure(it.difference), figure(it.low), figure(it.high))
            })
        });
    }
    rows
}

fn describe_shadow(
    ShadowReport { agent, live, shadow, agreed, disagreed, skipped, differences }: &ShadowReport,
) -> String {
    let skipped =
        if *skipped > 0 { format!(", and was skipped for {skipped}") } else { String::new() };
    let mut text = format!(
        "On {agent}, shadow {shadow} disagreed with {live} on {disagreed} of {} messages{skipped}.",
        agreed + disagreed
    );
    for it in differences {
        text += &format!("\n  {:>6}  {} (latest: {})", it.messages, it.what, it.latest_request_id);
    }
    text
}
