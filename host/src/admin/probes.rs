//! Saved results of `modalgate probe`. One counts for as long as its agent keeps the same card.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::api::{Answer, Problem};
use crate::gateway::Gateway;
use crate::probe::Report;
use crate::upstream::Agent;

/// For each agent, the result for its present card or else its latest.
pub async fn list(State(gateway): State<Arc<Gateway>>) -> Answer<Value> {
    let (saved, snapshot) = (gateway.store.probes().await?, gateway.snapshot());
    let probes = snapshot.agents.iter().filter_map(|(name, agent)| {
        let (digest, own) = (card_digest(agent), || saved.iter().filter(|it| it.agent == *name));
        let current = own().find(|it| Some(&it.card_digest) == digest.as_ref());
        let shown = current.or_else(|| own().next())?;
        let report: Value = shown.report.parse().ok()?;
        Some(json!({ "agent": name, "at_ms": shown.at / 1000, "lapsed": current.is_none(), "report": report }))
    });
    Ok(Json(json!({ "probes": probes.collect::<Value>() })))
}

pub async fn save(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    report: Result<Json<Report>, JsonRejection>,
) -> Answer<Value> {
    let Json(report) = report.map_err(|refusal| Problem(refusal.status(), refusal.body_text()))?;
    let agent = gateway.snapshot().agents.get(&name).cloned();
    let agent = agent.ok_or_else(|| {
        Problem(StatusCode::NOT_FOUND, format!("there is no agent named {name:?}"))
    })?;
    if card_digest(&agent) != report.card_digest {
        agent.refresh(&agent.card_state()).await;
    }
    let digest = card_digest(&agent).ok_or_else(|| {
        Problem(StatusCode::CONFLICT, format!("the proxy has no card of agent {name}"))
    })?;
    // A probe that found no card has failed the one that the proxy knows.
    if report.card_digest.as_ref().is_some_and(|seen| *seen != digest) {
        let why = format!(
            "the probe did not see the card of agent {name}; probe the agent's own URL, not the proxy's"
        );
        return Err(Problem(StatusCode::CONFLICT, why));
    }
    gateway.store.save_probe(&name, &digest, &json!(report).to_string()).await?;
    Ok(Json(json!({ "agent": name, "card_digest": digest })))
}

fn card_digest(agent: &Agent) -> Option<String> {
    Some(agent.card_state().card.as_ref()?.original_digest())
}
