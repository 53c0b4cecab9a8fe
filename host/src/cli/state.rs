//! `modalgate state`: what policies remember.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::Value;

use super::admin::Admin;
use super::output::{say, say_json, table};
use crate::a2a::error::excerpt;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: Admin,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show the scopes that hold state, or what one of them holds
    List {
        /// Such as agents.desk/guards/rate-limit
        scope: Option<String>,
        /// Only the keys and labels that start with this
        #[arg(long, requires = "scope")]
        prefix: Option<String>,
        /// How many keys, and how many outcomes
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
        limit: u16,
    },
    /// Forget a scope's values, counts and outcomes, on every replica
    Clear {
        /// Such as agents.desk/guards/rate-limit
        scope: String,
        /// Only this key's value and counts
        #[arg(long)]
        key: Option<String>,
    },
}

pub async fn run(Options { command, admin, json }: Options) -> Result<()> {
    let (method, query, show): (_, _, fn(&Value)) = match command {
        Command::List { scope: None, .. } => (Method::GET, Vec::new(), show_scopes),
        Command::List { scope, prefix, limit } => (
            Method::GET,
            vec![("scope", scope), ("prefix", prefix), ("limit", Some(limit.to_string()))],
            show_contents,
        ),
        Command::Clear { scope, key } => {
            (Method::DELETE, vec![("scope", Some(scope)), ("key", key)], |_| say("Cleared."))
        }
    };
    let answer = admin.call(method, &["state"], |request| request.query(&query)).await?;
    if json {
        say_json(&answer)
    } else {
        show(&answer)
    }
    Ok(())
}

fn show_scopes(answer: &Value) {
    let rows = rows(&answer["scopes"], &["scope", "keys", "outcomes", "bytes", "refusals"]);
    match rows.is_empty() {
        true => say("No policy has any state."),
        false => say(table(&["SCOPE", "KEYS", "OUTCOMES", "MEMORY", "REFUSALS"], rows)),
    }
}

fn show_contents(answer: &Value) {
    let entries = rows(&answer["entries"], &["key", "value", "total", "seconds", "expires_ms"]);
    let tallies = rows(&answer["tallies"], &["label", "metric", "count", "mean", "variance"]);
    say(format!(
        "Shown: {} of {} keys, and {} of {} outcomes.",
        entries.len(),
        answer["keys"],
        tallies.len(),
        answer["outcomes"]
    ));
    for (headings, rows) in [
        (["KEY", "VALUE", "TOTAL", "WINDOW", "EXPIRES"], entries),
        (["LABEL", "METRIC", "VALUES", "MEAN", "VARIANCE"], tallies),
    ] {
        if !rows.is_empty() {
            say(format!("\n{}", table(&headings, rows)));
        }
    }
}

fn rows(list: &Value, keys: &[&str]) -> Vec<Vec<String>> {
    let cell = |key: &str, value: &Value| match (key, value, value.as_u64().unwrap_or_default()) {
        (_, Value::Null, _) => "-".into(),
        (_, Value::String(text), _) => excerpt(text, 120).replace(char::is_control, " "),
        ("bytes", _, bytes) => ByteSize(bytes).to_string(),
        ("seconds", _, seconds) => {
            humantime::format_duration(Duration::from_secs(seconds)).to_string()
        }
        ("expires_ms", _, ms) => {
            humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(ms))
                .to_string()
        }
        (_, number, _) => {
            ((number.as_f64().unwrap_or_default() * 1000.0).round() / 1000.0).to_string()
        }
    };
    let is_secret = |item: &Value, key: &str| key == "value" && item["secret"] == true;
    let row = |item: &Value| {
        keys.iter()
            .map(|key| if is_secret(item, key) { "(secret)".into() } else { cell(key, &item[key]) })
            .collect()
    };
    list.as_array().into_iter().flatten().map(row).collect()
}
