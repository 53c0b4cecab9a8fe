//! What the API's handlers share: errors, query strings and bodies.

use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{self, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytesize::ByteSize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::net::body::{self, ReadError, Room};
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

pub async fn read_body(
    mut body: Body,
    most: ByteSize,
    timeout: Duration,
) -> Result<Bytes, Problem> {
    body::read(&mut body, most.0, Room::Unlimited, timeout).await.map_err(|error| match error {
        ReadError::TooLarge => {
            let most = most.to_string().replace(".0 ", " ");
            Problem(StatusCode::PAYLOAD_TOO_LARGE, format!("the upload is larger than {most}"))
        }
        _ => {
            Problem(StatusCode::REQUEST_TIMEOUT, "the upload came too slowly, or broke off".into())
        }
    })
}

pub fn unknown_route(name: &str) -> Problem {
    Problem(StatusCode::NOT_FOUND, format!("there is no agent or group named {name:?}"))
}

pub fn unknown_policy(name: &str) -> Problem {
    Problem(StatusCode::NOT_FOUND, format!("there is no policy named {name:?}"))
}
