//! `policy push`, `list`, `rollback` and `remove`.

use anyhow::{Context, Result};
use clap::Args;
use reqwest::Method;
use serde_json::Value;

use super::component::Target;
use crate::cli::admin::Admin;
use crate::cli::output::{say, say_json, table};
use crate::config;

#[derive(Args)]
struct Remote {
    #[command(flatten)]
    admin: Admin,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Push {
    #[command(flatten)]
    target: Target,
    /// The policy's name [default: the file's]
    #[arg(long)]
    name: Option<String>,
    /// Upload it without activating it, for a configuration to pin
    #[arg(long)]
    stage: bool,
    #[command(flatten)]
    remote: Remote,
}

pub async fn push(Push { target, name, stage, remote }: Push) -> Result<()> {
    let component = target.read()?;
    let name = name.unwrap_or(component.name);
    config::check_name(&name).context("give another name with --name")?;
    let upload = |request: reqwest::RequestBuilder| {
        request
            .query(&[("stage", stage)])
            .header("content-type", "application/wasm")
            .body(component.bytes)
    };
    let pushed = remote.admin.call(Method::PUT, &["policies", &name], upload).await?;
    if remote.json {
        say_json(&pushed);
        return Ok(());
    }
    if stage {
        let label = format!("{name}@{}", text(&pushed["digest"]));
        say(format!(
            "{label} is staged. It takes traffic only where the configuration says:\n\n    policy = \"{label}\""
        ));
    } else {
        announce(&pushed);
    }
    warn(&pushed);
    Ok(())
}

#[derive(Args)]
pub struct Rollback {
    /// The policy
    name: String,
    /// The version to go to [default: the one before the active one]
    #[arg(long, value_name = "DIGEST")]
    to: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

pub async fn rollback(Rollback { name, to, remote }: Rollback) -> Result<()> {
    config::check_name(&name).context("a version is given with --to DIGEST")?;
    let to = to.as_deref().map(|to| config::unpinned(to).1.unwrap_or(to));
    let path = ["policies", &name, "rollback"];
    let rolled =
        remote.admin.call(Method::POST, &path, |request| request.query(&[("to", to)])).await?;
    if remote.json {
        say_json(&rolled);
    } else {
        announce(&rolled);
        warn(&rolled);
    }
    Ok(())
}

#[derive(Args)]
pub struct Remove {
    /// The policy
    name: String,
    #[command(flatten)]
    remote: Remote,
}

pub async fn remove(Remove { name, remote }: Remove) -> Result<()> {
    config::check_name(&name).context("all of a policy's pushed versions are removed together")?;
    let removed =
        remote.admin.call(Method::DELETE, &["policies", &name], |request| request).await?;
    if remote.json {
        say_json(&removed);
        return Ok(());
    }
    say(format!("The stored versions of {name} and their history are removed."));
    if let Some(digest) = removed["digest"].as_str() {
        say(format!("{name}@{digest}{} is active.", source(&removed)));
    }
    Ok(())
}

fn source(release: &Value) -> &str {
    match text(&release["source"]) {
        "registry" => ", from the registry,",
        "folder" => ", from the folder,",
        "bundled" => ", the bundled version,",
        _ => "",
    }
}

fn announce(release: &Value) {
    let (name, digest, source) =
        (text(&release["name"]), text(&release["digest"]), source(release));
    let previous = release["previous"].as_str().filter(|previous| *previous != digest);
    let previous = previous.map_or(String::new(), |previous| format!(" in place of {previous}"));
    say(match release["active"] == true {
        true => format!("{name}@{digest}{source} is active{previous}."),
        false => format!("{name}@{digest} is stored, but does not serve yet."),
    });
    say(match joined(&release["used_by"]) {
        places if places.is_empty() => {
            format!("Nothing uses it yet; give an agent `policy = \"{name}\"`.")
        }
        places => format!("It is used by {places}."),
    });
    for pin in items(&release["pins"]) {
        say(format!("Not moved: {} is pinned to {}.", text(&pin["place"]), text(&pin["policy"])));
    }
}

fn warn(release: &Value) {
    items(&release["warnings"]).for_each(|warning| say(format!("warning: {}", text(warning))));
}

#[derive(Args)]
pub struct List {
    /// Show only this policy
    name: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

pub async fn list(List { name, remote }: List) -> Result<()> {
    let path = Vec::from_iter(["policies"].into_iter().chain(name.as_deref()));
    let listed = remote.admin.get(&path).await?;
    if remote.json {
        say_json(&listed);
        return Ok(());
    }
    let policies: Vec<&Value> =
        if name.is_some() { vec![&listed] } else { items(&listed["policies"]).collect() };
    let rows = policies.iter().map(|policy| {
        let cells = [&policy["name"], &policy["digest"], &policy["source"]]
            .map(|cell| cell.as_str().unwrap_or("-").to_owned());
        [&cells[..], &[joined(&policy["used_by"])]].concat()
    });
    say(table(&["POLICY", "SERVING", "SOURCE", "USED BY"], rows));

    let events = policies
        .iter()
        .flat_map(|policy| items(&policy["history"]).map(|event| (&policy["name"], event)));
    let events: Vec<_> = events
        .map(|(name, event)| {
            let version = event["digest"].as_str().unwrap_or("the one that was not pushed");
            [text(name), text(&event["at"]), text(&event["change"]), version]
                .map(String::from)
                .to_vec()
        })
        .collect();
    if !events.is_empty() {
        say(format!("\n{}", table(&["POLICY", "WHEN", "CHANGE", "VERSION"], events)));
    }
    for policy in policies {
        let name = text(&policy["name"]);
        if let Some(error) = policy["error"].as_str().or(policy["registry"]["error"].as_str()) {
            say(format!("\nwarning: {name}: {error}"));
        }
        if let place @ ("folder" | "registry") = text(&policy["overrides"]["source"]) {
            say(format!("\nwarning: the pushed {name} hides the one in the {place}"));
        }
    }
    Ok(())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn joined(list: &Value) -> String {
    items(list).map(text).collect::<Vec<_>>().join(", ")
}
