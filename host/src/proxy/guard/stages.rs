//! One call's guards at each stage. On a route with none, every stage returns at once.

use std::borrow::Cow;
use std::sync::Arc;

use super::chain::{self, Chain};
use super::reply::ReplyGuards;
use crate::a2a::call::Call;
use crate::a2a::message::Message;
use crate::a2a::splice::Written;
use crate::gateway::Guard;
use crate::policy::Options;
use crate::proxy::call_log::CallLog;
use crate::proxy::context::{RequestContext, SelectedPolicy};
use crate::proxy::error::ProxyError;
use crate::proxy::subrequest::RunSubrequest;
use crate::upstream::Agent;

pub struct Guards<'a> {
    context: &'a Arc<RequestContext>,
    run_subrequest: RunSubrequest,
    /// The message's own, once it has an arm.
    policy: Option<SelectedPolicy>,
    /// Whether `request` guards have changed the message.
    is_changed: bool,
}

impl<'a> Guards<'a> {
    pub fn new(
        context: &'a Arc<RequestContext>,
        call: &Call,
        run_subrequest: RunSubrequest,
    ) -> Result<Self, ProxyError> {
        if call.has_webhook && context.guards_replies() {
            return Err(ProxyError::Webhook);
        }
        Ok(Self { context, run_subrequest, policy: None, is_changed: false })
    }

    /// The message as the routing policy, transcoders and records get it.
    pub async fn on_request(
        &mut self,
        agents: &[Arc<Agent>],
        call: &Call,
        message: &Arc<Message>,
        options: &mut Options,
        log: &mut CallLog,
    ) -> Result<Arc<Message>, ProxyError> {
        let RequestContext { snapshot, route, .. } = &**self.context;
        if route.is_guarded
            && !self.is_consultation()
            && let Some(chain) = self.chain(snapshot.request_guards(route), agents)
            && let Some(changed) = Box::pin(chain.on_message(message, options, log)).await?
        {
            log.masked(call, &changed);
            self.is_changed = true;
            return Ok(changed.into());
        }
        Ok(message.clone())
    }

    /// Later guards use this policy's transcoders.
    pub fn use_transcoders_of(&mut self, policy: &SelectedPolicy) {
        self.policy = self.context.route.is_guarded.then(|| policy.clone());
    }

    /// `planned` are the parts that the routing policy's plan has made of `message`, if it changed any.
    /// Gives the parts for `agent`, unless they are the caller's own.
    pub async fn on_forward(
        &self,
        agent: &Arc<Agent>,
        message: &Message,
        planned: Option<Vec<Written>>,
        options: &mut Options,
        log: &mut CallLog,
    ) -> Result<Option<Vec<Written>>, ProxyError> {
        let RequestContext { snapshot, route, .. } = &**self.context;
        if !route.is_guarded || options.answer.is_some() {
            return Ok(planned);
        }
        let guards = snapshot.forward_guards(route, &agent.name, self.is_consultation());
        if let Some(chain) = self.chain(guards, std::slice::from_ref(agent)) {
            let planned =
                planned.clone().map(chain::read_parts).transpose()?.map(|it| message.with(it));
            let changed =
                Box::pin(chain.on_message(planned.as_ref().unwrap_or(message), options, log))
                    .await?;
            if let Some(changed) = changed {
                return Ok(Some(changed.written()));
            }
        }
        Ok(planned.or_else(|| self.is_changed.then(|| message.written())))
    }

    /// The guards for what `agent` will say to `call`, which is changed to ask for all that they must see.
    pub fn prepare_for_reply(
        &self,
        agent: &Arc<Agent>,
        call: &mut Cow<'_, Call>,
    ) -> Option<Box<ReplyGuards>> {
        let RequestContext { snapshot, route, .. } = &**self.context;
        let guards = route.is_guarded.then(|| snapshot.reply_guards(route, &agent.name))?;
        let chain = self.chain(guards, std::slice::from_ref(agent))?;
        Some(Box::new(ReplyGuards::new(chain, call)))
    }

    fn is_consultation(&self) -> bool {
        self.context.subrequest.as_ref().is_some_and(|it| it.is_consultation)
    }

    fn chain<'g>(
        &self,
        guards: impl IntoIterator<Item = &'g Arc<Guard>>,
        agents: &[Arc<Agent>],
    ) -> Option<Chain> {
        let guards = Vec::from_iter(guards.into_iter().cloned());
        (!guards.is_empty()).then(|| Chain {
            context: self.context.clone(),
            guards,
            agents: agents.into(),
            policy: self.policy.clone().unwrap_or_else(|| self.context.own_policy()),
            run_subrequest: self.run_subrequest,
            reply_state: None,
        })
    }
}
