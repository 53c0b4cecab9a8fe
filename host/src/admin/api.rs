//! What the API's handlers share: errors and query strings.

use axum::Json;
use axum::extract::{self, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::store;

/// An API error: `{"error": MESSAGE}`.
pub struct Problem(pub StatusCode, pub String);

pub type Answer<T> = Result<Json<T>, Problem>;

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
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&head.uri);
        query.map(|it| Self(it.0)).map_err(|refusal| Problem(refusal.status(), refusal.body_text()))
    }
}
