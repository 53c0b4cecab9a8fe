//! What every step knows about a call.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use compact_str::CompactString;
use http::HeaderMap;

use super::auth;
use super::error::ProxyError;
use super::quota::Quotas;
use super::request_id::RequestId;
use crate::a2a::call::Call;
use crate::a2a::credentials;
use crate::a2a::protocol::Protocol;
use crate::gateway::{Gateway, Guard, PolicyConfig, Route, RouteExperiment, Snapshot};
use crate::net::Peer;
use crate::net::buffer::{self, Share};
use crate::policy::Caller;
use crate::upstream::{Agent, Downstream, UpstreamError, UpstreamRequest};

pub struct RequestContext {
    pub gateway: Arc<Gateway>,
    /// A reload does not change the configuration of a call that has begun.
    pub snapshot: Arc<Snapshot>,
    pub route: Arc<Route>,
    pub id: RequestId,
    /// None unless the proxy authenticates.
    pub caller: Option<Arc<Caller>>,
    /// None where the operator is the caller.
    pub peer: Option<Peer>,
    pub headers: Arc<HeaderMap>,
    pub query: Option<String>,
    pub sender: Sender,
    /// Whether the call came in gRPC, and so is in JSON-RPC only within the proxy.
    pub is_grpc: bool,
    /// The policy that decides, if that has been settled in advance.
    pub policy: Option<SelectedPolicy>,
    /// The texts that stand in for the message's parts.
    pub texts: HeldTexts,
    /// Set once its owner has been looked up, unless the message opens a task.
    pub continues: OnceLock<Continues>,
    /// The headers for API keys that only this caller's private cards name.
    pub private_keys: Mutex<Vec<String>>,
    /// None unless a policy may keep a quota.
    pub quotas: Option<Arc<Quotas>>,
}

pub enum Continues {
    Task,
    /// Between a 0.1 caller and a 0.1 agent, only the agent knows whether this name is new.
    IfKnown(String),
}

/// Who sends the message.
pub enum Sender {
    Caller,
    /// The proxy, to a specialist.
    Consultation(Box<Inherited>),
    /// The operator, in a caller's place. The agent gets none of its headers.
    Evaluation,
    /// The operator, who only wants to know what would become of it.
    DryRun,
}

/// What a consultation takes over from the message that it is about.
pub struct Inherited {
    /// Those that the specialist gets. The policy sees the caller's.
    pub headers: Arc<HeaderMap>,
    /// These run beside the specialist's own.
    pub guards: Vec<Arc<Guard>>,
    pub quotas: Option<Arc<Quotas>>,
    pub masks_fields: bool,
    /// A judge is the operator's, so no `allow` list keeps a caller's message from it.
    pub is_for_judge: bool,
}

/// How one message is decided.
#[derive(Clone)]
pub struct SelectedPolicy {
    pub config: Arc<PolicyConfig>,
    /// Only messages with the same one share cached transcripts.
    pub cache_scope: CompactString,
}

impl RequestContext {
    /// With no caller, no peer and no query.
    pub fn new(
        gateway: Arc<Gateway>,
        snapshot: Arc<Snapshot>,
        route: Arc<Route>,
        id: RequestId,
        headers: Arc<HeaderMap>,
        sender: Sender,
        call: &Call,
    ) -> Self {
        Self {
            quotas: (snapshot.has_counters || !matches!(sender, Sender::Caller)).then(Arc::default),
            gateway,
            snapshot,
            route,
            id,
            caller: None,
            peer: None,
            headers,
            query: None,
            sender,
            is_grpc: false,
            policy: None,
            texts: HeldTexts { share: Mutex::default(), request_bytes: call.body.len() },
            continues: OnceLock::new(),
            private_keys: Mutex::default(),
        }
    }

    /// The agents that this caller may reach here. The operator reaches all, unless it names a caller.
    pub fn members(&self) -> impl Iterator<Item = &Arc<Agent>> {
        let Self { route, caller, peer, .. } = self;
        let is_operator = (peer.is_none() && caller.is_none()) || self.is_for_judge();
        route
            .members
            .iter()
            .filter(move |it| is_operator || auth::lets_in(route, it, caller.as_deref()))
    }

    /// The protocol that the caller speaks.
    pub fn spoken(&self, call: &Call) -> Protocol {
        if self.is_grpc { Protocol::Grpc } else { call.protocol }
    }

    /// Whether the proxy sends the message by itself, and follows its task.
    pub fn is_subrequest(&self) -> bool {
        matches!(self.sender, Sender::Consultation(_) | Sender::Evaluation)
    }

    /// Whether `[auth]` stands behind the caller's name. A dry run may name one without it.
    pub fn is_verified(&self) -> bool {
        self.caller.is_some() && self.snapshot.authenticator.is_some()
    }

    /// The agent with the card that this caller gets of it, if its credentials go to agents at all.
    pub async fn own_view_of(&self, agent: &Arc<Agent>) -> Arc<Agent> {
        if self.is_verified() || self.is_subrequest() {
            return agent.clone();
        }
        let view = agent.as_seen_by(&self.headers, self.route.members.len() > 1).await;
        let keys = view
            .card_state()
            .card
            .clone()
            .filter(|card| card.is_private)
            .map(|card| card.key_headers.clone());
        self.private_keys
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(keys.into_iter().flatten());
        view
    }

    /// The headers in which those agents take API keys.
    pub fn key_headers(&self) -> Vec<String> {
        let cards = self.members().filter_map(|member| member.card_state().card.clone());
        let private = self.private_keys.lock().unwrap_or_else(PoisonError::into_inner).clone();
        cards.flat_map(|card| card.key_headers.clone()).chain(private).collect()
    }

    pub fn consultation(&self) -> Option<&Inherited> {
        if let Sender::Consultation(inherited) = &self.sender { Some(inherited) } else { None }
    }

    pub fn is_for_judge(&self) -> bool {
        self.consultation().is_some_and(|it| it.is_for_judge)
    }

    /// Whether a file's name may be kept only as the guards leave it.
    pub fn masks_fields(&self) -> bool {
        self.route.protection.masks_fields || self.consultation().is_some_and(|it| it.masks_fields)
    }

    /// Whether this is a message of its own to the policy with this `scope`. A consultation is so only to
    /// the specialist's guards.
    pub fn is_own(&self, scope: &str) -> bool {
        let members = self.route.members.iter().map(|it| &self.snapshot.routes[&it.name]);
        let mut own = members.chain([&self.route]).flat_map(|route| &route.guards);
        self.consultation().is_none() || own.any(|guard| *guard.policy.at.scope == *scope)
    }

    /// Those to which a policy with this `scope` adds.
    pub fn quotas_for(&self, scope: &str) -> Option<&Arc<Quotas>> {
        match self.consultation().filter(|_| !self.is_own(scope)) {
            Some(consultation) => consultation.quotas.as_ref(),
            None => self.quotas.as_ref(),
        }
    }

    /// Whose list a task is in. Without `[auth]`, that is whoever sends the same credentials.
    pub fn task_owner(&self) -> String {
        if self.caller.is_some() {
            return self.caller_key();
        }
        credentials::fingerprint(&self.headers, self.query.as_deref(), &self.key_headers())
    }

    /// The caller as the store names it.
    pub fn caller_key(&self) -> String {
        auth::caller_key(self.caller.as_deref())
    }

    /// Whether the proxy, and not the agent, knows whose each task is and where.
    pub fn tracks_owners(&self) -> bool {
        self.route.group.is_some() || self.is_verified()
    }

    /// The one that gives the message its policy, unless that has been settled in advance.
    pub fn experiment(&self) -> Option<&RouteExperiment> {
        self.route.experiment.as_ref().filter(|_| self.policy.is_none())
    }

    /// The policy outside any experiment, or the one that was settled in advance.
    pub fn own_policy(&self) -> SelectedPolicy {
        self.policy.clone().unwrap_or_else(|| self.policy_in(&self.route.policies, ""))
    }

    /// An operator's message shares no cached transcripts, and a caller's shares those of its `arm`.
    pub fn policy_in(&self, config: &Arc<PolicyConfig>, arm: &str) -> SelectedPolicy {
        let cache_scope = if let Sender::Caller = self.sender { arm } else { self.id.as_str() };
        SelectedPolicy { config: config.clone(), cache_scope: cache_scope.into() }
    }

    pub fn guards_replies(&self) -> bool {
        self.snapshot.guards_replies(&self.route)
    }

    /// The way to `agent` for a call in `protocol`.
    pub fn request_to(
        &self,
        agent: Arc<Agent>,
        protocol: Protocol,
    ) -> Result<UpstreamRequest, UpstreamError> {
        let from = Downstream {
            protocol,
            headers: match &self.sender {
                Sender::Caller | Sender::DryRun => self.headers.clone(),
                Sender::Consultation(inherited) => inherited.headers.clone(),
                Sender::Evaluation => Arc::default(),
            },
            query: self.query.clone(),
            peer: self.peer.clone(),
            caller: self.caller.clone(),
            request_id: self.id.header().clone(),
            selectors: self.snapshot.selectors.get(&agent.name).map(|it| it.names()),
        };
        UpstreamRequest::new(agent, from, &self.snapshot.config.limits)
    }

    /// Counts a text against `limits.buffered` until the call has been forwarded and answered.
    pub fn hold(&self, bytes: usize) -> Result<(), ProxyError> {
        let limit = self.snapshot.config.limits.buffered();
        let mut share = self.texts.share.lock().unwrap_or_else(PoisonError::into_inner);
        let total = share.bytes() + bytes;
        if total as u64 > limit.0 {
            return Err(ProxyError::ExpandsTooFar(limit));
        }
        let room = limit.0.saturating_add(self.texts.request_bytes as u64);
        if total as u64 > buffer::SMALL && !buffer::fits(bytes as u64, room) {
            return Err(ProxyError::NoRoom(limit));
        }
        share.resize(total);
        Ok(())
    }
}

pub struct HeldTexts {
    share: Mutex<Share>,
    /// The call's own body is left out, or a large one would be refused even when it is alone.
    pub request_bytes: usize,
}

impl HeldTexts {
    pub fn release(&self) {
        self.share.lock().unwrap_or_else(PoisonError::into_inner).resize(0);
    }
}
