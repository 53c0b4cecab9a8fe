//! `modalgate models`.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::config::ConfigOptions;
use super::output::{say, say_json};
use crate::net::connector::Connector;
use crate::services::Services;
use crate::telemetry::log;
use crate::transcode::Transcoders;

#[derive(Subcommand)]
pub enum Command {
    /// Download models now, instead of on first use
    Pull {
        /// The transcoders whose models to get, such as `audio` or `image`, or `embedder` or `recognizer` [default: all but the recognizer]
        transcoders: Vec<String>,
        #[command(flatten)]
        config: ConfigOptions,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(Command::Pull { transcoders: names, config, json }: Command) -> Result<()> {
    log::start("info");
    let config = config.optional_source().read()?;
    let (transcoders, services) =
        (Transcoders::new(&config, None)?, Services::new(&config, &Connector::new(None)?, None)?);
    let models = transcoders
        .iter()
        .flat_map(|it| it.backend.models().into_iter().map(|model| (it.name.clone(), model)));
    let others =
        [("embedder", services.embedder.model()), ("recognizer", services.recognizer.model())];
    let models = Vec::from_iter(
        models.chain(others.into_iter().filter_map(|(name, it)| Some((name.into(), it?)))),
    );
    let mut known: Vec<&str> = models.iter().map(|(name, _)| name.as_str()).collect();
    known.dedup();
    for name in &names {
        ensure!(
            known.contains(&name.as_str()),
            "{name:?} is not a transcoder with a model; these are: {}",
            known.join(", ")
        );
    }

    let mut pulled = Vec::new();
    for (name, model) in models
        .into_iter()
        .filter(|(name, _)| (names.is_empty() && name != "recognizer") || names.contains(name))
    {
        let files =
            model.pull().await.with_context(|| format!("cannot get {} for {name}", model.0))?;
        if !json {
            say(format!("{name}: {} is in {}", model.0, files.folder().display()));
        }
        pulled.push(json!({ "transcoder": name, "model": model.0, "folder": files.folder() }));
    }
    if json {
        say_json(&json!({ "models": pulled }));
    }
    Ok(())
}
