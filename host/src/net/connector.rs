//! Opens connections: with or without TLS, and directly or through the environment's forward proxy.

use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use futures_util::future::BoxFuture;
use http::Uri;
use http::uri::Scheme;
use hyper::client::conn::{http1, http2};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower_service::Service;

use super::body::{Pieces, cause};

/// With the TLS handshake, if there is one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How many requests share a connection of HTTP/2. Servers take at least this many, and would make more wait.
pub(super) const STREAMS: u32 = 32;
const WINDOW: u32 = 1 << 20;

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// The forward proxy that calls to `origin` go through, if any.
pub fn forward_proxy(origin: &Uri) -> Option<Intercept> {
    PROXIES.intercept(origin)
}

pub(super) enum Sender {
    Http1(http1::SendRequest<Pieces>),
    Http2(http2::SendRequest<Pieces>),
}

impl Sender {
    pub fn is_ready(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2(sender) => sender.is_ready(),
        }
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }
}

#[derive(Clone)]
pub struct Connector(Arc<HttpsConnector<Dialer>>);

impl Connector {
    /// This one, or else one that trusts `roots` alone.
    pub fn trusting(&self, roots: Option<RootCertStore>) -> anyhow::Result<Self> {
        if roots.is_some() { Self::new(roots) } else { Ok(self.clone()) }
    }

    /// It trusts the system's authorities, unless it is given `roots` to trust alone.
    pub fn new(roots: Option<RootCertStore>) -> anyhow::Result<Self> {
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let tls = match roots {
            Some(roots) => tls.with_root_certificates(roots),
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
        Ok(Self(connector.https_or_http().enable_all_versions().wrap_connector(Dialer(tcp)).into()))
    }

    /// It speaks HTTP/2 where TLS offers that, or the server `is_http2` for sure. The error is its cause.
    pub(super) async fn connect(&self, origin: &Uri, is_http2: bool) -> Result<Sender, String> {
        let stream = HttpsConnector::clone(&self.0).call(origin.clone());
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, stream)
            .await
            .map_err(|_| format!("no connection within {CONNECT_TIMEOUT:?}"))
            .and_then(|stream| stream.map_err(|error| cause(&*error)))
            .map_err(|cause| match forward_proxy(origin) {
                Some(proxy) => format!("{cause}, through the forward proxy {}", proxy.uri()),
                None => cause,
            })?;
        if !is_http2 && !stream.connected().is_negotiated_h2() {
            let (sender, connection) = http1::handshake(stream).await.map_err(|it| cause(&it))?;
            tokio::spawn(connection);
            return Ok(Sender::Http1(sender));
        }
        let mut http = http2::Builder::new(TokioExecutor::new());
        // Each stream has a window of its own, so that one whose caller does not read holds up no other.
        http.initial_stream_window_size(WINDOW).initial_connection_window_size(WINDOW * STREAMS);
        http.max_header_list_size(256 << 10);
        let (sender, connection) = http.handshake(stream).await.map_err(|it| cause(&it))?;
        tokio::spawn(connection);
        Ok(Sender::Http2(sender))
    }
}

/// A forward proxy makes a tunnel for TLS, and takes plain requests itself.
#[derive(Clone)]
struct Dialer(HttpConnector);

impl Service<Uri> for Dialer {
    type Response = TokioIo<TcpStream>;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        let mut tcp = self.0.clone();
        Box::pin(async move {
            let Some(proxy) = forward_proxy(&origin) else { return Ok(tcp.call(origin).await?) };
            if proxy.uri().scheme() != Some(&Scheme::HTTP) {
                return Err("only a proxy at an http:// URL can be used".into());
            }
            if origin.scheme() == Some(&Scheme::HTTP) {
                return Ok(tcp.call(proxy.uri().clone()).await?);
            }
            let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            let mut tunnel =
                proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
            Ok(tunnel.call(origin).await?)
        })
    }
}
