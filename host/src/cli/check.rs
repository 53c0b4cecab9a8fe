//! `modalgate check`: everything that `serve` would refuse, and what it would only warn of.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::config::ConfigOptions;
use super::output::{say, say_json, table};
use crate::config::unpinned;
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
    for route in snapshot.routes.values() {
        warnings.extend(hidden_policies(snapshot, route));
        let is_known =
            |entry: &&String| snapshot.config.auth.as_ref().is_some_and(|it| it.knows(entry));
        for entry in route.config.allow.iter().flatten().filter(|entry| !is_known(entry)) {
            warnings.push(format!(
                "{} allows {entry:?}, which is neither in auth.tokens nor jwt:ISSUER#SUBJECT",
                route.name
            ));
        }
    }
    for transcoder in snapshot.transcoders.iter() {
        warnings.extend(transcoder.backend.warnings(&transcoder.name).await);
    }
    warnings
}

/// Policies that an agent or a group names, but that do not run for calls to `route`.
fn hidden_policies(snapshot: &Snapshot, route: &Route) -> Vec<String> {
    let running =
        route.experiment.as_ref().map_or(std::slice::from_ref(&route.policies), |it| &it.arms);
    let is_hidden = |it: &&Route| {
        it.config.names_policy()
            && running
                .iter()
                .any(|arm| unpinned(&arm.policy.at.policy).0 != unpinned(&it.config.policy).0)
    };
    let by = match &route.experiment {
        Some(experiment) => format!("experiment {}", experiment.design.name),
        None => format!("group {}", route.name),
    };
    let members =
        route.group.iter().flat_map(|group| &group.agents).map(|it| &*snapshot.routes[it]);
    let specialists = running.iter().flat_map(|arm| arm.transcoders.specialists());
    let consulted =
        BTreeSet::from_iter(specialists.map(|(_, name)| name)).into_iter().flat_map(|name| {
            let members = snapshot.routes[name].members.iter().map(|it| it.name.as_str());
            BTreeSet::from_iter(members.chain([name])).into_iter().map(|it| &*snapshot.routes[it])
        });
    let consulting = format!("a consultation for {}", route.name);
    let places =
        members.chain([route]).map(|it| (it, &by)).chain(consulted.map(|it| (it, &consulting)));
    let warning = |(it, by): (&Route, &String)| {
        format!("{} names policy {}, but {by} runs others in its place", it.name, it.config.policy)
    };
    places.filter(|(it, _)| is_hidden(it)).map(warning).collect()
}
