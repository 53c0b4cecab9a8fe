//! The pools of connections to agents: one for each worker.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Uri;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use tower_service::Service;

use super::fault::{AgentProblem, cause};
use super::workers;
use crate::config::Authority;

/// With the TLS handshake, if there is one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Uvicorn and Node close an idle connection after 5 s. A message written as that happens would
/// be lost, since it is never sent a second time.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Upstream(Arc<[Client<Connector, Pieces>]>);

impl Upstream {
    /// It trusts the system's authorities, unless it is given one to trust alone.
    pub fn new(authority: Option<&Authority>) -> anyhow::Result<Self> {
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let tls = match authority {
            Some(authority) => tls.with_root_certificates(authority.roots()?),
            None => tls
                .try_with_platform_verifier()
                .context("cannot read the system's certificates; install ca-certificates")?,
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // Shared out among a name's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(Duration::from_secs(60)));
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
        let connector = connector.https_or_http().enable_http1().wrap_connector(tcp);
        let mut client = Client::builder(TokioExecutor::new());
        client.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
        Ok(Self(
            (0..=*workers::COUNT).map(|_| client.build(Connector(connector.clone()))).collect(),
        ))
    }

    /// Dropping the future, or the response's body, closes the connection. A request goes on another
    /// connection only if the first turned out to be closed before any of it was written.
    pub async fn send(
        &self,
        request: http::Request<Pieces>,
    ) -> Result<http::Response<Incoming>, AgentProblem> {
        self.0[workers::current()].request(request).await.map_err(|error| {
            match error.is_connect() {
                true => AgentProblem::Unreachable(cause(error)),
                false => AgentProblem::BrokeOff(cause(error)),
            }
        })
    }
}

type Https = HttpsConnector<HttpConnector>;

#[derive(Clone)]
struct Connector(Https);

impl Service<Uri> for Connector {
    type Response = <Https as Service<Uri>>::Response;
    type Error = <Https as Service<Uri>>::Error;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut task::Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.0.call(uri));
        Box::pin(async {
            connected.await.map_err(|_| format!("no connection within {CONNECT_TIMEOUT:?}"))?
        })
    }
}

/// A body of known length that is written piece by piece, with no copy.
pub struct Pieces(std::vec::IntoIter<Bytes>);

impl From<Vec<Bytes>> for Pieces {
    fn from(pieces: Vec<Bytes>) -> Self {
        Self(pieces.into_iter())
    }
}

impl Pieces {
    fn length(&self) -> u64 {
        self.0.as_slice().iter().map(|piece| piece.len() as u64).sum()
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(Frame::data).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_slice().is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length())
    }
}
