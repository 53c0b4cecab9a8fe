//! The admin listener: health checks, metrics, the API and the dashboard.
//!
//! Depends on `a2a`, `config`, `experiment`, `policy`, `probe`, `proxy` and `store`.

mod access;
mod dashboard;
mod decisions;
mod experiments;
mod metrics;
mod probes;
mod releases;
mod status;

use std::sync::Arc;

use axum::extract::{self, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router, middleware};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio_util::sync::CancellationToken;

pub use experiments::Experiment;

use crate::proxy::Gateway;
use crate::store;

/// Readiness fails once `draining` is cancelled.
pub fn router(gateway: Arc<Gateway>, draining: CancellationToken) -> Router {
    let ready = move || {
        std::future::ready(match draining.is_cancelled() {
            true => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
            false => (StatusCode::OK, "ready\n"),
        })
    };
    Router::new()
        .route("/api/v1/policies", get(status::policies))
        .route("/api/v1/policies/{name}", get(status::policy).put(releases::push))
        .route("/api/v1/policies/{name}/rollback", post(releases::rollback))
        .route("/api/v1/recordings", get(decisions::recordings))
        .route("/api/v1/agents", get(status::agents))
        .route("/api/v1/agents/{name}", get(status::agent))
        .route("/api/v1/probes", get(probes::list))
        .route("/api/v1/probes/{name}", put(probes::save))
        .route("/api/v1/decisions", get(decisions::recent))
        .route("/api/v1/shadows", get(decisions::shadows))
        .route("/api/v1/experiments", get(experiments::list))
        .route("/api/v1/experiments/{name}", get(experiments::report))
        .route("/api/v1/experiments/{name}/stop", post(experiments::stop))
        .route("/api/v1/experiments/{name}/resume", post(experiments::resume))
        .route("/metrics", get(metrics::scrape))
        .fallback(async || Problem(StatusCode::NOT_FOUND, "nothing is served at this path".into()))
        .layer(middleware::from_fn_with_state(gateway.clone(), access::guard))
        .merge(dashboard::routes())
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .with_state(gateway)
}

/// An API error: `{"error": MESSAGE}`.
struct Problem(StatusCode, String);

type Answer<T> = Result<Json<T>, Problem>;

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

/// A query string. A malformed one is refused like any other bad request.
struct Query<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&head.uri);
        query.map(|it| Self(it.0)).map_err(|refusal| Problem(refusal.status(), refusal.body_text()))
    }
}
