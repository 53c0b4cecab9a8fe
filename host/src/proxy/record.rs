//! What became of one call: gathered along its way, and written down when it ends, however it ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;

use super::fault::Fault;
use super::headers;
use super::routing::Plan;
use crate::a2a::reply::Reply;
use crate::policy::{Action, Policy};

pub struct Record {
    pub id: String,
    started: Instant,
    agent: String,
    method: &'static str,
    pub policy: Option<Arc<Policy>>,
    actions: Vec<&'static str>,
    reason: String,
    pub transcoding: Duration,
    reply: Reply,
}

impl Record {
    pub fn new() -> Self {
        Self {
            id: uuid::Uuid::now_v7().to_string(),
            started: Instant::now(),
            agent: String::new(),
            method: "",
            policy: None,
            actions: Vec::new(),
            reason: String::new(),
            transcoding: Duration::ZERO,
            reply: Reply::default(),
        }
    }

    pub fn call(&mut self, agent: &str, method: &'static str) {
        (self.agent, self.method) = (agent.to_owned(), method);
    }

    pub fn plan(&mut self, plan: &Plan) {
        self.actions = plan.actions.iter().map(Action::name).collect();
        self.reason.clone_from(&plan.reason);
    }

    /// Notes a reply, or one event of it, before the caller sees it.
    pub async fn observe(&mut self, reply: Reply) {
        self.reply.absorb(reply);
    }

    pub fn fail(&mut self, fault: &Fault) {
        let (id, agent, reason, error) = (&self.id, &self.agent, fault.reason(), fault.to_string());
        if fault.is_ours() {
            tracing::warn!(id, agent, reason, error, "call failed");
        } else {
            tracing::debug!(id, agent, reason, error, "call refused");
        }
    }

    /// Tells the caller what was decided.
    pub fn stamp(&self, reply: &mut HeaderMap) {
        headers::set(reply, headers::REQUEST_ID, &self.id);
        if let Some(policy) = &self.policy {
            headers::set(reply, headers::POLICY, &policy.label);
        }
        if !self.actions.is_empty() {
            headers::set(reply, headers::ACTIONS, &self.actions.join(","));
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        tracing::debug!(
            id = self.id,
            agent = self.agent,
            method = self.method,
            policy = self.policy.as_ref().map(|policy| &policy.label),
            actions = ?self.actions,
            reason = self.reason,
            state = self.reply.state,
            transcoding = ?self.transcoding,
            took = ?self.started.elapsed(),
            "call ended"
        );
    }
}
