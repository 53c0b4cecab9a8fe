//! Calls an agent for `send`, `probe` and the demo. It is used in the terms of 1.0, and speaks whichever
//! generation the agent does. Unlike the proxy it repairs nothing, so that `probe` sees what the agent wrote.

mod content;
mod responses;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::discovery::Discovery;
use super::error::AgentProblem;
use super::grpc::GrpcRequest;
use super::transport::Transport;
use crate::a2a::VERSION_HEADER;
use crate::a2a::call::Call;
use crate::a2a::card::{Card, Endpoint};
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::translate::Translator;
use crate::config::{HttpUrl, Limits};
use crate::net::connector::Connector;
use crate::net::headers::JSON;

pub use content::{check, file_part, message, texts};
pub use responses::Responses;

#[derive(Clone)]
pub struct Client {
    pub transport: Transport,
}

impl Client {
    /// Every request carries the `credentials`.
    pub fn new(credentials: HeaderMap) -> Result<Self> {
        let http = crate::net::client::Client::new(Connector::new(None)?);
        Ok(Self { transport: Transport::over(http, credentials) })
    }

    fn discovery<'a>(&'a self, agent: &'a Url) -> Discovery<'a> {
        Discovery { transport: &self.transport, agent, caller: None }
    }

    /// The agent's card, and where it was found.
    pub async fn card(&self, agent: &Url, card_url: Option<&Url>) -> Result<(Card, Url)> {
        let found = self.discovery(agent).find_card(card_url, &mut None).await;
        let found = found.map_err(|problem| unreachable(card_url.unwrap_or(agent), problem))?;
        found.map_err(|problems| anyhow!("there is no card: {problems}"))
    }

    /// Without a card the URL itself is called, which gives the better error.
    pub async fn send(&self, agent: &HttpUrl, message: Value, stream: bool) -> Result<Responses> {
        let card = self.card(agent, None).await.map(|(card, _)| card).unwrap_or_default();
        let Some(mut endpoint) = card.endpoints(agent, None).into_iter().next() else {
            bail!("the agent's card offers no interface that modalgate speaks");
        };
        self.detect(&card, &mut endpoint).await;
        self.call(
            &endpoint,
            if stream { Method::Stream } else { Method::Send },
            json!({ "message": message }),
        )
        .await
    }

    /// Corrects the endpoint's protocol, where the card leaves a doubt and the agent settles it.
    pub async fn detect(&self, card: &Card, endpoint: &mut Endpoint) {
        if let Ok(Some(protocol)) =
            self.discovery(&endpoint.url).detect_protocol(card, endpoint).await
        {
            endpoint.protocol = protocol;
        }
    }

    pub async fn call(
        &self,
        endpoint: &Endpoint,
        method: Method,
        params: Value,
    ) -> Result<Responses> {
        let (Endpoint { url, tenant, .. }, protocol) = (endpoint, &endpoint.protocol.as_json());
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method.name(), "params": params });
        let (envelope, call) = Call::parse(call.to_string().into(), usize::MAX);
        let call = call?;
        let ids = if protocol.is_01() && method.sends() {
            call.ids.clone().or_new()
        } else {
            call.ids.clone()
        };
        let mut translator = Translator::new(&call, &envelope, *protocol, &ids, tenant.as_deref());
        let request = translator.request(&call, call.parts())?;

        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
        headers
            .insert(VERSION_HEADER, HeaderValue::from_static(protocol.version().unwrap_or("0.1")));
        if endpoint.protocol == Protocol::Grpc {
            let (request, most) = (GrpcRequest::new(&request.body).await?, Limits::default().reply);
            let sent = request.send(&self.transport, url, || headers.clone(), most).await;
            return Ok(Responses::new(sent.map_err(|problem| unreachable(url, problem))?, None));
        }
        let url = request.url(url, None, &[]);
        let responses = self.request(request.verb, &url, &headers, &request.body).await?;
        Ok(if *protocol == Protocol::V1 {
            responses
        } else {
            responses.translated(*protocol, translator)
        })
    }

    pub async fn request(
        &self,
        verb: &str,
        url: &Url,
        headers: &HeaderMap,
        body: &[Bytes],
    ) -> Result<Responses> {
        let sent = self.transport.request(verb, url, headers, body).await;
        let (response, page) = sent.map_err(|problem| unreachable(url, problem))?;
        Ok(Responses::new(response, page))
    }
}

fn unreachable(url: &Url, problem: AgentProblem) -> anyhow::Error {
    let origin = url.origin().ascii_serialization();
    match problem {
        AgentProblem::Unreachable(cause) | AgentProblem::BrokeOff(cause) => {
            anyhow!("cannot reach {origin}: {cause}")
        }
        other => anyhow!("{origin} {other}"),
    }
}
