//! An agent's connections, the credentials that go on every request over them, and its redirects.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderMap, Method};

use super::error::AgentProblem;
use crate::a2a::credentials;
use crate::config::AgentConfig;
use crate::net::body::{self, Room};
use crate::net::client::{Address, Client, PooledBody};
use crate::net::connector::Connector;
use crate::net::{buffer, outbound};

const MAX_REDIRECTS: usize = 5;

pub struct Transport {
    pub(super) client: Client,
    pub credentials: HeaderMap,
}

impl Transport {
    pub fn new(config: &AgentConfig, shared: &Connector) -> anyhow::Result<Self> {
        let connector = shared.trusting(config.ca.as_ref().map(|it| it.roots()).transpose()?)?;
        let idle_timeout = config.idle_timeout.unwrap_or(outbound::IDLE_TIMEOUT);
        Ok(Self {
            client: Client::with_idle_timeout(connector, idle_timeout),
            credentials: config.headers()?,
        })
    }

    /// Whether the configured headers say who is calling.
    pub fn has_credentials(&self) -> bool {
        self.credentials.keys().any(|name| credentials::in_header(name.as_str()))
    }

    pub async fn send(
        &self,
        method: Method,
        to: &Address,
        headers: &HeaderMap,
        body: &[Bytes],
    ) -> Result<http::Response<PooledBody>, AgentProblem> {
        let mut headers = Cow::Borrowed(headers);
        if !self.credentials.is_empty() {
            headers.to_mut().extend(self.credentials.clone());
        }
        self.send_as_given(method, to, &headers, body).await
    }

    /// It follows a redirect that keeps the verb and the origin, so credentials go nowhere else.
    pub async fn send_as_given(
        &self,
        method: Method,
        to: &Address,
        headers: &HeaderMap,
        body: &[Bytes],
    ) -> Result<http::Response<PooledBody>, AgentProblem> {
        let (mut to, mut redirects) = (Cow::Borrowed(to), 0..MAX_REDIRECTS);
        loop {
            let mut response =
                self.client.send(method.clone(), &to, headers.clone(), body.into()).await?;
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
}
