//! Who is calling, and whom an `allow` list lets in.

use std::sync::Arc;

use http::HeaderMap;

use super::error::ProxyError;
use crate::gateway::{Route, Snapshot};
use crate::policy::Caller;
use crate::store;
use crate::upstream::Agent;

/// Gives no caller without `[auth]`. With a `route`, the caller must be allowed one of its agents.
pub async fn authenticate(
    snapshot: &Snapshot,
    route: Option<&Route>,
    headers: &HeaderMap,
) -> Result<Option<Arc<Caller>>, ProxyError> {
    let Some(authenticator) = &snapshot.authenticator else { return Ok(None) };
    let caller = Box::pin(authenticator.caller(headers)).await?;
    match route {
        Some(route) if !route.members.iter().any(|it| lets_in(route, it, Some(&caller))) => {
            Err(ProxyError::NotAllowed(route.name.clone()))
        }
        _ => Ok(Some(caller)),
    }
}

/// A member's own `allow` list applies in a group too.
pub fn lets_in(route: &Route, member: &Agent, caller: Option<&Caller>) -> bool {
    [&route.config.allow, &member.config.allow].iter().all(|it| allows(it.as_deref(), caller))
}

/// The caller as the store names it.
pub fn caller_key(caller: Option<&Caller>) -> String {
    caller.map(|caller| store::key(&caller.name)).unwrap_or_default()
}

/// Whose messages this caller's feedback may be on. It is empty for anyone's.
pub fn rated_by(snapshot: &Snapshot, caller: Option<&Caller>) -> String {
    let raters = snapshot.config.auth.as_ref().map(|it| &it.raters[..]);
    if allows(raters, caller) { String::new() } else { caller_key(caller) }
}

/// A bare name is a static token's and never a JWT's subject, which someone else chooses.
fn allows(list: Option<&[String]>, caller: Option<&Caller>) -> bool {
    let names = |entry: &String| {
        caller.is_some_and(|it| it.name == *entry || it.name.strip_prefix("token:") == Some(entry))
    };
    list.is_none_or(|list| list.iter().any(names))
}
