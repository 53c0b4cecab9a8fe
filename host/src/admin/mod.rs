//! The admin listener: health checks, metrics, the API and the dashboard.

mod access;
mod alerts;
mod api;
mod checks;
mod dashboard;
mod decisions;
mod dry_run;
mod experiments;
mod export;
mod metrics;
mod overview;
mod period;
mod probes;
mod releases;
mod removal;
mod state;
mod status;
mod steering;
mod strict;
mod usage;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post, put};
use axum::{Extension, Router, middleware};
use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;
use api::Problem;
use checks::Checks;
use strict::OPENAPI;

pub use decisions::DecisionFilter;
pub use experiments::Experiment;
pub use export::Format as ExportFormat;
pub use usage::UsageFilter;

/// Readiness fails once `draining` is cancelled, and while a guard refuses all messages for lack of its version.
pub fn router(gateway: Arc<Gateway>, draining: CancellationToken) -> Router {
    let ready = move |State(gateway): State<Arc<Gateway>>| {
        let snapshot = gateway.snapshot();
        let lacks_guard = snapshot.routes.values().any(|it| it.protection.unconfirmed.is_some());
        std::future::ready(match (draining.is_cancelled(), lacks_guard) {
            (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
            (_, true) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for a guard's version\n"),
            _ => (StatusCode::OK, "ready\n"),
        })
    };
    Router::new()
        .route("/api/v1/overview", get(overview::overview))
        .route("/api/v1/policies", get(status::policies))
        .route(
            "/api/v1/policies/{name}",
            get(status::policy).put(releases::push).delete(removal::remove),
        )
        .route("/api/v1/policies/{name}/rollback", post(releases::rollback))
        .route("/api/v1/recordings", get(decisions::recordings))
        .route("/api/v1/state", get(state::list).delete(state::clear))
        .route("/api/v1/agents", get(status::agents))
        .route("/api/v1/agents/{name}", get(status::agent))
        .route("/api/v1/agents/{name}/dry-run", post(dry_run::run))
        .route("/api/v1/probes", get(probes::list))
        .route("/api/v1/probes/{name}", put(probes::save))
        .route("/api/v1/decisions", get(decisions::search))
        .route("/api/v1/usage", get(usage::report))
        .route("/api/v1/shadows", get(decisions::shadows))
        .route("/api/v1/experiments", get(experiments::list))
        .route("/api/v1/experiments/{name}", get(experiments::report))
        .route("/api/v1/experiments/{name}/stop", post(steering::stop))
        .route("/api/v1/experiments/{name}/resume", post(steering::resume))
        .route("/api/v1/experiments/{name}/promote", post(steering::promote))
        .route("/api/v1/experiments/{name}/export", get(export::export))
        .route("/metrics", get(metrics::scrape))
        .route_layer(Extension(Arc::<Checks>::default()))
        .route_layer(middleware::from_fn(strict::check))
        .method_not_allowed_fallback(async || {
            Problem(StatusCode::METHOD_NOT_ALLOWED, "this path does not take that method".into())
        })
        .fallback(async || Problem(StatusCode::NOT_FOUND, "nothing is served at this path".into()))
        .layer(middleware::from_fn_with_state(gateway.clone(), access::guard))
        .merge(dashboard::routes())
        .route("/api/v1/openapi.json", get(([(CONTENT_TYPE, "application/json")], OPENAPI)))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .with_state(gateway)
}
