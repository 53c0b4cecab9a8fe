//! `modalgate check`: everything that `serve` would refuse, and what it would only warn of.

use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::config::ConfigOptions;
use super::output::{say, say_json, table};
use crate::config::StoreLocation;
use crate::gateway::{Reloader, Route, Snapshot};
use crate::store::Purpose;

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
                    &json!({ "ok": false, "agents": [], "groups": [], "errors": [format!("{error:#}")], "warnings": [] }),
                );
            }
            return Err(error);
        }
    };
    let errors: Vec<&String> =
        snapshot.policies.values().flat_map(|status| &status.error).collect();
    let warnings = [warnings(&snapshot).await, Vec::from_iter(store_error)].concat();
    let (groups, agents): (Vec<&Arc<Route>>, _) =
        snapshot.routes.values().partition(|it| it.group.is_some());
    let members = |group: &Route| Vec::from_iter(group.members.iter().map(|it| it.name.clone()));
    let agents = agents.into_iter().map(|route| {
        let known = route.members[0].card_state();
        let modes = known.card.as_ref().map(|card| card.input_modes.clone());
        let protocols = Vec::from_iter(
            known.endpoints.iter().filter(|_| modes.is_some()).map(|it| it.protocol.name()),
        );
        (route.name.clone(), route.policies.policy.version.label.clone(), protocols, modes)
    });
    let groups = groups
        .into_iter()
        .map(|it| (it.name.clone(), it.policies.policy.version.label.clone(), members(it)));

    if options.json {
        let agents = agents.map(|(name, policy, protocols, modes)| {
            json!({
                "name": name,
                "policy": policy,
                "protocols": protocols,
                "input_modes": modes,
            })
        });
        let groups = groups.map(
            |(name, policy, agents)| json!({ "name": name, "policy": policy, "agents": agents }),
        );
        say_json(&json!({
            "ok": errors.is_empty(),
            "agents": Value::from_iter(agents),
            "groups": Value::from_iter(groups),
            "errors": errors,
            "warnings": warnings,
        }));
    } else {
        let rows = agents.map(|(name, policy, protocols, modes)| {
            vec![name, policy, protocols.join(", "), modes.map_or("?".into(), |it| it.join(", "))]
        });
        say(table(&["AGENT", "POLICY", "SPEAKS", "ACCEPTS"], rows));
        if groups.len() > 0 {
            let rows = groups.map(|(name, policy, agents)| vec![name, policy, agents.join(", ")]);
            say(format!("\n{}", table(&["GROUP", "POLICY", "MEMBERS"], rows)));
        }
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
    join_all(snapshot.agents.values().map(|agent| agent.discover())).await;
    let problems = snapshot.agents.iter().filter_map(|(name, agent)| {
        Some(format!("agent {name} {}", agent.card_state().trouble()?))
    });
    let mut warnings = Vec::from_iter(problems);
    if let Some(authenticator) = &snapshot.authenticator {
        warnings.extend(authenticator.problem().await);
    }
    if let Some(auth) = &snapshot.config.auth
        && auth.jwt.is_none()
        && auth.live_tokens().next().is_none()
    {
        warnings.push("[auth] has no token and no `jwt`, so nobody can call".into());
    }
    for (name, token) in snapshot.config.auth.iter().flat_map(|auth| &auth.tokens) {
        if token.current().is_none() {
            warnings.push(format!("{name} cannot call, since {token:?} is empty or gone"));
        }
    }
    warnings.extend(snapshot.policies.values().filter_map(|it| it.registry_error.clone()));
    warnings.extend(snapshot.hidden_policies());
    for route in snapshot.routes.values() {
        let is_known =
            |entry: &&String| snapshot.config.auth.as_ref().is_some_and(|it| it.knows(entry));
        for entry in route.config.allow.iter().flatten().filter(|entry| !is_known(entry)) {
            warnings.push(format!(
                "{} allows {entry:?}, which is neither in auth.tokens nor jwt:ISSUER#SUBJECT",
                route.name
            ));
        }
    }
    let store = &snapshot.config.store;
    let has_no_key =
        matches!(store.location, StoreLocation::Postgres(_)) && store.passphrase().is_none();
    if has_no_key
        && snapshot
            .routes
            .values()
            .flat_map(|it| &it.guards)
            .chain(&snapshot.guards)
            .any(|it| it.config.restores())
    {
        warnings.push("PostgreSQL has no password, so anyone with its files can read the values that `restore` keeps; set store.key".into());
    }
    if snapshot.imports(&["similarity", "embed"]) {
        warnings.extend(snapshot.services.embedder.warning().await);
    }
    for transcoder in snapshot.transcoders.iter() {
        warnings.extend(transcoder.backend.warnings(&transcoder.name));
    }
    warnings.extend(snapshot.transcoders.missing_programs());
    warnings.extend(snapshot.transcoders.faulty_programs().await);
    warnings
}
