//! A call's way from the proxy to one agent: as it came, or translated.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::time::{sleep, timeout};

use super::agent::Agent;
use super::card::CardState;
use super::error::{AgentProblem, UpstreamError, sickness_in};
use super::grpc::GrpcRequest;
use super::headers::{Downstream, is_twin, rename_extensions};
use super::reader::{Reader, ReplyLimits};
use super::response::{Content, UpstreamResponse};
use crate::a2a::call::Call;
use crate::a2a::card::Endpoint;
use crate::a2a::envelope::Envelope;
use crate::a2a::ids::Ids;
use crate::a2a::json::Object;
use crate::a2a::protocol::{Dialect, Method, Protocol};
use crate::a2a::reply::Reply;
use crate::a2a::rest::Request;
use crate::a2a::splice::Written;
use crate::a2a::task_state::TaskState;
use crate::a2a::translate::{self, Translator};
use crate::config::Limits;
use crate::net::buffer;
use crate::net::client::Address;
use crate::telemetry::Span;

/// The pauses between questions about a task that is being waited for: short at first.
pub fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(50), |pause| Some(1000.min(pause * 2))).map(Duration::from_millis)
}

#[derive(Clone)]
pub struct UpstreamRequest {
    pub agent: Arc<Agent>,
    card: Arc<CardState>,
    /// An index into the card's endpoints.
    endpoint: usize,
    from: Downstream,
    /// The caller's, as far as the agent gets it.
    query: Option<String>,
    /// Those that plans have set. They replace the caller's of the same names, however those are spelled.
    pub planned_headers: Option<Box<HeaderMap>>,
    /// The parent of the agent's own spans.
    pub span: Span,
    limits: ReplyLimits,
}

/// A body that is ready to go, and what translates its reply if that needs it.
pub struct Prepared {
    request: Request,
    translator: Option<Box<Translator>>,
}

impl Prepared {
    pub fn length(&self) -> u64 {
        self.request.body.iter().map(|piece| piece.len() as u64).sum()
    }
}

impl UpstreamRequest {
    pub fn new(
        agent: Arc<Agent>,
        from: Downstream,
        limits: &Limits,
    ) -> Result<Self, UpstreamError> {
        let card = agent.card_state();
        let endpoint = Endpoint::nearest(&card.endpoints, from.protocol)
            .and_then(|nearest| card.endpoints.element_offset(nearest))
            .ok_or_else(|| agent.error(card.lacks_interface()))?;
        let to = card.endpoints[endpoint].protocol.as_json();
        Ok(Self {
            query: from.query_for(to, card.key_headers()),
            from,
            planned_headers: None,
            span: Span::default(),
            limits: ReplyLimits::new(limits),
            agent,
            card,
            endpoint,
        })
    }

    /// They are made for each sending and moved into it, since nearly every request is sent once.
    fn headers(&self) -> HeaderMap {
        let mut headers = self.from.headers_for(self.protocol(), self.card.key_headers());
        if let Some(planned) = &self.planned_headers {
            let is_replaced = |name: &str| planned.keys().any(|it| is_twin(it.as_str(), name));
            for name in
                Vec::from_iter(headers.keys().filter(|it| is_replaced(it.as_str())).cloned())
            {
                headers.remove(name);
            }
            headers.extend(HeaderMap::clone(planned));
        }
        self.span.inject(&mut headers);
        headers
    }

    /// The one in which requests are written and replies are read.
    pub fn protocol(&self) -> Protocol {
        self.spoken().as_json()
    }

    /// The one on the wire.
    pub fn spoken(&self) -> Protocol {
        self.endpoint().protocol
    }

    fn endpoint(&self) -> &Endpoint {
        &self.card.endpoints[self.endpoint]
    }

    /// `parts` stand in place of the message's own, if the plan changed any.
    pub fn prepare(
        &self,
        call: &Call,
        envelope: &Envelope,
        ids: &Ids,
        parts: Option<Vec<Written>>,
    ) -> Result<Prepared, UpstreamError> {
        let (to, tenant) = (&self.protocol(), &self.endpoint().tenant);
        let own_parts = || call.parts();
        // The streams, states and cancellations of a flat agent are not those of 0.1.
        let is_odd = *to == Protocol::Flat && (call.method.streams() || call.method.is_shared());
        let is_like = call.protocol.is_like(*to) && !is_odd;
        // In REST, all but a message is rebuilt, since its path and query have been read as params.
        if !is_like || tenant.is_some() || (*to == Protocol::Rest && !call.method.sends()) {
            let mut translator = Translator::new(call, envelope, *to, ids, tenant.as_deref());
            let mut request = translator
                .request(call, parts.unwrap_or_else(own_parts))
                .map_err(UpstreamError::Request)?;
            request.body = request.body.into_iter().map(buffer::counted).collect();
            return Ok(Prepared { request, translator: (!is_like).then(|| translator.into()) });
        }
        let reshapes = *to == Protocol::Flat || call.dialect == Some(Dialect::Message);
        let body = match (&call.message, parts.or_else(|| reshapes.then(own_parts))) {
            (Some(message), Some(parts)) => message
                .spliced(&call.body, translate::parts(parts, *to).map_err(UpstreamError::Request)?)
                .into(),
            _ => [call.body.clone()].into(),
        };
        let request = if *to == Protocol::Rest {
            Request::message(call.method, body)
        } else {
            Request::json_rpc(body)
        };
        Ok(Prepared { request, translator: None })
    }

    /// Whether the agent has the task in `ids`.
    pub async fn has_task(
        &self,
        call: &Call,
        envelope: &Envelope,
        ids: &Ids,
    ) -> Result<bool, UpstreamError> {
        let request = Translator::new(call, envelope, self.protocol(), ids, None).get();
        let request = request.map_err(UpstreamError::Request)?;
        match self.forward(call, Prepared { request, translator: None }).await?.content {
            Content::Whole(_, reply) => {
                Ok(reply.state.is_some_and(|it| it != TaskState::Unspecified))
            }
            Content::Unusable(error, _) => Err(error),
            Content::Stream(_) => Ok(true),
        }
    }

    /// A plain reply is read whole within the agent's deadline; a stream only has to open.
    pub async fn forward(
        &self,
        call: &Call,
        Prepared { request, translator }: Prepared,
    ) -> Result<UpstreamResponse, UpstreamError> {
        let limit = self.agent.config.timeout;
        let response = match translator {
            Some(translator) => {
                Box::pin(timeout(limit, self.translate(call, request, *translator))).await
            }
            None => timeout(limit, self.send(request, call.method)).await,
        };
        let mut response = response.unwrap_or_else(|_| Err(self.timed_out()));
        if call.method.sends() {
            self.note_health(&mut response);
        }
        let mut response = response?;
        if let (Content::Stream(stream), None) = (&mut response.content, &call.ids.task) {
            stream.opens_task();
        }
        Ok(response)
    }

    fn timed_out(&self) -> UpstreamError {
        self.agent.error(AgentProblem::Timeout(self.agent.config.timeout))
    }

    fn note_health(&self, sent: &mut Result<UpstreamResponse, UpstreamError>) {
        use AgentProblem::{BrokeOff, NoToken, Timeout, Unreachable};
        self.agent.stats.note(match sent {
            Ok(UpstreamResponse { content: Content::Stream(stream), .. }) => {
                return stream.tells_health();
            }
            Ok(UpstreamResponse { head, content }) => sickness_in(
                head.status,
                !matches!(content, Content::Unusable(UpstreamError::Agent { .. }, _)),
            ),
            Err(UpstreamError::Agent { problem, .. }) => {
                matches!(problem, Unreachable(_) | NoToken(_) | Timeout(_) | BrokeOff(_))
                    .then(|| problem.clone())
            }
            Err(_) => return,
        });
    }

    /// Sends the JSON-RPC request of an extension as it is, but for the agent's own `tenant`.
    pub async fn relay(&self, mut request: Object) -> Result<UpstreamResponse, UpstreamError> {
        if let Some(mut params) = request.get("params").and_then(|it| it.clone().into_object().ok())
        {
            params.set("tenant", self.endpoint().tenant.clone());
            request.put("params", params);
        }
        let sent = self.send(Request::json_rpc([request.into_bytes()]), Method::Extension);
        let mut response =
            timeout(self.agent.config.timeout, sent).await.map_err(|_| self.timed_out())??;
        rename_extensions(&mut response.head.headers, self.protocol(), self.from.protocol);
        Ok(response)
    }

    /// Gives the caller the behaviour of its own generation, where the agent's differs.
    async fn translate(
        &self,
        call: &Call,
        request: Request,
        mut translator: Translator,
    ) -> Result<UpstreamResponse, UpstreamError> {
        let get = |translator: &Translator| translator.get().map_err(UpstreamError::Request);
        let mut opening = Vec::new();
        // In 1.0 a subscription opens with the task, and is refused for one that has ended.
        if call.method == Method::Subscribe
            && call.protocol.is_current()
            && !self.protocol().is_current()
        {
            let response = self.send(get(&translator)?, Method::Get).await?;
            match &response.content {
                Content::Whole(_, reply) if reply.state.is_some_and(TaskState::is_terminal) => {
                    return Err(UpstreamError::TaskEnded);
                }
                Content::Whole(task, reply) if !reply.is_error => {
                    opening = translator
                        .opening(task)
                        .map_err(|error| UpstreamError::in_reply(error, task))?;
                }
                _ => return Ok(response.translated(translator, call, self.protocol(), opening)),
            }
        } else if translator.needs_recall(call)
            && let Content::Whole(task, Reply { is_error: false, .. }) =
                self.send(get(&translator)?, Method::Get).await?.content
        {
            translator.recall(&task).map_err(|error| UpstreamError::in_reply(error, &task))?;
        }
        let mut response = self.send(request, call.method).await?;
        // A 0.1 agent cannot be told to wait, and may answer while it is still at work.
        let is_active = |response: &UpstreamResponse| matches!(&response.content, Content::Whole(_, it) if it.is_active());
        for pause in pauses() {
            if !(translator.waits() && self.protocol().is_01() && is_active(&response)) {
                break;
            }
            sleep(pause).await;
            response = self
                .send(get(&translator)?, Method::Get)
                .await
                .map_err(UpstreamError::after_sending)?;
        }
        Ok(response.translated(translator, call, self.protocol(), opening))
    }

    async fn send(
        &self,
        request: Request,
        method: Method,
    ) -> Result<UpstreamResponse, UpstreamError> {
        let error = |problem| self.agent.error(problem);
        let address = match &self.card.addresses[self.endpoint] {
            Some(address) if request.is_at_endpoint() && self.query.is_none() => {
                Cow::Borrowed(address)
            }
            _ => {
                let selectors = self.from.selectors.as_deref().unwrap_or_default();
                let url = request.url(&self.endpoint().url, self.query.as_deref(), selectors);
                Cow::Owned(Address::new(&url).map_err(|it| error(it.into()))?)
            }
        };
        let verb = request.verb.parse().expect("the routes' verbs are valid");
        let (transport, headers) = (&*self.agent.transport, || self.headers());
        let response = match self.spoken() {
            Protocol::Grpc => {
                let grpc = Box::pin(GrpcRequest::new(&request.body))
                    .await
                    .map_err(UpstreamError::Request)?;
                Box::pin(grpc.send(transport, &self.endpoint().url, headers, self.limits.most))
                    .await
            }
            _ => transport.send(verb, &address, headers, &request.body).await,
        };
        let response = response.map_err(error)?;
        drop(request);
        // The caller's credentials were good, and it cannot mend the proxy's.
        if response.status() == StatusCode::UNAUTHORIZED && self.from.caller.is_some() {
            return Err(error(AgentProblem::Credentials(response.status())));
        }
        let (agent, protocol) = (self.agent.clone(), self.protocol());
        let repairs_timestamps = protocol.is_current() && self.from.protocol.is_current();
        let reader = Reader { agent, protocol, limits: self.limits, repairs_timestamps };
        UpstreamResponse::receive(response, reader, method).await.map_err(error)
    }
}
