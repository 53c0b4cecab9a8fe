//! `policy replay`. The candidate runs here; the host only hands over its records.

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use serde_json::{Map, Value, json};

use super::component::{Limits, Target};
use crate::authoring;
use crate::authoring::replay::{Finding, Replay, Summary};
use crate::cli::output::{say, say_json, table};
use crate::cli::recordings::Selection;
use crate::config;
use crate::experiment::estimate::{Estimate, LEAST_UNITS};
use crate::experiment::metric;
use crate::experiment::report::figure;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,
    /// Estimate the mean that it would have had on this metric, from messages that were routed at random
    #[arg(long, value_name = "METRIC", conflicts_with_all = ["guard", "stage"], value_parser = parse_metric)]
    estimate: Option<String>,
    /// Replay the decisions of this guard, and not the routing policy's
    #[arg(long, value_name = "NAME")]
    guard: Option<String>,
    /// Replay guards' decisions at this stage
    #[arg(long, value_parser = ["request", "forward", "reply"])]
    stage: Option<String>,
    /// A JSON object or a TOML inline table [default: each message's own settings]
    #[arg(long, value_parser = parse_settings)]
    settings: Option<String>,
    /// Exit with 1 unless there are recorded messages, and all are known to be decided as before
    #[arg(long)]
    fail_on_change: bool,
    #[command(flatten)]
    limits: Limits,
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

fn parse_metric(name: &str) -> Result<String, String> {
    if !metric::BUILT_IN.contains(&name) {
        metric::check_name(name)?;
    }
    Ok(name.into())
}

pub async fn run(options: Options) -> Result<()> {
    let candidate = options.target.read()?.compile(&authoring::sandbox()?)?;
    let (settings, metric) = (options.settings.map(Into::into), options.estimate);
    let mut replay = Replay::new(candidate, settings, options.limits.get(), metric.is_some());
    let query = [("guard", options.guard), ("stage", options.stage), ("metric", metric.clone())];
    let add = async |page| {
        replay.add(&page).await.map_err(|why| anyhow!("{why}; give others with --settings"))
    };
    options.selection.for_each_page(&query, add).await?;
    let summary = replay.finish();
    let Summary { messages, changed, unknown, .. } = summary;
    let refuses_settings = !summary.warnings.is_empty();
    match summary {
        summary if options.json => say_json(&json!(summary)),
        Summary { messages: 0, .. } => say("No such messages have been recorded yet."),
        summary => show(summary, &metric.unwrap_or_default()),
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
    Summary {
        candidate,
        messages,
        same,
        changed,
        unknown,
        uncaptured,
        changes,
        unknowns,
        warnings,
        estimate,
    }: Summary,
    metric: &str,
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
    if uncaptured > 0 {
        say(format!(
            "\nThe records of {uncaptured} have no content. That is kept only for messages that came while their agent or guard had `capture = true`, and only within the limits on its size and age."
        ));
    }
    if unknown > uncaptured {
        say(format!(
            "\nThe content of {} was captured, but a transcript or a service's answer is recorded only if the live policy asked for it.",
            unknown - uncaptured
        ));
    }
    warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
    estimate.iter().for_each(|estimate| say(format!("\n{}", describe(estimate, metric))));
}

fn describe(estimate: &Estimate, metric: &str) -> String {
    let Estimate { coverage, messages, random_messages, effective_units, .. } = *estimate;
    let support = format!("{:.0}% of the {messages} messages with a value", coverage * 100.0);
    let why = match [estimate.value, estimate.low, estimate.high, estimate.live]
        .map(|it| it.map(figure))
    {
        [Some(value), Some(low), Some(high), Some(live)] => {
            return format!(
                "Its mean {metric} would have been {value} (95% interval {low} to {high}), where the live traffic had {live}. {support} support that."
            );
        }
        _ if messages == 0 => "no message has a value for it".into(),
        _ if random_messages == 0 => {
            "no message was in an experiment, or had a plan with a `probability`".into()
        }
        _ if effective_units < LEAST_UNITS && coverage >= 0.9 => format!(
            "the messages that had its plans count for {effective_units:.0} units, and it takes {LEAST_UNITS}"
        ),
        _ => format!(
            "only {support} support one, and {:.0}% of those that it would change. For the others, its plans are unknown, were tried too rarely, or were not judged",
            estimate.coverage_of_changes * 100.0
        ),
    };
    format!("There is no estimate of {metric}: {why}.")
}
