//! Shows and clears what policies remember.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Access;
use super::api::{Answer, Problem, Query};
use crate::gateway::Gateway;
use crate::state::Scope;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    scope: Option<String>,
    #[serde(default)]
    prefix: String,
    limit: Option<usize>,
}

/// While the store is down, it gives what this replica has.
pub async fn list(
    State(gateway): State<Arc<Gateway>>,
    Extension(access): Extension<Access>,
    Query(listing): Query<Listing>,
) -> Answer<Value> {
    if listing.scope.is_none() && (!listing.prefix.is_empty() || listing.limit.is_some()) {
        return Err(Problem(StatusCode::BAD_REQUEST, "`prefix` and `limit` need a `scope`".into()));
    }
    if gateway.store.database.health.is_up() {
        let _ = gateway.state.sync().await;
    }
    Ok(Json(match &listing.scope {
        Some(name) => {
            let most = listing.limit.unwrap_or(100).min(1000);
            let mut contents = find(&gateway, name)?.contents(&listing.prefix, most);
            // A policy may make its keys and values of a message's text.
            if access == Access::Read {
                contents["entries"].take();
            }
            contents
        }
        None => {
            let scopes = gateway.state.local.scopes().into_iter().filter(|it| it.usage() != (0, 0));
            json!({ "scopes": Value::from_iter(scopes.map(|scope| scope.summary())) })
        }
    }))
}

/// An unknown field is refused, since a misspelt `key` would clear the whole scope.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clearing {
    scope: String,
    key: Option<String>,
}

pub async fn clear(
    State(gateway): State<Arc<Gateway>>,
    Query(Clearing { scope, key }): Query<Clearing>,
) -> Answer<Value> {
    gateway.state.sync().await?;
    let found = find(&gateway, &scope)?;
    if let Some(key) = &key
        && found.contents(key, 1)["entries"][0]["key"] != *key
    {
        return Err(Problem(StatusCode::NOT_FOUND, format!("{scope} has no key {key:?}")));
    }
    gateway.state.clear(&scope, key.as_deref()).await?;
    tracing::info!(scope, "state cleared by an operator");
    Ok(Json(json!({ "scope": scope, "key": key })))
}

fn find(gateway: &Gateway, name: &str) -> Result<Arc<Scope>, Problem> {
    let unknown = || {
        Problem(
            StatusCode::NOT_FOUND,
            format!("there is no state in {name:?}; `modalgate state list` shows the scopes"),
        )
    };
    gateway.state.local.get(name).ok_or_else(unknown)
}
