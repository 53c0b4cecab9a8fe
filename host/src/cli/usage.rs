//! `modalgate usage`: what messages have cost.

use anyhow::Result;
use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use super::admin::Admin;
use super::output::{say, say_json, table};
use crate::admin::UsageFilter;
use crate::store::Money;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    filter: UsageFilter,
    #[command(flatten)]
    admin: Admin,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(Options { filter, admin, json }: Options) -> Result<()> {
    let answer = admin.call(Method::GET, &["usage"], |it| it.query(&filter)).await?;
    match answer["usage"].as_array().map(Vec::as_slice).unwrap_or_default() {
        _ if json => say_json(&answer),
        [] => say(
            "There is no usage in that time. It is counted while an agent or a transcoder has a `price`.",
        ),
        rows => {
            let figures = |row: &Value| {
                let cost = Money::of(row["cost"].as_f64().unwrap_or_default());
                let key = row["key"].as_str().unwrap_or("(none)").escape_debug().to_string();
                (key, row["messages"].as_i64().unwrap_or_default(), cost.0)
            };
            let mut rows = Vec::from_iter(rows.iter().map(figures));
            let (messages, cost) = rows.iter().fold((0, 0), |sum, it| (sum.0 + it.1, sum.1 + it.2));
            rows.push(("(total)".into(), messages, cost));
            let rows = rows.into_iter().map(|(key, messages, cost)| {
                vec![key, messages.to_string(), Money(cost).amount().to_string()]
            });
            let by = json!(filter.by).as_str().unwrap_or_default().to_uppercase();
            say(table(&[&by, "MESSAGES", "COST"], rows));
        }
    }
    Ok(())
}
