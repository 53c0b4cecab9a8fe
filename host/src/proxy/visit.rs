//! A caller who has been let in, and the call that it makes.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use http::request::Parts;

use super::agent::Agent;
use super::fault::Fault;
use super::{Route, Snapshot, auth, headers};
use crate::a2a::VERSION_HEADER;
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::excerpt;
use crate::a2a::protocol::{Generation, Protocol};
use crate::a2a::rest::Resource;
use crate::policy::Caller;
use crate::store;

/// What a request's path asks for.
pub struct Target {
    pub route: Arc<Route>,
    /// None for JSON-RPC.
    pub resource: Option<Resource>,
    /// The path under the route's own.
    pub path: String,
}

#[derive(Clone)]
pub struct Visit {
    pub snapshot: Arc<Snapshot>,
    pub route: Arc<Route>,
    /// None unless the proxy authenticates.
    pub caller: Option<Arc<Caller>>,
    pub headers: Arc<HeaderMap>,
    pub query: Option<String>,
    /// None in an evaluation, where the operator is the caller and may reach every agent.
    pub peer: Option<SocketAddr>,
}

impl Snapshot {
    pub(super) async fn authenticate(
        &self,
        headers: &HeaderMap,
    ) -> Result<Option<Arc<Caller>>, Fault> {
        match &self.authenticator {
            Some(authenticator) => Box::pin(authenticator.caller(headers)).await.map(Some),
            None => Ok(None),
        }
    }
}

impl Route {
    /// A member's own `allow` list applies in a group too.
    pub(super) fn lets_in(&self, member: &Agent, caller: Option<&Caller>) -> bool {
        [&self.config.allow, &member.config.allow]
            .iter()
            .all(|it| auth::allows(it.as_deref(), caller))
    }
}

impl Visit {
    pub fn new(
        snapshot: Arc<Snapshot>,
        route: Arc<Route>,
        caller: Option<Arc<Caller>>,
        head: Parts,
        peer: SocketAddr,
    ) -> Self {
        let query = head.uri.query().map(String::from);
        Self { snapshot, route, caller, headers: head.headers.into(), query, peer: Some(peer) }
    }

    /// The operator's own, from within the process.
    pub fn own(snapshot: Arc<Snapshot>, route: Arc<Route>, headers: Arc<HeaderMap>) -> Self {
        Self { snapshot, route, caller: None, headers, query: None, peer: None }
    }

    /// The agents that this caller may reach here.
    pub fn members(&self) -> impl Iterator<Item = &Arc<Agent>> {
        let Self { route, caller, peer, .. } = self;
        route.members.iter().filter(|it| peer.is_none() || route.lets_in(it, caller.as_deref()))
    }

    /// The caller as the store names it.
    pub fn caller_key(&self) -> String {
        caller_key(self.caller.as_deref())
    }

    /// Whether the proxy, and not the agent, knows whose each task is and where.
    pub fn is_guarded(&self) -> bool {
        self.route.group.is_some() || self.caller.is_some()
    }

    /// Reads the call, and sets the envelope in which it is answered.
    pub fn read(
        &self,
        resource: Option<Resource>,
        body: Bytes,
        envelope: &mut Envelope,
    ) -> Result<Call, Fault> {
        let most_parts = self.snapshot.config.limits.parts;
        let mut call = match resource {
            Some(resource) => resource.call(self.query.as_deref(), body, most_parts)?,
            None => {
                let call;
                (*envelope, call) = Call::parse(body, most_parts);
                call?
            }
        };
        // The method's name shows the generation, so a missing header is not taken to mean 0.3.
        let (stated, served) = (self.stated_version(), &self.snapshot.config.protocols);
        let generation = stated.as_deref().and_then(Generation::of_version);
        if let Some(version) = stated
            && (generation.is_none()
                || (call.protocol.is_current() && generation != Some(Generation::V1)))
        {
            return Err(Fault::Version(version));
        }
        if self.is_ambiguous(&call)
            && (generation == Some(Generation::V01) || !served.contains(&Protocol::V03))
        {
            (call.protocol, envelope.protocol) = (Protocol::V01, Protocol::V01);
        }
        Ok(call)
    }

    /// Whether the call reads as 0.3, but a 0.1 caller would have made it in the same words.
    pub fn is_ambiguous(&self, call: &Call) -> bool {
        call.protocol == Protocol::V03
            && call.method.is_shared()
            && self.snapshot.config.protocols.contains(&Protocol::V01)
            && self.stated_version().and_then(|it| Generation::of_version(&it))
                != Some(Generation::V03)
    }

    pub fn check_served(&self, protocol: Protocol) -> Result<(), Fault> {
        let served = &self.snapshot.config.protocols;
        match served.contains(&protocol) {
            true => Ok(()),
            false => Err(Fault::SwitchedOff {
                protocol,
                served: Vec::from_iter(served.iter().map(|it| it.name())).join(", "),
            }),
        }
    }

    fn stated_version(&self) -> Option<String> {
        headers::text(&self.headers, VERSION_HEADER)
            .filter(|it| !it.is_empty())
            .map(|it| excerpt(&it, 20))
    }
}

pub fn caller_key(caller: Option<&Caller>) -> String {
    caller.map(|caller| store::key(&caller.name)).unwrap_or_default()
}
