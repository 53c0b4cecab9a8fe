//! An A2A client for the commands that call agents. It is used in the terms of 1.0, and speaks
//! whichever generation the agent does.

mod content;
mod journal;
mod responses;
pub mod samples;

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use serde_json::{Value, json};
use url::Url;

use crate::a2a::call::Call;
use crate::a2a::card::{self, Card, Endpoint};
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::translate::Translator;
use crate::a2a::{VERSION, VERSION_HEADER};
use crate::config::HttpUrl;
use crate::net::headers::JSON;
use crate::net::outbound;
use journal::Noted;

pub use content::{check, file_part, message, texts};
pub use journal::Journal;
pub use responses::Responses;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// Every request carries them.
    pub headers: HeaderMap,
    /// Where exchanges are noted, if anywhere.
    pub journal: Option<Arc<Journal>>,
}

impl Client {
    pub fn new(headers: HeaderMap) -> Result<Self> {
        Ok(Self {
            http: outbound::client().redirect(within_origin()).build()?,
            headers,
            journal: None,
        })
    }

    /// The agent's card, and where it was found.
    pub async fn card(&self, agent: &Url, card_url: Option<&Url>) -> Result<(Card, Url)> {
        let mut problems = Vec::new();
        for (url, shared) in card::places(agent, card_url) {
            let version = HeaderMap::from_iter([(
                VERSION_HEADER.parse()?,
                HeaderValue::from_static(VERSION),
            )]);
            let mut response = self.request("GET", &url, version, Bytes::new()).await?;
            let problem = match Card::parse(&response.next_json().await?.unwrap_or_default()) {
                _ if !response.status().is_success() => format!("HTTP {}", response.status()),
                Ok(card) if shared && !card.is_at(agent) => "it is for another path".into(),
                Ok(card) => return Ok((card, url)),
                Err(problem) => problem,
            };
            problems.push(format!("{}: {problem}", url.path()));
        }
        bail!("there is no card: {}", problems.join("; "))
    }

    /// Without a card the URL itself is called, which gives the better error.
    pub async fn send(&self, agent: &HttpUrl, message: Value, stream: bool) -> Result<Responses> {
        let card = self.card(agent, None).await.map(|(card, _)| card).unwrap_or_default();
        let Some(mut endpoint) = card.endpoints(agent, None).into_iter().next() else {
            bail!("the agent's card offers no JSON-RPC or REST interface");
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
        let Some(detection) = card.detection(endpoint.protocol) else { return };
        for (question, test) in detection.questions {
            let headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
            let url = question.url(&endpoint.url, None, &[]);
            let answer = async {
                self.request(question.verb, &url, headers, question.body.concat().into())
                    .await?
                    .next_json()
                    .await
            };
            let answer = answer.await.ok().flatten().unwrap_or_default();
            if !test(&serde_json::from_slice(&answer).unwrap_or_default()) {
                return;
            }
        }
        endpoint.protocol = detection.protocol;
    }

    pub async fn call(
        &self,
        endpoint: &Endpoint,
        method: Method,
        params: Value,
    ) -> Result<Responses> {
        let Endpoint { protocol, url, tenant } = endpoint;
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
        let responses = self
            .request(
                request.verb,
                &request.url(url, None, &[]),
                headers,
                request.body.concat().into(),
            )
            .await?;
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
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Responses> {
        headers.extend(self.headers.clone());
        let request = self
            .http
            .request(verb.parse()?, url.clone())
            .headers(headers.clone())
            .body(body.clone());
        let noted =
            Noted { verb: verb.to_owned(), url: url.clone(), headers, body, replies: Vec::new() };
        let entry = self.journal.clone().map(|journal| {
            let index = journal.edit(|entries| {
                entries.push(noted);
                entries.len() - 1
            });
            (journal, index)
        });
        Ok(Responses::new(request.send().await.map_err(|error| unreachable(url, error))?, entry))
    }
}

/// As the proxy follows them.
fn within_origin() -> Policy {
    Policy::custom(|attempt| {
        let (first, hops) = (&attempt.previous()[0], attempt.previous().len());
        let keeps_verb = matches!(attempt.status().as_u16(), 307 | 308);
        let follows = hops <= 5
            && attempt.url().origin() == first.origin()
            && (keeps_verb || first.path().ends_with(".json"));
        if follows { attempt.follow() } else { attempt.stop() }
    })
}

pub fn unreachable(url: &Url, error: reqwest::Error) -> anyhow::Error {
    anyhow!(
        "cannot reach {}: {}",
        url.origin().ascii_serialization(),
        anyhow::Error::from(error).root_cause()
    )
}
