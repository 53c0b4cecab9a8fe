//! What messages have cost, by caller, agent or arm.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Answer, Query};
use super::period;
use crate::gateway::Gateway;
use crate::store::{By, Store};

#[derive(Deserialize, Serialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct UsageFilter {
    /// A date or a time such as 2026-03-01, milliseconds since 1970, or how long ago, such as 30d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The first time that is left out, in the same forms
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// What each row is about
    #[arg(long, value_enum, default_value_t)]
    #[serde(default)]
    pub by: By,
}

pub async fn report(
    State(gateway): State<Arc<Gateway>>,
    Query(UsageFilter { since, until, by }): Query<UsageFilter>,
) -> Answer<Value> {
    let (since, until) = period::read(since.as_deref(), until.as_deref())?;
    let (since, until) = (since.unwrap_or(0), until.unwrap_or(i64::MAX).saturating_add(999));
    let Store { usage, database, .. } = &*gateway.store;
    usage.write(database).await?;
    let rows = database.usage(by, since / 1000, until / 1000).await?.into_iter();
    let rows = rows.map(|(key, messages, cost)| {
        json!({ "key": (!key.is_empty()).then_some(key), "messages": messages, "cost": cost.amount() })
    });
    Ok(Json(json!({ "usage": Value::from_iter(rows) })))
}
