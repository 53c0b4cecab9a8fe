//! An agent's connections, the credentials that go on every request over them, and its redirects.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::LOCATION;
use http::response::Parts;
use http::{HeaderMap, Method};
use url::Url;

use super::error::AgentProblem;
use super::journal::{Exchange, Journal, Page};
use crate::a2a::{card, credentials};
use crate::config::AgentConfig;
use crate::net::body::{self, Room};
use crate::net::client::{Address, Client, PooledBody};
use crate::net::connector::Connector;
use crate::net::{buffer, outbound};

const MAX_REDIRECTS: usize = 5;

/// An agent that is scaled to zero has to wake first.
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Transport {
    pub(super) client: Arc<Client>,
    /// They go on every request, in place of any of the same names.
    pub credentials: HeaderMap,
    /// Where `probe` notes its exchanges.
    pub journal: Option<Arc<Journal>>,
}

impl Transport {
    pub fn new(config: &AgentConfig, shared: &Connector) -> anyhow::Result<Self> {
        let connector = shared.trusting(config.ca.as_ref().map(|it| it.roots()).transpose()?)?;
        let idle_timeout = config.idle_timeout.unwrap_or(outbound::IDLE_TIMEOUT);
        Ok(Self::over(Client::with_idle_timeout(connector, idle_timeout), config.headers()?))
    }

    pub(super) fn over(client: Client, credentials: HeaderMap) -> Self {
        Self { client: client.into(), credentials, journal: None }
    }

    pub(super) fn without_credentials(&self) -> Self {
        Self { client: self.client.clone(), credentials: HeaderMap::new(), journal: None }
    }

    /// Whether the configured headers say who is calling.
    pub fn has_credentials(&self) -> bool {
        self.credentials.keys().any(|name| credentials::in_header(name.as_str()))
    }

    /// It follows a redirect that keeps the verb and the origin, so credentials go nowhere else.
    pub async fn send(
        &self,
        method: Method,
        to: &Address,
        headers: impl Fn() -> HeaderMap,
        body: &[Bytes],
    ) -> Result<http::Response<PooledBody>, AgentProblem> {
        let (mut to, mut redirects) = (Cow::Borrowed(to), 0..MAX_REDIRECTS);
        loop {
            let mut headers = headers();
            if !self.credentials.is_empty() {
                headers.extend(self.credentials.clone());
            }
            let mut response = self.client.send(method.clone(), &to, headers, body).await?;
            let keeps_verb = match response.status().as_u16() {
                307 | 308 => true,
                301..=303 => method == Method::GET,
                _ => false,
            };
            let location = keeps_verb.then(|| response.headers().get(LOCATION)).flatten();
            match location.and_then(|it| to.follow(it)).zip(redirects.next()) {
                Some((next, _)) => to = Cow::Owned(next),
                None => return Ok(response),
            }
            // Read, so that its connection is kept.
            let _ = Box::pin(body::read(
                response.body_mut(),
                buffer::SMALL,
                Room::Unlimited,
                Duration::ZERO,
            ))
            .await;
        }
    }

    /// The same for a request off the path of messages, which is noted in the journal if there is one.
    pub(super) async fn request(
        &self,
        verb: &str,
        url: &Url,
        headers: &HeaderMap,
        body: &[Bytes],
    ) -> Result<(http::Response<PooledBody>, Option<Page>), AgentProblem> {
        let page = self.journal.as_ref().map(|journal| {
            let mut headers = headers.clone();
            headers.extend(self.credentials.clone());
            let (verb, url, body) = (verb.into(), url.clone(), body.concat().into());
            journal.add(Exchange { verb, url, headers, body, replies: Vec::new() })
        });
        let method = verb
            .parse()
            .map_err(|_| AgentProblem::Unreachable(format!("{verb:?} is no verb of HTTP")))?;
        Ok((self.send(method, &Address::new(url)?, || headers.clone(), body).await?, page))
    }

    /// Also reads the answer, which is none if it breaks off or is larger than a card may be.
    pub(super) async fn fetch(
        &self,
        verb: &str,
        url: &Url,
        headers: &HeaderMap,
        body: &[Bytes],
    ) -> Result<(Parts, Option<Bytes>), AgentProblem> {
        let (response, page) = self.request(verb, url, headers, body).await?;
        let (head, mut body) = response.into_parts();
        let answer =
            body::read(&mut body, card::MAX_BYTES, Room::Unlimited, FETCH_TIMEOUT).await.ok();
        if let Some((page, answer)) = page.as_ref().zip(answer.as_ref()) {
            page.note(answer);
        }
        Ok((head, answer))
    }
}
