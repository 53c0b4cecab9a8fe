//! The state of this replica at a glance. It answers at once even while the store does not.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::access::Access;
use super::checks::Checks;
use super::{alerts, experiments};
use crate::gateway::Gateway;
use crate::store;
use crate::telemetry::traffic::STEP_MS;

const STORE_PATIENCE: Duration = Duration::from_secs(1);

pub async fn overview(
    State(gateway): State<Arc<Gateway>>,
    Extension(checks): Extension<Arc<Checks>>,
    Extension(access): Extension<Access>,
) -> Json<Value> {
    let warnings = timeout(STORE_PATIENCE, experiments::warnings(&gateway));
    let (faults, warnings) = tokio::join!(checks.run(&gateway), warnings);
    // A store that fails has an alert of its own.
    let warnings = warnings.ok().and_then(Result::ok).unwrap_or_default();
    let (now_ms, traffic) = (store::now() as u64 / 1000, &gateway.traffic);
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now_ms": now_ms,
        "started_at_ms": traffic.started_at_ms,
        "read_only": access == Access::Read,
        "traffic": { "step_ms": STEP_MS, "total": traffic.latest(now_ms, 60), "steps": traffic.steps(now_ms) },
        "alerts": alerts::collect(&gateway, &faults, warnings),
        "unreachable": faults.agents,
        "notifications": { "waiting_bytes": gateway.outbox.waiting_bytes(), "routes": gateway.metrics.notifications() },
    }))
}
