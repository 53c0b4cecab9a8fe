//! Which members a message is offered, and whether it is decided again after an attempt has failed.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::call_log::{AttemptFailure, CallLog, Checkpoint};
use super::context::{Continues, RequestContext};
use super::decide;
use super::error::ProxyError;
use crate::a2a::call::Call;
use crate::a2a::reply::{self, Reply};
use crate::a2a::sse;
use crate::config::{GroupConfig, Order};
use crate::upstream::{Agent, Content, UpstreamError, UpstreamResponse};

/// Failovers do not count, since nothing was sent. Each leaves out one more member.
const MAX_ATTEMPTS: usize = 3;

pub struct Attempts<'a> {
    context: &'a RequestContext,
    /// Those that may get the message, less those that it has found dead.
    agents: Cow<'a, [Arc<Agent>]>,
    retries: usize,
    start: Checkpoint,
}

impl<'a> Attempts<'a> {
    pub fn new(context: &'a RequestContext, agents: &'a [Arc<Agent>], log: &CallLog) -> Self {
        Self { context, agents: agents.into(), retries: 0, start: log.checkpoint() }
    }

    fn failover_group(&self) -> Option<&GroupConfig> {
        self.context.route.group.as_ref().filter(|group| group.fails_over())
    }

    /// The agents for the policy to pick from, in the group's order.
    pub fn offer(&self) -> Cow<'_, [Arc<Agent>]> {
        let Some(group) = self.failover_group().filter(|_| self.agents.len() > 1) else {
            return Cow::Borrowed(&self.agents);
        };
        let is_up = |agent: &&Arc<Agent>| !agent.stats.is_down() && agent.usable_card().is_some();
        let mut offer = Vec::from_iter(self.agents.iter().filter(is_up).cloned());
        if offer.is_empty() {
            offer = self.agents.to_vec();
        }
        if group.order == Order::LeastBusy {
            offer =
                least_busy_first(offer, self.context.route.turn.fetch_add(1, Ordering::Relaxed));
        }
        offer.into()
    }

    /// Whether a plan's `retry` can be acted on. It must be asked before the message is sent.
    pub async fn may_retry(&self) -> bool {
        self.retries + 1 < MAX_ATTEMPTS
            && match self.context.continues.get() {
                None => true,
                Some(Continues::Task) => false,
                // It was asked before the first attempt, which has made the task since.
                Some(Continues::IfKnown(_)) if self.retries > 0 => true,
                Some(Continues::IfKnown(task)) => {
                    matches!(Box::pin(decide::has_task(self.context, task)).await, Ok(false))
                }
            }
    }

    /// Looks at how an attempt with `agent` ended, and prepares for the next if there is to be one.
    pub async fn try_again(
        &mut self,
        agent: &Agent,
        sent: &mut Result<UpstreamResponse, ProxyError>,
        retries: bool,
        call: &Call,
        log: &mut CallLog,
    ) -> bool {
        let is_unsent = matches!(sent, Err(ProxyError::Upstream(error)) if error.is_unsent());
        let mut fails_over = false;
        if is_unsent {
            log.disown().await;
        }
        if is_unsent && self.failover_group().is_some() {
            agent.mark_down();
            // A message of a known conversation has only its own member.
            let others =
                Vec::from_iter(self.agents.iter().filter(|it| it.name != agent.name).cloned());
            fails_over = call.method.sends() && others.iter().any(|it| it.usable_card().is_some());
            if fails_over {
                self.agents = others.into();
            }
        }
        if !fails_over && !retries {
            return false;
        }
        let Some(failure) = failure_in(sent).await else { return false };
        self.retries += usize::from(!fails_over);
        log.disown().await;
        log.attempt_failed(&agent.name, failure, call, &self.start);
        self.context.texts.release();
        true
    }
}

/// Those with equally many open messages take turns.
fn least_busy_first(agents: Vec<Arc<Agent>>, turn: usize) -> Vec<Arc<Agent>> {
    let mut loads =
        Vec::from_iter(agents.into_iter().map(|agent| (agent.stats.open_messages(), agent)));
    loads.sort_by_key(|(open, _)| *open);
    for tied in loads.chunk_by_mut(|a, b| a.0 == b.0) {
        tied.rotate_left(turn % tied.len());
    }
    loads.into_iter().map(|(_, agent)| agent).collect()
}

/// Only the agent's failures count, and of a stream only its first event, since that goes to the caller.
async fn failure_in(sent: &mut Result<UpstreamResponse, ProxyError>) -> Option<AttemptFailure> {
    let is_events = sent.as_ref().is_ok_and(UpstreamResponse::is_events);
    let error = match sent.as_mut().map(|response| &mut response.content) {
        Ok(Content::Whole(bytes, reply)) => {
            let last = is_events.then(|| sse::data(&sse::split(bytes).last()?)).flatten();
            return failure_in_reply(last.as_ref().unwrap_or(bytes), reply);
        }
        Ok(Content::Stream(stream)) => match stream.peek().await {
            Ok((json, reply)) => return failure_in_reply(&json, &reply),
            Err(error) => error.into(),
        },
        Ok(Content::Unusable(UpstreamError::Agent { agent, problem }, _))
        | Err(ProxyError::Upstream(UpstreamError::Agent { agent, problem })) => {
            ProxyError::from(UpstreamError::Agent {
                agent: agent.clone(),
                problem: problem.clone(),
            })
        }
        _ => return None,
    };
    Some(AttemptFailure {
        reason: error.reason(),
        message: error.to_string(),
        words: String::new(),
    })
}

fn failure_in_reply(json: &bytes::Bytes, reply: &Reply) -> Option<AttemptFailure> {
    let (reason, message) = match reply.state {
        _ if reply.is_error => ("AGENT_ERROR", "the agent answered with an error".into()),
        Some(state @ ("failed" | "rejected")) => (state, format!("the task ended as {state}")),
        _ => return None,
    };
    Some(AttemptFailure { reason, message, words: reply::explanation(json) })
}
