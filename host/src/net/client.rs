//! An HTTP/1.1 client. Each worker keeps connections of its own, so a request wakes no other thread.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use bytes::Bytes;
use http::header::{HOST, HeaderMap, HeaderValue};
use http::{Method, Uri};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use tower_service::Service;
use url::{Position, Url};

use super::body::{Pieces, cause};
use super::workers;

/// With the TLS handshake, if there is one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Uvicorn and Node close an idle connection after 5 s. A message written as that happens would
/// be lost, since it is never sent a second time.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// Nothing was written.
    #[error("is unreachable: {0}")]
    Unreachable(String),
    #[error("broke off the connection: {0}")]
    BrokeOff(String),
}

/// A URL, parsed once into what a request needs.
#[derive(Debug, Clone)]
pub struct Address {
    origin: Arc<Uri>,
    host: HeaderValue,
    path: Uri,
}

impl Address {
    pub fn new(url: &Url) -> Result<Self, SendError> {
        let parse = || -> http::Result<Self> {
            Ok(Self {
                origin: Arc::new(url[..Position::AfterPort].parse()?),
                host: url[Position::BeforeHost..Position::AfterPort].parse()?,
                path: url[Position::BeforePath..Position::AfterQuery].parse()?,
            })
        };
        parse().map_err(|error| SendError::Unreachable(error.to_string()))
    }
}

#[derive(Clone)]
pub struct Connector(HttpsConnector<HttpConnector>);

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
        Ok(Self(connector.https_or_http().enable_http1().wrap_connector(tcp)))
    }

    async fn connect(&self, origin: &Uri) -> Result<SendRequest<Pieces>, SendError> {
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, self.0.clone().call(origin.clone()));
        let stream = stream
            .await
            .map_err(|_| format!("no connection within {CONNECT_TIMEOUT:?}"))
            .and_then(|stream| stream.map_err(|error| cause(&*error)))
            .map_err(SendError::Unreachable)?;
        let (sender, connection) =
            http1::handshake(stream).await.map_err(|it| SendError::Unreachable(cause(&it)))?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

pub struct Client {
    connector: Connector,
    /// By [`workers::current`].
    pools: Box<[Arc<Pool>]>,
}

impl Client {
    pub fn new(connector: Connector) -> Self {
        Self { connector, pools: (0..=*workers::COUNT).map(|_| Arc::default()).collect() }
    }

    /// Dropping the future, or the response's body, closes the connection. A request goes on another
    /// connection only if the first turned out to be closed before any of it was written.
    pub async fn send(
        &self,
        method: Method,
        to: &Address,
        mut headers: HeaderMap,
        body: Vec<Bytes>,
    ) -> Result<http::Response<PooledBody>, SendError> {
        headers.entry(HOST).or_insert_with(|| to.host.clone());
        let mut request = http::Request::new(Pieces::from(body));
        (*request.method_mut(), *request.uri_mut()) = (method, to.path.clone());
        *request.headers_mut() = headers;
        let pool = &self.pools[workers::current()];
        loop {
            let idle = pool.take(&to.origin);
            let is_reused = idle.is_some();
            let mut connection = match idle {
                Some(connection) => connection,
                None => Connection {
                    sender: Box::pin(self.connector.connect(&to.origin)).await?,
                    origin: to.origin.clone(),
                },
            };
            match connection.sender.try_send_request(request).await {
                Ok(response) => {
                    let lease = Some((connection, pool.clone()));
                    return Ok(response.map(|body| PooledBody { body, lease }));
                }
                Err(mut error) => match error.take_message().filter(|_| is_reused) {
                    Some(unsent) => request = unsent,
                    None => return Err(SendError::BrokeOff(cause(&error.into_error()))),
                },
            }
        }
    }
}

struct Connection {
    sender: SendRequest<Pieces>,
    origin: Arc<Uri>,
}

#[derive(Default)]
struct Pool(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    /// Each with the time since which it has been idle, the latest last.
    connections: Vec<(Connection, Instant)>,
    is_being_swept: bool,
}

impl Pool {
    /// The latest is taken, so that those which a burst left behind run out.
    fn take(&self, origin: &Arc<Uri>) -> Option<Connection> {
        let connections = &mut self.idle().connections;
        let index = connections.iter().rposition(|(it, _)| {
            (Arc::ptr_eq(&it.origin, origin) || it.origin == *origin) && it.sender.is_ready()
        })?;
        let (connection, since) = connections.remove(index);
        (since.elapsed() < IDLE_TIMEOUT).then_some(connection)
    }

    fn put(self: &Arc<Self>, connection: Connection) {
        let mut idle = self.idle();
        idle.connections.push((connection, Instant::now()));
        if !std::mem::replace(&mut idle.is_being_swept, true) {
            drop(idle);
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Closes idle connections, until none is left.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(IDLE_TIMEOUT / 4).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle();
        idle.connections
            .retain(|(it, since)| !it.sender.is_closed() && since.elapsed() < IDLE_TIMEOUT);
        if idle.connections.is_empty() {
            idle.is_being_swept = false;
            return;
        }
    }
}

/// A response's body. Its connection goes back to the pool once all of it has been read.
pub struct PooledBody {
    body: Incoming,
    lease: Option<(Connection, Arc<Pool>)>,
}

impl Body for PooledBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        if (matches!(frame, Poll::Ready(None)) || self.body.is_end_stream())
            && let Some((connection, pool)) = self.lease.take()
            && !connection.sender.is_closed()
        {
            pool.put(connection);
        }
        frame
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
