//! `modalgate eval run`.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::arms::{Choice, Chosen};
use super::report::show_curve;
use crate::cli::config::ConfigOptions;
use crate::eval::{self, Arm, Feedback, Grading, Ledger, Matching, Pairing, Resume, Task};
use crate::experiment::metric;
use crate::gateway::Reloader;
use crate::policy::Tiers;
use crate::proxy::EvalArm;
use crate::store::Purpose;
use crate::telemetry::log;

#[derive(Args)]
pub struct Options {
    /// A JSON Lines file with a task on each line
    tasks: PathBuf,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    config: ConfigOptions,
    /// The folder for the results. A run resumes from what is there
    #[arg(long, short, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// What must equal the expected answer
    #[arg(long = "match", value_enum, default_value_t)]
    matching: Matching,
    /// For answers that are JSON, the value to grade, such as decision.action
    #[arg(long, value_name = "PATH")]
    field: Option<String>,
    /// Run only the first N tasks
    #[arg(long, value_name = "N")]
    limit: Option<NonZero<usize>>,
    /// How many tasks run at once. More than one can add to latencies
    #[arg(long, short, value_name = "N", default_value = "1")]
    jobs: NonZero<usize>,
    /// Give the policies each answer's grade, 1 or 0, as feedback on this metric
    #[arg(long, value_name = "METRIC", value_parser = parse_metric)]
    feedback: Option<String>,
    /// The share of the tasks that get that feedback
    #[arg(long, value_name = "SHARE", default_value = "1", requires = "feedback", value_parser = parse_share)]
    feedback_share: f64,
    /// Transcode each file only once. Every use still has its cost, but latencies cannot be compared
    #[arg(long)]
    reuse_transcripts: bool,
    /// Also run again the tasks that ended in an error
    #[arg(long)]
    retry_errors: bool,
    /// Discard these policies' earlier results
    #[arg(long, conflicts_with = "retry_errors")]
    restart: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(options: Options) -> Result<()> {
    log::start("warn");
    let Options { out, matching, field, .. } = options;
    let source = options.config.source()?;
    let config = source.load()?;
    let tasks = Task::read_all(&options.tasks, &config.limits)?;
    let chosen = options.choice.resolve(&config, &tasks)?;
    let loaded =
        Reloader::load_changed(source, Purpose::Check, Tiers::Optimized, chosen.change()).await;
    let loaded = loaded.map_err(Chosen::reworded)?;
    if let Some(error) = &loaded.store_error {
        tracing::warn!(error, "running without pushed policies");
    }
    let clients = EvalArm::all(loaded, &chosen.route).await?;

    let grading = Grading { matching, field };
    let resume = match (options.restart, options.retry_errors) {
        (true, _) => Resume::Restart,
        (_, true) => Resume::RetryErrors,
        _ => Resume::Keep,
    };
    std::fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    let mut arms = Vec::new();
    let feedback =
        options.feedback.map(|metric| Feedback { metric, share: options.feedback_share });
    for (mut client, (arm, threshold)) in clients.into_iter().zip(chosen.arms) {
        client.reuses_transcripts = options.reuse_transcripts;
        let mut setup = vec![client.facts().await, json!(grading)];
        setup.extend(feedback.as_ref().map(|it| json!(it)));
        let setup = Sha256::digest(json!(setup).to_string());
        let file = out.join(format!("{}.jsonl", arm.name));
        let ledger = Ledger::open(file, hex::encode(&setup[..6]), &tasks, resume);
        // Without its card, an agent is not known for the same one.
        let ledger = ledger.map_err(|error| client.outage().unwrap_or(error))?;
        arms.push(Arm { client, ledger, threshold });
    }

    let tasks = &tasks[..options.limit.map_or(tasks.len(), NonZero::get).min(tasks.len())];
    let pace = (options.jobs.get(), config.limits.body);
    eval::run(tasks, &arms, &grading, feedback.as_ref(), pace, &progress_bar()).await?;

    let files = Vec::from_iter(arms.iter().map(|arm| arm.ledger.path.clone()));
    let page = arms.iter().any(|arm| arm.threshold.is_some()).then(|| out.join("curve.html"));
    show_curve(&files, Pairing::LeaveOut, options.json, page.as_deref())?;
    eprintln!("The results are in {}", out.display());
    Ok(())
}

fn parse_metric(name: &str) -> Result<String, String> {
    metric::check_name(name).map(|()| name.into())
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("give a number from 0 to 1")
}

fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left  {wide_msg}");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    bar.enable_steady_tick(Duration::from_millis(500));
    bar.with_finish(ProgressFinish::AndClear)
}
