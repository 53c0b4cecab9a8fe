//! `modalgate check`: everything that `serve` would refuse, and what it would only warn of.

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::future::join_all;
use serde_json::json;

use super::ConfigOptions;
use super::output::{say, say_json, table};
use crate::config::{TranscoderKind, unpinned};
use crate::proxy::{Reloader, Route, Snapshot};
use crate::store::Purpose;
use crate::transcode;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let loaded = async { Reloader::load(options.config.source()?, Purpose::Check).await }.await;
    let (snapshot, store_error) = match loaded {
        Ok(loaded) => (loaded.snapshot, loaded.store_error),
        Err(error) => {
            if options.json {
                say_json(
                    &json!({ "ok": false, "agents": [], "errors": [format!("{error:#}")], "warnings": [] }),
                );
            }
            return Err(error);
        }
    };
    let errors: Vec<&String> =
        snapshot.policies.values().flat_map(|status| &status.error).collect();
    let warnings = [warnings(&snapshot).await, Vec::from_iter(store_error)].concat();
    let agents = snapshot.routes.iter().map(|(name, route)| {
        let modes = route.agent.known().card.as_ref().map(|card| card.input_modes.clone());
        (name.clone(), route.routing.policy.version.label.clone(), modes)
    });

    if options.json {
        let agents = agents.map(
            |(name, policy, modes)| json!({ "name": name, "policy": policy, "input_modes": modes }),
        );
        let agents: Vec<_> = agents.collect();
        say_json(
            &json!({ "ok": errors.is_empty(), "agents": agents, "errors": errors, "warnings": warnings }),
        );
    } else {
        let rows = agents.map(|(name, policy, modes)| {
            vec![name, policy, modes.map_or("?".into(), |it| it.join(", "))]
        });
        say(table(&["AGENT", "POLICY", "ACCEPTS"], rows));
        warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
        if errors.is_empty() {
            say("The configuration is valid.");
        }
    }
    ensure!(
        errors.is_empty(),
        "{}",
        errors.into_iter().cloned().collect::<Vec<_>>().join("\nerror: ")
    );
    Ok(())
}

/// These are about this machine and this moment, so they do not fail the check.
async fn warnings(snapshot: &Snapshot) -> Vec<String> {
    let discovered = join_all(snapshot.routes.values().map(|route| route.agent.discover())).await;
    let problems = snapshot.routes.keys().zip(discovered);
    let mut warnings: Vec<String> = problems
        .filter_map(|(name, known)| Some(format!("agent {name} {}", known.problem.as_ref()?)))
        .collect();
    for (name, Route { agent, trial, .. }) in
        snapshot.routes.iter().map(|(name, route)| (name, &**route))
    {
        let own = &agent.config.policy;
        if let Some(trial) = trial
            && agent.config.names_policy()
            && trial.arms.iter().any(|arm| unpinned(&arm.policy.at.policy).0 != unpinned(own).0)
        {
            warnings.push(format!(
                "agent {name} names policy {own}, but experiment {} runs others in its place",
                trial.design.name
            ));
        }
    }
    for transcoder in snapshot.transcoders.iter() {
        let name = &transcoder.name;
        if let Some(model) = transcoder.model()
            && !model.is_present().await
        {
            let model = &model.0;
            warnings.push(format!(
                "transcoder {name} has yet to get {model}; run `modalgate models pull {name}`"
            ));
        }
        let kind = snapshot.config.transcoders[name].kind();
        if matches!(kind, TranscoderKind::Caption | TranscoderKind::Ocr)
            && !transcode::ocr_is_installed()
        {
            warnings.push(format!(
                "transcoder {name} cannot read text in images until tesseract is installed"
            ));
        }
    }
    warnings
}
