//! A call's way from the proxy to one agent: as it came, or translated.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::time::{sleep, timeout};

use super::agent::Agent;
use super::answer::{Answer, Content};
use super::fault::{AgentProblem, Fault};
use super::headers;
use super::trace::Span;
use super::visit::Visit;
use crate::a2a::call::{Call, Ids};
use crate::a2a::card::Endpoint;
use crate::a2a::credentials;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::reply::{Reply, is_terminal};
use crate::a2a::rest::{self, Request};
use crate::a2a::splice::Written;
use crate::a2a::translate::{self, Crossing};

/// The pauses between questions about a task that is being waited for: short at first.
pub fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(50), |pause| Some(1000.min(pause * 2))).map(Duration::from_millis)
}

pub struct Leg<'a> {
    pub visit: &'a Visit,
    pub agent: &'a Arc<Agent>,
    endpoint: Endpoint,
    headers: HeaderMap,
    query: Option<String>,
}

/// A request that is ready to go, and what translates its reply if that needs it.
pub struct Outgoing {
    request: Request,
    crossing: Option<Box<Crossing>>,
}

impl Outgoing {
    pub fn length(&self) -> u64 {
        self.request.body.iter().map(|piece| piece.len() as u64).sum()
    }
}

impl<'a> Leg<'a> {
    pub fn new(
        visit: &'a Visit,
        agent: &'a Arc<Agent>,
        from: Protocol,
        request_id: &str,
    ) -> Result<Self, Fault> {
        let endpoint = agent.endpoint(from)?;
        let mut headers = headers::for_agent(&visit.headers, visit.peer, request_id);
        headers::restate(&mut headers, from, endpoint.protocol);
        let mut query = visit.query.clone();
        if from == Protocol::Rest || !from.is_like(endpoint.protocol) {
            query = query.map(|query| rest::other_than_params(&query));
        }
        if let Some(caller) = &visit.caller {
            let card = agent.known().card.clone().unwrap_or_default();
            headers::vouch(&mut headers, &caller.name, &card.key_headers);
            query = query.map(|query| credentials::removed_from_query(&query, &card.key_headers));
        }
        Ok(Self { visit, agent, endpoint, headers, query })
    }

    pub fn trace(&mut self, span: &Span) {
        span.inject(&mut self.headers);
    }

    pub fn protocol(&self) -> Protocol {
        self.endpoint.protocol
    }

    /// `parts` stand in place of the message's own, if the plan changed any.
    pub fn prepare(
        &self,
        call: &Call,
        envelope: &Envelope,
        ids: &Ids,
        parts: Option<Vec<Written>>,
    ) -> Result<Outgoing, Fault> {
        let Endpoint { protocol: to, tenant, .. } = &self.endpoint;
        let own_parts = || call.parts();
        // The streams, states and cancellations of a flat agent are not those of 0.1.
        let is_odd = *to == Protocol::Flat && (call.method.streams() || call.method.is_shared());
        let is_like = call.protocol.is_like(*to) && !is_odd;
        // In REST, all but a message is rebuilt, since its path and query have been read as params.
        if !is_like || tenant.is_some() || (*to == Protocol::Rest && !call.method.sends()) {
            let mut crossing = Crossing::new(call, envelope, *to, ids, tenant.as_deref());
            let request = crossing
                .request(call, parts.unwrap_or_else(own_parts))
                .map_err(Fault::Untranslatable)?;
            return Ok(Outgoing { request, crossing: (!is_like).then(|| crossing.into()) });
        }
        let body = match (&call.message, parts.or_else(|| (*to == Protocol::Flat).then(own_parts)))
        {
            (Some(message), Some(parts)) => message.with_parts(
                &call.body,
                translate::parts(parts, *to).map_err(Fault::Untranslatable)?,
            ),
            _ => vec![call.body.clone()],
        };
        let request = if *to == Protocol::Rest {
            Request::message(call.method, body)
        } else {
            Request::json_rpc(body)
        };
        Ok(Outgoing { request, crossing: None })
    }

    /// Whether the agent has the task in `ids`.
    pub async fn has_task(
        &self,
        call: &Call,
        envelope: &Envelope,
        ids: &Ids,
    ) -> Result<bool, Fault> {
        let request = Crossing::new(call, envelope, self.protocol(), ids, None).get();
        match self.in_time(self.send(request.map_err(Fault::Untranslatable)?)).await?.content {
            Content::Whole(_, reply) => Ok(reply.state.is_some_and(|it| it != "unspecified")),
            Content::Unusable(fault, _) => Err(fault),
            Content::Stream(_) => Ok(true),
        }
    }

    /// A plain reply is read whole within the agent's deadline; a stream only has to open.
    pub async fn forward(
        mut self,
        call: &Call,
        Outgoing { request, crossing }: Outgoing,
    ) -> Result<Answer, Fault> {
        match crossing {
            Some(crossing) => self.in_time(Box::pin(self.cross(call, request, *crossing))).await,
            None => {
                let headers = std::mem::take(&mut self.headers);
                self.in_time(pin!(self.send_with(headers, request))).await
            }
        }
    }

    async fn in_time(
        &self,
        answer: impl Future<Output = Result<Answer, Fault>>,
    ) -> Result<Answer, Fault> {
        let patience = self.agent.config.timeout;
        timeout(patience, answer)
            .await
            .unwrap_or_else(|_| Err(self.agent.fault(AgentProblem::Timeout(patience))))
    }

    /// Gives the caller the behaviour of its own generation, where the agent's differs.
    async fn cross(
        &self,
        call: &Call,
        request: Request,
        mut crossing: Crossing,
    ) -> Result<Answer, Fault> {
        let get = |crossing: &Crossing| crossing.get().map_err(Fault::Untranslatable);
        let mut opening = Vec::new();
        // In 1.0 a subscription opens with the task, and is refused for one that has ended.
        if call.method == Method::Subscribe
            && call.protocol.is_current()
            && !self.protocol().is_current()
        {
            let answer = self.send(get(&crossing)?).await?;
            match &answer.content {
                Content::Whole(_, reply) if reply.state.is_some_and(is_terminal) => {
                    return Err(Fault::Unsupported("the task has ended, so it has no updates"));
                }
                Content::Whole(task, reply) if !reply.is_error => {
                    opening = crossing.opening(task).map_err(|loss| Fault::lost(loss, task))?;
                }
                _ => return Ok(answer.translated(crossing, call, self.protocol(), opening)),
            }
        } else if crossing.needs_recall(call)
            && let Content::Whole(task, Reply { is_error: false, .. }) =
                self.send(get(&crossing)?).await?.content
        {
            crossing.recall(&task).map_err(|loss| Fault::lost(loss, &task))?;
        }
        let mut answer = self.send(request).await?;
        // A 0.1 agent cannot be told to wait, and may answer while it is still at work.
        let is_active =
            |answer: &Answer| matches!(&answer.content, Content::Whole(_, it) if it.is_active());
        for pause in pauses() {
            if !(crossing.waits() && self.protocol().is_01() && is_active(&answer)) {
                break;
            }
            sleep(pause).await;
            answer = self.send(get(&crossing)?).await?;
        }
        Ok(answer.translated(crossing, call, self.protocol(), opening))
    }

    async fn send(&self, request: Request) -> Result<Answer, Fault> {
        self.send_with(self.headers.clone(), request).await
    }

    async fn send_with(&self, headers: HeaderMap, request: Request) -> Result<Answer, Fault> {
        let url = request.url(&self.endpoint.url, self.query.as_deref());
        let receive = async {
            let response = self.agent.send(request.verb, &url, headers, request.body).await?;
            // The caller's credentials were good, and it cannot mend the proxy's.
            if response.status() == StatusCode::UNAUTHORIZED && self.visit.caller.is_some() {
                return Err(AgentProblem::Credentials(response.status()));
            }
            Answer::receive(
                response,
                self.agent,
                self.protocol(),
                self.visit.snapshot.config.limits.reply,
            )
            .await
        };
        receive.await.map_err(|problem| self.agent.fault(problem))
    }
}
