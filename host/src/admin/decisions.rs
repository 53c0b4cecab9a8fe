//! The decision log, how shadows compare in it, and its recordings for replay.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::api::{Answer, Query};
use crate::gateway::Gateway;
use crate::store::{RecordingFilter, Recordings};

pub async fn shadows(State(gateway): State<Arc<Gateway>>) -> Answer<Value> {
    Ok(Json(json!({ "shadows": gateway.store.shadow_reports().await? })))
}

#[derive(Deserialize)]
pub struct Page {
    agent: Option<String>,
    from: Option<String>,
    limit: Option<u32>,
}

#[derive(Serialize)]
pub struct Decisions {
    decisions: Vec<Box<RawValue>>,
}

pub async fn recent(
    State(gateway): State<Arc<Gateway>>,
    Query(page): Query<Page>,
) -> Answer<Decisions> {
    let most = page.limit.unwrap_or(100).min(1000);
    let decisions =
        gateway.store.recent_decisions(page.agent.as_deref(), page.from.as_deref(), most).await?;
    Ok(Json(Decisions { decisions }))
}

pub async fn recordings(
    State(gateway): State<Arc<Gateway>>,
    Query(filter): Query<RecordingFilter>,
) -> Answer<Recordings> {
    Ok(Json(gateway.store.recordings(&filter).await?))
}
