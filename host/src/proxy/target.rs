//! The agent or group that a request is for.

use std::sync::Arc;

use super::error::ProxyError;
use crate::a2a::card::PATHS;
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Method;
use crate::a2a::rest::Resource;
use crate::gateway::{Route, Snapshot};

/// What a request's path asks for.
pub enum Target {
    Http {
        route: Arc<Route>,
        /// None for JSON-RPC.
        resource: Option<Resource>,
        /// The path under the route's own.
        path: String,
    },
    /// Only its body names its route.
    Grpc(Method),
}

impl Target {
    pub fn route(&self) -> Option<&Route> {
        if let Self::Http { route, .. } = self { Some(route) } else { None }
    }
}

/// The route, and the path under its own.
pub fn find_route<'a>(
    snapshot: &Snapshot,
    path: &'a str,
) -> (Result<Arc<Route>, ProxyError>, &'a str) {
    let (name, path) = match path.strip_prefix("/agents/") {
        // The JavaScript SDK puts the card's path in place of the URL's last segment.
        Some(path) if PATHS.contains(&path) => {
            let mut open = snapshot.routes.values().filter(|it| is_open(it));
            let only = open.next().filter(|_| open.next().is_none());
            return (only.cloned().ok_or(ProxyError::NeedsSlash), path);
        }
        Some(path) => {
            path.split_once('/').map_or((Some(path), ""), |(name, rest)| (Some(name), rest))
        }
        None => (snapshot.config.default.as_deref(), path),
    };
    let route = name.ok_or(ProxyError::UnknownPath).and_then(|name| route_named(snapshot, name));
    // Clients join a URL that ends in a slash to a path that starts with one.
    (route, path.trim_start_matches('/'))
}

pub fn route_named(snapshot: &Snapshot, name: &str) -> Result<Arc<Route>, ProxyError> {
    match snapshot.routes.get(name) {
        Some(route) if is_open(route) => Ok(route.clone()),
        Some(_) => Err(ProxyError::OnlyThroughGroup(name.into())),
        None => Err(ProxyError::UnknownAgent(excerpt(name, 80))),
    }
}

fn is_open(route: &Route) -> bool {
    route.protection.closed_by.is_empty()
}
