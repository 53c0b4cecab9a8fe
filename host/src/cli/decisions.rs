//! `modalgate decisions`: finds messages in the decision log.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use clap::Args;
use reqwest::Method;
use serde_json::Value;

use super::admin::Admin;
use super::output::{say, say_json, table};
use crate::a2a::error::excerpt;
use crate::admin::DecisionFilter;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    filter: DecisionFilter,
    #[command(flatten)]
    admin: Admin,
    /// Print JSON, with all that is known of each
    #[arg(long)]
    json: bool,
}

pub async fn run(Options { filter, admin, json }: Options) -> Result<()> {
    let answer = admin.call(Method::GET, &["decisions"], |it| it.query(&filter)).await?;
    match answer["decisions"].as_array().map(Vec::as_slice).unwrap_or_default() {
        _ if json => say_json(&answer),
        [] => say("No decision matches."),
        decisions => {
            let header = [
                "TIME", "REQUEST", "AGENT", "UNIT", "ARM", "POLICY", "PARTS", "MS", "RESULT",
                "REASON",
            ];
            say(table(&header, decisions.iter().map(row)));
        }
    }
    Ok(())
}

fn row(decision: &Value) -> Vec<String> {
    let text =
        |value: &Value| excerpt(value.as_str().unwrap_or("-"), 60).escape_debug().to_string();
    let at = SystemTime::UNIX_EPOCH
        + Duration::from_millis(decision["at_ms"].as_u64().unwrap_or_default());
    let parts = decision["parts"].as_array().into_iter().flatten();
    let parts = Vec::from_iter(
        parts.map(|it| format!("{}:{}", text(&it["modality"]), text(&it["action"]))),
    );
    let result = Some(&decision["error"]["reason"])
        .filter(|it| it.is_string())
        .unwrap_or(&decision["state"]);
    let result =
        if decision["answered"] == true && result.is_null() { &"answered".into() } else { result };
    let mut row = vec![humantime::format_rfc3339_seconds(at).to_string()];
    row.extend(
        ["request_id", "agent", "unit", "arm", "policy"].map(|field| text(&decision[field])),
    );
    row.extend([
        excerpt(&parts.join(" "), 60),
        format!("{:.0}", decision["latency_ms"].as_f64().unwrap_or_default()),
        text(result),
        excerpt(decision["reason"].as_str().unwrap_or("-"), 200).escape_debug().to_string(),
    ]);
    row
}
