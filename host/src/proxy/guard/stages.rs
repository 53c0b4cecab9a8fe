//! One call's guards at each stage. On a route with none, every stage returns at once.

use std::borrow::Cow;
use std::sync::Arc;

use super::chain::Chain;
use super::changes::read_parts;
use super::reply::ReplyGuards;
use crate::a2a::call::Call;
use crate::a2a::message::Message;
use crate::a2a::message_fields::MessageFields;
use crate::config::Stage;
use crate::gateway::Guard;
use crate::policy::Options;
use crate::proxy::context::{RequestContext, SelectedPolicy};
use crate::proxy::decide::Outgoing;
use crate::proxy::error::ProxyError;
use crate::proxy::session::Session;
use crate::upstream::Agent;

pub struct Guards<'a> {
    context: &'a Arc<RequestContext>,
    /// The routing policy that was chosen for the message. Later guards use its transcoders.
    policy: Option<SelectedPolicy>,
    /// Whether `request` guards have changed the message.
    is_changed: bool,
}

impl<'a> Guards<'a> {
    pub fn new(context: &'a Arc<RequestContext>) -> Self {
        Self { context, policy: None, is_changed: false }
    }

    /// The message as the routing policy, transcoders and records get it.
    pub async fn on_request(
        &mut self,
        agents: &[Arc<Agent>],
        call: &Call,
        message: &Arc<Message>,
        options: &mut Options,
        session: &mut Session,
    ) -> Result<Arc<Message>, ProxyError> {
        let RequestContext { snapshot, route, .. } = &**self.context;
        if route.is_guarded
            && self.context.consultation().is_none()
            && let Some(chain) = self.chain(snapshot.request_guards(route), agents)
            && let Some(changed) = Box::pin(chain.on_message(message, options, session)).await?
        {
            // From here on, the records know only what the guards have made of the message.
            session.set_parts(&changed);
            let capture =
                session.failure_capture.take().and_then(|it| it.with_message(call, &changed));
            session.failure_capture = capture.map(Box::new);
            self.is_changed = true;
            return Ok(changed.into());
        }
        Ok(message.clone())
    }

    /// Later guards use this policy's transcoders.
    pub fn use_transcoders_of(&mut self, policy: &SelectedPolicy) {
        self.policy = self.is_guarded().then(|| policy.clone());
    }

    /// `planned` is what the routing policy's plan has made of the message. Gives what `agent` is to get.
    pub async fn on_forward(
        &self,
        agent: &Arc<Agent>,
        mut planned: Outgoing,
        options: &mut Options,
        session: &mut Session,
    ) -> Result<Outgoing, ProxyError> {
        if options.answer.is_some() {
            return Ok(planned);
        }
        if self.is_guarded() {
            let RequestContext { snapshot, route, .. } = &**self.context;
            let is_consultation = self.context.consultation().is_some();
            let own = snapshot.forward_guards(route, &agent.name, is_consultation);
            // A judge's message holds an answer, which may have yet to pass its `reply` guards.
            let is_for_judge = self.context.is_for_judge();
            let inherited =
                self.inherited().filter(|it| is_for_judge || it.policy.at.stage != Stage::Reply);
            if let Some(chain) = self.chain(inherited.chain(own), std::slice::from_ref(agent)) {
                let Outgoing { message, parts } = &planned;
                let read = parts.clone().map(read_parts).transpose()?.map(|it| message.with(it));
                let judged = chain.on_message(read.as_ref().unwrap_or(message), options, session);
                if let Some(changed) = Box::pin(judged).await? {
                    planned = Outgoing { parts: Some(changed.written()), message: changed.into() };
                }
            }
            planned.parts =
                planned.parts.or_else(|| self.is_changed.then(|| planned.message.written()));
        }
        if let Some(names) = session.file_names.as_mut().filter(|_| options.answer.is_none()) {
            names.has_passed = true;
        }
        Ok(planned)
    }

    /// For a call with no message, such as a cancellation with a reason in its metadata.
    pub async fn on_fields<'c>(
        &self,
        agent: &Arc<Agent>,
        call: &'c Call,
        session: &mut Session,
    ) -> Result<Cow<'c, Call>, ProxyError> {
        let RequestContext { snapshot, route, .. } = &**self.context;
        if !route.protection.masks_fields {
            return Ok(Cow::Borrowed(call));
        }
        let message = call.as_message();
        let mut guards = snapshot.request_guards(route);
        guards.extend(&route.policy_as_guard);
        guards.extend(snapshot.forward_guards(route, &agent.name, false));
        let has_fields = !MessageFields::of(&message, 0..)?.list.is_empty();
        let Some(chain) = self.chain(guards, std::slice::from_ref(agent)).filter(|_| has_fields)
        else {
            return Ok(Cow::Borrowed(call));
        };
        let changed =
            Box::pin(chain.on_message(&message, &mut Options::default(), session)).await?;
        Ok(call.for_message(changed.as_ref().unwrap_or(&message))?)
    }

    /// The guards for what `agent` will say to `call`, which is changed to ask for all that they must see.
    pub fn prepare_for_reply(
        &self,
        agent: &Arc<Agent>,
        call: &mut Cow<'_, Call>,
    ) -> Option<Box<ReplyGuards>> {
        let RequestContext { snapshot, route, .. } = &**self.context;
        let own = self.is_guarded().then(|| snapshot.reply_guards(route, &agent.name))?;
        let inherited = self.inherited().filter(|it| it.policy.at.stage == Stage::Reply);
        let chain = self.chain(own.chain(inherited), std::slice::from_ref(agent))?;
        Some(Box::new(ReplyGuards::new(chain, call)))
    }

    fn is_guarded(&self) -> bool {
        self.context.route.is_guarded || self.inherited().next().is_some()
    }

    /// In a consultation, those of the message that it is about, and of the specialist's groups.
    fn inherited(&self) -> impl Iterator<Item = &'a Arc<Guard>> + use<'a> {
        self.context.consultation().into_iter().flat_map(|it| &it.guards)
    }

    fn chain<'g>(
        &self,
        guards: impl IntoIterator<Item = &'g Arc<Guard>>,
        agents: &[Arc<Agent>],
    ) -> Option<Chain> {
        // A consultation may inherit a guard that it has anyway.
        let mut distinct = Vec::<Arc<Guard>>::new();
        for guard in guards {
            if !distinct.iter().any(|it| Arc::ptr_eq(it, guard)) {
                distinct.push(guard.clone());
            }
        }
        (!distinct.is_empty()).then(|| Chain {
            context: self.context.clone(),
            guards: distinct,
            agents: agents.into(),
            policy: self.policy.clone().unwrap_or_else(|| self.context.own_policy()),
            reply_state: None,
            needs_whole_text: false.into(),
            copied_bytes: 0.into(),
        })
    }
}
