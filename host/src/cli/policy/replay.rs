//! `policy replay`. The candidate runs here; the host only hands over its records.

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::component::{Limits, Target};
use crate::authoring;
use crate::authoring::replay::{Finding, Replay, Summary};
use crate::cli::admin::Admin;
use crate::cli::output::{say, say_json, table};
use crate::config;
use crate::store::RecordingPage;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// Only this agent's messages
    #[arg(long)]
    agent: Option<String>,
    /// Replay the decisions of this guard, and not the routing policy's
    #[arg(long, value_name = "NAME")]
    guard: Option<String>,
    /// Replay guards' decisions at this stage
    #[arg(long, value_parser = ["request", "forward", "reply"])]
    stage: Option<String>,
    /// How many of the latest messages
    #[arg(long, default_value_t = 10_000)]
    limit: usize,
    /// A JSON object or a TOML inline table [default: each message's own settings]
    #[arg(long, value_parser = parse_settings)]
    settings: Option<String>,
    /// Exit with 1 unless there are recorded messages, and all are known to be decided as before
    #[arg(long)]
    fail_on_change: bool,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    admin: Admin,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_settings(text: &str) -> Result<String, &'static str> {
    let inline =
        || text.parse().ok().filter(toml::Value::is_table).map(|table| config::to_json(&table));
    let settings =
        serde_json::from_str::<Map<String, Value>>(text).ok().map(Value::from).or_else(inline);
    settings.map(|it| it.to_string()).ok_or(r#"expected something like '{"threshold": 0.7}'"#)
}

pub async fn run(options: Options) -> Result<()> {
    let candidate = options.target.read()?.compile(&authoring::sandbox()?)?;
    let mut replay = Replay::new(candidate, options.settings.map(Into::into), options.limits.get());
    let (mut left, mut before) = (options.limit, None);
    while left > 0 {
        let query = [
            ("agent", options.agent.clone()),
            ("guard", options.guard.clone()),
            ("stage", options.stage.clone()),
            ("before", before),
            ("limit", Some(left.min(1000).to_string())),
        ];
        let page = options
            .admin
            .call(Method::GET, &["recordings"], |request| request.query(&query))
            .await?;
        let page: RecordingPage =
            serde_json::from_value(page).context("the proxy's records are of another version")?;
        let Some(oldest) = page.recordings.last() else { break };
        (left, before) =
            (left.saturating_sub(page.recordings.len()), Some(oldest.request_id.clone()));
        replay.add(&page).await.map_err(|why| anyhow!("{why}; give others with --settings"))?;
    }
    let summary = replay.finish();
    let Summary { messages, changed, unknown, .. } = summary;
    let refuses_settings = !summary.warnings.is_empty();
    match summary {
        summary if options.json => say_json(&json!(summary)),
        Summary { messages: 0, .. } => say("No such messages have been recorded yet."),
        summary => show(summary),
    }
    if options.fail_on_change {
        ensure!(
            !refuses_settings,
            "it refuses recorded settings; give those that it will have with --settings"
        );
        ensure!(changed == 0, "{changed} of {messages} decisions would change");
        ensure!(
            unknown == 0,
            "{unknown} of {messages} decisions may change, for all that the records show"
        );
        ensure!(messages > 0, "there is no recorded message to compare with");
    }
    Ok(())
}

fn show(
    Summary { candidate, messages, same, changed, unknown, changes, unknowns, warnings }: Summary,
) {
    say(format!(
        "{candidate} on {messages} recorded messages: {same} the same, {changed} changed, {unknown} unknown."
    ));
    for (heading, findings) in [("CHANGE", changes), ("UNKNOWN BECAUSE", unknowns)] {
        if !findings.is_empty() {
            let rows = findings.into_iter().map(
                |Finding { agent, modality, what, messages, latest_request_id }| {
                    vec![
                        agent,
                        modality.map_or("-", |it| it.name()).into(),
                        what,
                        messages.to_string(),
                        latest_request_id,
                    ]
                },
            );
            say(format!(
                "\n{}",
                table(&["AGENT", "MODALITY", heading, "MESSAGES", "LATEST"], rows)
            ));
        }
    }
    if unknown > 0 {
        say(
            "\nContent is recorded only for an agent or a guard with `capture = true`, and a transcript only if the live policy asked for it.",
        );
    }
    warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
}
