//! The pool of connections to agents.

use std::time::Duration;

use anyhow::Context;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::body::Pieces;
use super::fault::{AgentProblem, cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Uvicorn and Node close an idle connection after 5 s. A message written as that happens would
/// be lost, since it is never sent a second time.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Upstream(Client<HttpsConnector<HttpConnector>, Pieces>);

impl Upstream {
    pub fn new() -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(Duration::from_secs(60)));
        let tls = HttpsConnectorBuilder::new()
            .with_provider_and_platform_verifier(rustls::crypto::aws_lc_rs::default_provider())
            .context("cannot read the system's certificates; install ca-certificates")?;
        let connector = tls.https_or_http().enable_http1().wrap_connector(tcp);
        let mut client = Client::builder(TokioExecutor::new());
        Ok(Self(
            client.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector),
        ))
    }

    /// Dropping the future, or the response's body, closes the connection.
    pub async fn send(
        &self,
        request: http::Request<Pieces>,
    ) -> Result<http::Response<Incoming>, AgentProblem> {
        self.0.request(request).await.map_err(|error| match error.is_connect() {
            true => AgentProblem::Unreachable(cause(error)),
            false => AgentProblem::BrokeOff(cause(error)),
        })
    }
}
