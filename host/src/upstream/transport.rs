//! An agent's connections, and the credentials that go on every request over them.

use bytes::Bytes;
use http::{HeaderMap, Method};

use super::error::AgentProblem;
use crate::config::AgentConfig;
use crate::net::client::{Address, Client, Connector, PooledBody};

pub struct Transport {
    client: Client,
    pub credentials: HeaderMap,
}

impl Transport {
    pub fn new(config: &AgentConfig, shared: &Connector) -> anyhow::Result<Self> {
        let connector = shared.trusting(config.ca.as_ref().map(|it| it.roots()).transpose()?)?;
        Ok(Self { client: Client::new(connector), credentials: config.headers()? })
    }

    pub async fn send(
        &self,
        method: Method,
        to: &Address,
        mut headers: HeaderMap,
        body: Vec<Bytes>,
    ) -> Result<http::Response<PooledBody>, AgentProblem> {
        if !self.credentials.is_empty() {
            headers.extend(self.credentials.clone());
        }
        Ok(self.client.send(method, to, headers, body).await?)
    }
}
