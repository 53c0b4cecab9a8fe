//! `policy test` and `policy bench`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use serde_json::json;

use super::component::{Component, Limits, Target};
use crate::authoring;
use crate::authoring::bench;
use crate::authoring::cases::{self, Outcome};
use crate::cli::output::{say, say_json, table};
use crate::policy::{Sandbox, Tiers};

#[derive(Args)]
pub struct Trial {
    #[command(flatten)]
    target: Target,
    /// The file of cases [default: cases.toml beside the component, else here]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Trial {
    fn cases_file(&self, component: &Component) -> Option<PathBuf> {
        let mut usual =
            [component.file.with_file_name("cases.toml"), "cases.toml".into()].into_iter();
        self.cases.clone().or_else(|| usual.find(|file| file.exists()))
    }
}

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    trial: Trial,
}

pub async fn test(Test { trial }: Test) -> Result<()> {
    let component = trial.target.read()?;
    let policy = component.compile(&authoring::sandbox()?)?;
    let file = trial
        .cases_file(&component)
        .context("there is no cases.toml here or beside the component; give --cases FILE")?;
    let mut outcomes = Vec::new();
    for case in cases::read(&file, &trial.limits.get())? {
        outcomes.push(case.run(&policy).await);
    }
    let failed = outcomes.iter().filter(|outcome| !outcome.passed).count();
    let passed = outcomes.len() - failed;
    if trial.json {
        say_json(
            &json!({ "policy": policy.label, "passed": passed, "failed": failed, "cases": outcomes }),
        );
    } else {
        outcomes.iter().for_each(show);
        say(format!("\n{}: {passed} passed, {failed} failed", policy.label));
    }
    ensure!(failed == 0, "{failed} of {} cases failed", outcomes.len());
    Ok(())
}

fn show(outcome: &Outcome) {
    say(format!("{}  {}", if outcome.passed { "ok  " } else { "FAIL" }, outcome.name));
    outcome.differences.iter().for_each(|difference| say(format!("      {difference}")));
    let backtrace = outcome.backtrace.iter().flat_map(|frames| frames.lines());
    outcome.output.lines().for_each(|line| say(format!("      | {line}")));
    backtrace.for_each(|line| say(format!("      {line}")));
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    trial: Trial,
    /// How long to run each case
    #[arg(long, value_name = "DURATION", default_value = "500ms", value_parser = humantime::parse_duration)]
    time: Duration,
}

pub async fn bench(Bench { trial, time }: Bench) -> Result<()> {
    let (component, limits) = (trial.target.read()?, trial.limits.get());
    let cases = match trial.cases_file(&component) {
        Some(file) => cases::read(&file, &limits)?,
        None => cases::parse(bench::SAMPLE, Path::new(""), &limits)?,
    };
    // With no cache, so that the time is what a host takes to optimise a new version.
    let (sandbox, started) = (Sandbox::new(Tiers::Optimized, None)?, Instant::now());
    let policy = component.compile(&sandbox)?;
    let compiling = started.elapsed();
    let mut timings = Vec::new();
    for case in &cases {
        timings.extend(bench::time(&policy, case, time).await?);
    }
    ensure!(!timings.is_empty(), "no case has `parts`, so there is nothing to decide");

    let size = component.bytes.len();
    if trial.json {
        let compile_ms = compiling.as_secs_f64() * 1000.0;
        say_json(
            &json!({ "policy": policy.label, "bytes": size, "compile_ms": compile_ms, "cases": timings }),
        );
        return Ok(());
    }
    say(format!(
        "{} is {}, and compiles in {compiling:.0?}. In a fresh instance each:\n",
        policy.label,
        ByteSize(size as u64)
    ));
    let rows = timings.into_iter().map(|it| {
        let [median, p99] = [it.median_us, it.p99_us].map(|time| format!("{time:.1} µs"));
        vec![it.name, it.decisions.to_string(), median, p99, ByteSize(it.memory_bytes).to_string()]
    });
    say(table(&["CASE", "DECISIONS", "MEDIAN", "P99", "MEMORY"], rows));
    Ok(())
}
