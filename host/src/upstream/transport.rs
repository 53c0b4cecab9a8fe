//! An agent's connections, the credentials that go on every request over them, and its redirects.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::LOCATION;
use http::response::Parts;
use http::{HeaderMap, Method, StatusCode};
use url::Url;

use super::error::AgentProblem;
use super::journal::{Exchange, Journal, Page};
use crate::a2a::{card, credentials};
use crate::config::AgentConfig;
use crate::net::body::{self, Room};
use crate::net::client::{Address, Client, ReplyBody};
use crate::net::connector::Connector;
use crate::net::oauth::{self, OAuth};
use crate::net::{buffer, outbound};

const MAX_REDIRECTS: usize = 5;

/// An agent that is scaled to zero has to wake first.
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Transport {
    pub(super) client: Arc<Client>,
    /// They go on every request, in place of any of the same names.
    pub credentials: HeaderMap,
    pub(super) oauth: Option<Arc<OAuth>>,
    /// Where `probe` notes its exchanges.
    pub journal: Option<Arc<Journal>>,
}

impl Transport {
    pub fn new(config: &AgentConfig, shared: &Connector) -> anyhow::Result<Self> {
        let connector = shared.trusting(config.ca.as_ref().map(|it| it.roots()).transpose()?)?;
        let idle_timeout = config.idle_timeout.unwrap_or(outbound::IDLE_TIMEOUT);
        let transport =
            Self::over(Client::with_idle_timeout(connector, idle_timeout), config.headers()?);
        Ok(Self { oauth: OAuth::of(&config.token)?, ..transport })
    }

    pub(super) fn over(client: Client, credentials: HeaderMap) -> Self {
        Self { client: client.into(), credentials, oauth: None, journal: None }
    }

    pub(super) fn without_credentials(&self) -> Self {
        Self {
            client: self.client.clone(),
            credentials: HeaderMap::new(),
            oauth: None,
            journal: None,
        }
    }

    /// Whether the configured headers say who is calling.
    pub fn has_credentials(&self) -> bool {
        self.oauth.is_some()
            || self.credentials.keys().any(|name| credentials::in_header(name.as_str()))
    }

    /// It follows a redirect that keeps the verb and the origin, so credentials go nowhere else.
    pub async fn send(
        &self,
        method: Method,
        to: &Address,
        headers: impl Fn() -> HeaderMap,
        body: &[Bytes],
    ) -> Result<http::Response<ReplyBody>, AgentProblem> {
        let (mut to, mut redirects) = (Cow::Borrowed(to), 0..MAX_REDIRECTS);
        let mut has_first_token = true;
        loop {
            let mut headers = headers();
            if !self.credentials.is_empty() {
                headers.extend(self.credentials.clone());
            }
            let grant = oauth::grant(&self.oauth).await.map_err(AgentProblem::NoToken)?;
            grant.iter().for_each(|it| it.authorize(&mut headers));
            let mut response = self.client.send(method.clone(), &to, headers, body).await?;
            if grant.is_some_and(|it| it.is_stale(status_of(&response)))
                && std::mem::take(&mut has_first_token)
            {
                continue;
            }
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
    ) -> Result<(http::Response<ReplyBody>, Option<Page>), AgentProblem> {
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

/// gRPC refuses a token with a status of its own.
fn status_of(response: &http::Response<ReplyBody>) -> StatusCode {
    let is_unauthenticated = response.headers().get("grpc-status").is_some_and(|it| it == "16");
    if is_unauthenticated { StatusCode::UNAUTHORIZED } else { response.status() }
}
