//! Sends a call to its agent, and says whether it is to be decided again after a failure.

use std::sync::Arc;

use super::route::{Planned, Routing};
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Method;
use crate::a2a::reply::{self, Reply};
use crate::a2a::splice::Written;
use crate::a2a::sse;
use crate::a2a::usage::Usage;
use crate::proxy::context::Continues;
use crate::proxy::endpoints::card;
use crate::proxy::error::ProxyError;
use crate::proxy::guard::ReplyGuards;
use crate::proxy::ownership::OwnershipWrite;
use crate::proxy::session::{AttemptFailure, FailedAttempt, Session};
use crate::proxy::task_client::TaskClient;
use crate::proxy::{charging, decide, effects, handover, members, persist, webhooks};
use crate::upstream::{Agent, Content, UpstreamError, UpstreamRequest, UpstreamResponse};

/// Failovers do not count, since nothing was sent. Each leaves out one more member.
const MAX_ATTEMPTS: usize = 3;

/// An agent's response, and the guards that it must pass.
pub struct Answer {
    pub response: UpstreamResponse,
    pub guards: Option<Box<ReplyGuards>>,
}

impl Answer {
    /// One that the proxy has made, and guarded where that was needed.
    pub fn own(response: UpstreamResponse) -> Self {
        Self { response, guards: None }
    }
}

/// How one attempt has ended.
pub struct Sent {
    agent: Arc<Agent>,
    response: Result<UpstreamResponse, ProxyError>,
    guards: Option<Box<ReplyGuards>>,
    /// Whether its plan has asked to be decided again after a failure, and may be.
    retries: bool,
}

impl Sent {
    pub fn into_answer(self) -> Result<Answer, ProxyError> {
        Ok(Answer { response: self.response?, guards: self.guards })
    }
}

/// A plan's own answer stands in for the agent's. A subrequest is sent by its `client`.
pub async fn send(
    routing: &Routing<'_>,
    Planned { agent, mut call, mut parts, options }: Planned<'_>,
    envelope: &Envelope,
    client: Option<&mut TaskClient>,
    session: &mut Session,
) -> Result<Sent, ProxyError> {
    if let Some(judgement) = &mut session.judgement {
        judgement.expect(&agent, envelope.protocol);
    }
    let (context, mut guards) =
        (routing.context, routing.guards.prepare_for_reply(&agent, &mut call));
    if let Some(parts) = options.answer {
        if let Some(client) = client {
            client.answered_for(agent.clone());
        }
        let response = Ok(UpstreamResponse::answer(&agent, &call, envelope, &parts));
        return Ok(Sent { agent, response, guards, retries: false });
    }
    charging::price(&agent, &call, parts.as_ref(), session)?;
    if let Some((most, message)) = agent.config.max_inline.zip(call.message.as_deref()) {
        Box::pin(handover::link_large_files(context, &agent, message, &mut parts, most)).await?;
    }
    let retries = options.retry && Box::pin(may_retry(routing)).await;
    let mut request = context.request_to(agent.clone(), call.protocol)?;
    request.planned_headers = (!options.headers.is_empty()).then(|| options.headers.into());
    request.span = session.span.outgoing("agent");
    request.span.set("modalgate.agent", &agent.name);
    request.span.set("modalgate.protocol", request.spoken().name());
    let attempt = &mut session.attempt;
    attempt.member = context.route.group.as_ref().map(|_| agent.name.as_str().into());
    attempt.protocol = Some(request.spoken());
    attempt.span = request.span.clone();
    attempt.began = Some(session.started.elapsed());

    let response = match client {
        Some(client) => {
            Box::pin(client.send(context, request, &call, parts, retries, session)).await
        }
        None if call.method == Method::ExtendedCard => {
            let card = Box::pin(card::fetch_extended(context, request, &call, envelope)).await?;
            return Ok(Sent { agent, response: Ok(card), guards: None, retries: false });
        }
        None if call.has_webhook => {
            let response =
                Box::pin(send_with_webhook(routing, &request, &call, parts, envelope, session))
                    .await;
            // Only the caller's own configurations are left in it.
            let is_configs = |it: &UpstreamResponse| {
                call.method.is_push()
                    && matches!(&it.content, Content::Whole(_, reply) if !reply.is_error)
            };
            guards.take_if(|_| response.as_ref().is_ok_and(is_configs));
            response
        }
        None => send_for_caller(routing, &request, &call, parts, envelope, session).await,
    };
    Ok(Sent { agent, response, guards, retries })
}

/// Where the proxy must see an agent's notifications, it gives the agent a webhook of its own.
async fn send_with_webhook(
    routing: &Routing<'_>,
    request: &UpstreamRequest,
    call: &Call,
    parts: Option<Vec<Written>>,
    envelope: &Envelope,
    session: &mut Session,
) -> Result<UpstreamResponse, ProxyError> {
    let ids = routing.ownership.ids_for(call, request);
    let relayed = webhooks::register(routing.context, request, call, &ids).await?;
    let sent = relayed.as_ref().map_or(call, |it| &it.0);
    let response = send_for_caller(routing, request, sent, parts, envelope, session).await?;
    // A 0.1 caller's name for a task is not the agent's.
    let is_unnamed = ids.task.is_none() && !call.protocol.is_01();
    if is_unnamed && let (Some((_, id)), Some(task)) = (&relayed, task_in(&response)) {
        webhooks::note_task(routing.context, id, task).await;
    }
    webhooks::read_back(routing.context, call, envelope, response).await
}

fn task_in(response: &UpstreamResponse) -> Option<String> {
    if let Content::Whole(_, reply) = &response.content { reply.ids.task.clone() } else { None }
}

/// Under the agent's names for the task and the context.
async fn send_for_caller(
    Routing { context, ownership, .. }: &Routing<'_>,
    request: &UpstreamRequest,
    call: &Call,
    parts: Option<Vec<Written>>,
    envelope: &Envelope,
    session: &mut Session,
) -> Result<UpstreamResponse, ProxyError> {
    let ids = ownership.ids_for(call, request);
    let prepared = request.prepare(call, envelope, &ids, parts)?;
    if call.method.sends() {
        let mut claims = Vec::new();
        if context.is_verified()
            && (call.ids.task.is_some() || call.ids.context.is_some() || call.protocol.is_01())
        {
            let mut earlier = session.failed_attempts.iter();
            let is_repeat =
                earlier.any(|it| it.agent == request.agent.name && it.attempt.sent_bytes > 0);
            claims = Box::pin(ownership.claim(context, request, call, envelope, &ids, is_repeat))
                .await?;
        }
        session.attempt.owners = OwnershipWrite::new(context, call, request, &ids, claims);
        session.on_sending(request, &prepared, ids);
    }
    Ok(request.forward(call, prepared).await?)
}

/// Call it before sending, since sending may create the task that it checks for.
async fn may_retry(Routing { context, retries, .. }: &Routing<'_>) -> bool {
    retries + 1 < MAX_ATTEMPTS
        && match context.continues.get() {
            None => true,
            Some(Continues::Task) => false,
            // The task did not exist before the first attempt, so any task now is ours.
            Some(Continues::IfKnown(_)) if *retries > 0 => true,
            Some(Continues::IfKnown(task)) => {
                matches!(decide::has_task(context, task).await, Ok(false))
            }
        }
}

/// Says whether there is to be another attempt, and then records this one as failed.
pub async fn try_again(
    routing: &mut Routing<'_>,
    sent: &mut Sent,
    call: &Call,
    session: &mut Session,
) -> bool {
    if routing.context.route.fails_over() {
        sent.agent.review();
    }
    (sent.retries || sent.response.is_err())
        && Box::pin(prepare_retry_or_failover(routing, sent, call, session)).await
}

async fn prepare_retry_or_failover(
    routing: &mut Routing<'_>,
    sent: &mut Sent,
    call: &Call,
    session: &mut Session,
) -> bool {
    let (context, mut fails_over) = (routing.context, false);
    if matches!(&sent.response, Err(ProxyError::Upstream(error)) if error.is_unsent()) {
        session.attempt.sent_bytes = 0;
        persist::release_owners(session).await;
        fails_over = call.method.sends()
            && members::fail_over(context, &mut routing.ownership.agents, &sent.agent);
    }
    if !fails_over && !sent.retries {
        return false;
    }
    let Some((failure, usage)) = failure_in(&mut sent.response).await else { return false };
    session.charge(usage.as_deref());
    routing.retries += usize::from(!fails_over);
    persist::release_owners(session).await;
    record_failed_attempt(routing, &sent.agent, failure, session);
    true
}

/// Ends a failed attempt, so that the next one starts afresh. The failure counts under the labels that it added.
pub fn record_failed_attempt(
    routing: &Routing<'_>,
    agent: &Agent,
    failure: AttemptFailure,
    session: &mut Session,
) {
    let (mut attempt, elapsed) = (session.next_attempt(), session.started.elapsed());
    attempt.ended = Some(elapsed);
    attempt.span.end(Some(failure.reason));
    if let Some(mut in_flight) = attempt.in_flight.take() {
        in_flight.failed = failure.reason != "rejected";
    }
    let gateway = &session.gateway;
    gateway.metrics.attempt_failed(&session.call.route, &agent.name, failure.reason);
    let labels = attempt.effects.labels.iter().filter(|it| !session.on_request.labels.contains(it));
    effects::observe(&gateway.state.local, labels, elapsed, true, session.cost());
    let actions = session.parts.iter_mut().filter_map(|part| {
        (part.transcoder, part.converted_to) = (None, None);
        part.action.take()
    });
    let (agent, actions) = (agent.name.as_str().into(), actions.collect());
    session.failed_attempts.push(FailedAttempt { attempt, agent, actions, failure });
    routing.context.texts.release();
}

/// With the usage that the agent has reported all the same.
type Failed = (AttemptFailure, Option<Box<Usage>>);

/// Only the agent's failures count, and of a stream only its first event, since that goes to the caller.
async fn failure_in(sent: &mut Result<UpstreamResponse, ProxyError>) -> Option<Failed> {
    let is_events = sent.as_ref().is_ok_and(UpstreamResponse::is_events);
    let error = match sent.as_mut().map(|response| &mut response.content) {
        Ok(Content::Whole(bytes, reply)) => {
            let last = is_events.then(|| sse::data(&sse::split(bytes).last()?)).flatten();
            return failure_in_reply(last.as_ref().unwrap_or(bytes), reply);
        }
        Ok(Content::Stream(stream)) => match stream.peek().await {
            Ok((json, reply)) => return failure_in_reply(&json, &reply),
            Err(error) => error,
        },
        Ok(Content::Unusable(UpstreamError::Agent { agent, problem }, _))
        | Err(ProxyError::Upstream(UpstreamError::Agent { agent, problem })) => {
            UpstreamError::Agent { agent: agent.clone(), problem: problem.clone() }
        }
        _ => return None,
    };
    Some((failure_of(error), None))
}

pub fn failure_of(error: UpstreamError) -> AttemptFailure {
    let error = ProxyError::from(error);
    AttemptFailure { reason: error.reason(), message: error.to_string(), words: String::new() }
}

fn failure_in_reply(json: &bytes::Bytes, reply: &Reply) -> Option<Failed> {
    let (reason, message) = match reply.state {
        _ if reply.is_error => ("AGENT_ERROR", "the agent answered with an error".into()),
        Some(state) if state.is_failure() => (state.name(), format!("the task ended as {state}")),
        _ => return None,
    };
    Some((AttemptFailure { reason, message, words: reply::explanation(json) }, reply.usage.clone()))
}
