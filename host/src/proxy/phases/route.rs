//! Decides where a call goes and in what form.
//!
//! Any policy may add to a plan's options: headers for the agent, or an answer in its place, after
//! which no other policy runs before the `reply` guards.

use std::borrow::Cow;
use std::sync::Arc;

use crate::a2a::call::Call;
use crate::a2a::message::Message;
use crate::a2a::splice::Written;
use crate::config::Stage;
use crate::policy::Options;
use crate::proxy::context::{RequestContext, SelectedPolicy, Sender};
use crate::proxy::decide::PolicyRun;
use crate::proxy::error::ProxyError;
use crate::proxy::guard::Guards;
use crate::proxy::ownership::Ownership;
use crate::proxy::session::Session;
use crate::proxy::{assignment, members};
use crate::upstream::Agent;

/// What holds for all of a call's attempts.
pub struct Routing<'a> {
    pub context: &'a Arc<RequestContext>,
    pub guards: Guards<'a>,
    /// Its agents are those that may get the call, less those that have been found dead.
    pub ownership: Ownership,
    /// How often a plan's `retry` has been acted on.
    pub retries: usize,
    /// The options that the `request` guards have set. Every attempt starts from them.
    options: Options,
    /// The message after the `request` guards, and the policy that routes it. None if the call has no
    /// message, or a guard has answered it.
    message: Option<(Arc<Message>, SelectedPolicy)>,
}

/// What one attempt is to send.
pub struct Planned<'c> {
    pub agent: Arc<Agent>,
    pub call: Cow<'c, Call>,
    /// In place of the message's own, if a plan has changed any.
    pub parts: Option<Vec<Written>>,
    pub options: Options,
}

/// Runs the `request` guards, and then takes the route's policy or that of the message's arm.
pub async fn begin<'a>(
    context: &'a Arc<RequestContext>,
    call: &Call,
    ownership: Ownership,
    session: &mut Session,
) -> Result<Routing<'a>, ProxyError> {
    let guards = Guards::new(context);
    let mut routing = Routing {
        context,
        guards,
        ownership,
        retries: 0,
        options: Options::default(),
        message: None,
    };
    let Routing { guards, ownership, options, .. } = &mut routing;
    let Some(sent) = &call.message else { return Ok(routing) };
    let message = guards.on_request(&ownership.agents, call, sent, options, session).await?;
    if context.route.is_guarded {
        session.gather_consultations();
        session.on_request = std::mem::take(&mut session.attempt.effects);
        session.attempt.effects.reply_headers.clone_from(&session.on_request.reply_headers);
    }
    if options.answer.is_some() {
        return Ok(routing);
    }

    let policy = match context.experiment() {
        None => context.own_policy(),
        Some(experiment) => {
            let ids = [session.context_id(), session.task_id()];
            let unit = session.call.named_unit.as_deref();
            let assigned = assignment::assign(
                context,
                experiment,
                sent,
                unit,
                ids,
                ownership.has_member(context),
            );
            let assigned = Box::pin(assigned).await;
            let policy = context.policy_in(&experiment.arms[assigned.index], assigned.arm());
            session.assignment = Some(assigned);
            policy
        }
    };
    ownership.narrow(context, policy.config.members.as_deref())?;
    guards.use_transcoders_of(&policy);
    routing.message = Some((message, policy));
    Ok(routing)
}

impl Routing<'_> {
    /// A caller's own message, as the `request` guards have left it.
    pub fn question(&self) -> Option<&Message> {
        let is_callers = matches!(self.context.sender, Sender::Caller);
        self.message.as_ref().filter(|_| is_callers).map(|(message, _)| &**message)
    }

    /// Asks the policy, does to each part what its plan says, and puts the result before the `forward` guards.
    pub async fn plan<'c>(
        &self,
        call: &'c Call,
        session: &mut Session,
    ) -> Result<Planned<'c>, ProxyError> {
        let (agents, mut options) = (&self.ownership.agents, self.options.clone());
        let Some((message, policy)) = &self.message else {
            let agent = agents[0].clone();
            let call = match call.message {
                Some(_) => Cow::Borrowed(call),
                None => Box::pin(self.guards.on_fields(&agent, call, session)).await?,
            };
            session.attempt.is_answered = options.answer.is_some();
            return Ok(Planned { agent, call, parts: None, options });
        };
        let offer = members::offer(self.context, agents);
        let run =
            PolicyRun::new(self.context, policy.clone(), Stage::Route, &offer, message, session)?;
        let mut plan = run.decide(session).await?;
        let (agent, transcoded) = (run.agent(&plan), run.apply(&plan, session).await?);
        options.extend(plan.options.take());
        let outgoing = self.guards.on_forward(&agent, transcoded, &mut options, session).await?;
        session.attempt.is_answered = options.answer.is_some();
        Ok(Planned {
            agent,
            call: call.for_message(&outgoing.message)?,
            parts: outgoing.parts,
            options,
        })
    }
}
