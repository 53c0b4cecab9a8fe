//! `modalgate probe`: tests what an agent's card claims.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::Method;
use serde_json::json;

use super::admin::Admin;
use super::credentials::Credentials;
use super::output::{say, say_json, table};
use crate::a2a::call::without_mark;
use crate::a2a::failure_dump::FailureDump;
use crate::a2a::protocol::Protocol;
use crate::config::HttpUrl;
use crate::probe::{self, Outcome, Plan, Report, Texts};
use crate::upstream::client;

#[derive(Args)]
pub struct Options {
    /// The agent, such as http://127.0.0.1:8001
    url: HttpUrl,
    /// Where its card is, if not at a well-known path
    #[arg(long, value_name = "URL")]
    card_url: Option<HttpUrl>,
    /// Speak 1.0, 1.0-rest, 0.3, 0.3-rest, 0.3-rest-python, 0.1 or 0.1-flat, whatever the card says
    #[arg(long, value_parser = |name: &str| serde_json::from_value::<Protocol>(name.into()))]
    protocol: Option<Protocol>,
    #[command(flatten)]
    credentials: Credentials,
    /// A message that the agent completes
    #[arg(long, default_value = "This is a conformance test. Please reply briefly.")]
    text: String,
    /// A message that keeps the agent busy for long enough to cancel it
    #[arg(long, default_value = "This is a conformance test. Please count slowly from 1 to 500.")]
    slow_text: String,
    /// A file to test its input mode with; may be repeated
    #[arg(long, value_name = "FILE")]
    sample: Vec<PathBuf>,
    /// How long a task that has ended is watched for changes
    #[arg(long, default_value = "2s", value_name = "DURATION", value_parser = humantime::parse_duration)]
    settle: Duration,
    /// The time for each check
    #[arg(long, default_value = "60s", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Save the result at a running proxy, for its agent of this name
    #[arg(long, value_name = "AGENT")]
    save: Option<String>,
    #[command(flatten)]
    admin: Admin,
    /// Write each failed check's exchanges to this folder, without secrets
    #[arg(long, value_name = "DIR")]
    save_failures: Option<PathBuf>,
    /// Run only this saved failure, of a probe or of a translation
    #[arg(long, value_name = "FILE", conflicts_with_all = ["save", "save_failures"])]
    replay: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let read = |file: &Path| {
        std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
    };
    let samples = options.sample.iter().map(|file| {
        Ok(client::file_part(&file.file_name().unwrap_or_default().to_string_lossy(), &read(file)?))
    });
    let plan = Plan {
        samples: samples.collect::<Result<_>>()?,
        url: options.url,
        card_url: options.card_url,
        protocol: options.protocol,
        headers: options.credentials.headers()?,
        texts: Texts { text: options.text, slow_text: options.slow_text },
        settle: options.settle,
        timeout: options.timeout,
        only: None,
    };
    let (report, dumps) = match &options.replay {
        Some(file) => {
            let dump = serde_json::from_slice(&without_mark(read(file)?.into()));
            let dump =
                dump.with_context(|| format!("{} is not a saved failure", file.display()))?;
            (probe::replay(plan, dump).await?, Vec::new())
        }
        None => probe::run(&plan).await?,
    };
    if options.json {
        say_json(&json!(report))
    } else {
        print(&report)
    }

    if let Some(folder) = &options.save_failures {
        save_failures(folder, &dumps)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
    }
    if let Some(agent) = &options.save {
        let saved =
            options.admin.call(Method::PUT, &["probes", agent], |it| it.json(&report)).await;
        saved.context("the result was not saved")?;
    }
    ensure!(report.ok, "{} of {} checks failed", report.count(Outcome::Fail), report.checks.len());
    Ok(())
}

fn print(report: &Report) {
    let rows = report.checks.iter().map(|check| {
        let outcome = match check.outcome {
            Outcome::Pass => "pass",
            Outcome::Fail => "FAIL",
            Outcome::Skip => "skip",
        };
        vec![check.name.replace(char::is_control, " "), outcome.into(), check.detail.clone()]
    });
    say(table(&["CHECK", "RESULT", "DETAIL"], rows));
    let [passed, failed, skipped] =
        [Outcome::Pass, Outcome::Fail, Outcome::Skip].map(|it| report.count(it));
    say(format!("\n{passed} passed, {failed} failed, {skipped} skipped"));
    report.suggestions.iter().for_each(|suggestion| say(format!("\n{suggestion}")));
}

fn save_failures(folder: &Path, dumps: &[FailureDump]) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    for (number, dump) in (1..).zip(dumps) {
        // The card chose part of the check's name.
        let words =
            dump.check.iter().flat_map(|name| name.split(|it: char| !it.is_ascii_alphanumeric()));
        let mut name =
            Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").to_lowercase();
        name.truncate(60);
        let file = folder.join(format!("{number}-{name}.json"));
        std::fs::write(&file, format!("{:#}\n", json!(dump)))?;
        eprintln!("saved {}", file.display());
    }
    Ok(())
}
