//! An HTTP/1.1 client. Each worker keeps connections of its own, so a request wakes no other thread.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use http::{Method, Uri};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1::SendRequest;
use url::{Position, Url};

use super::body::{Pieces, cause};
use super::connector::{Connector, forward_proxy};
use super::{outbound, workers};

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
    /// The path and the query or, for a forward proxy, the whole URL.
    target: Uri,
    proxy_authorization: Option<HeaderValue>,
}

impl Address {
    pub fn new(url: &Url) -> Result<Self, SendError> {
        let parse = || -> http::Result<Self> {
            let origin = url[..Position::AfterPort].parse()?;
            let proxy = forward_proxy(&origin).filter(|_| url.scheme() == "http");
            let start = if proxy.is_some() { Position::BeforeScheme } else { Position::BeforePath };
            Ok(Self {
                origin: Arc::new(origin),
                host: url[Position::BeforeHost..Position::AfterPort].parse()?,
                target: url[start..Position::AfterQuery].parse()?,
                proxy_authorization: proxy.and_then(|proxy| proxy.basic_auth().cloned()),
            })
        };
        parse().map_err(|error| SendError::Unreachable(error.to_string()))
    }

    /// Where a `Location` leads from here, unless that is to another origin.
    pub fn follow(&self, location: &HeaderValue) -> Option<Self> {
        let origin = Url::parse(&self.origin.to_string()).ok()?;
        let here = Url::parse(&format!("{}{}", &origin[..Position::AfterPort], self.target.path()))
            .ok()?;
        let there = here.join(location.to_str().ok()?).ok()?;
        Self::new(&there).ok().filter(|it| it.origin == self.origin)
    }
}

pub struct Client {
    connector: Connector,
    /// By [`workers::current`].
    pools: Box<[Arc<Pool>]>,
}

impl Client {
    pub fn new(connector: Connector) -> Self {
        Self::with_idle_timeout(connector, outbound::IDLE_TIMEOUT)
    }

    pub fn with_idle_timeout(connector: Connector, idle_timeout: Duration) -> Self {
        let pool = |_| Arc::new(Pool { idle: Mutex::default(), idle_timeout });
        Self { connector, pools: (0..=*workers::COUNT).map(pool).collect() }
    }

    /// Opens a connection, sends nothing and closes it. The error is its cause.
    pub async fn check_connection(&self, to: &Address) -> Result<(), String> {
        self.connector.connect(&to.origin).await.map(drop)
    }

    /// Dropping the future, or the response's body, closes the connection. A request goes on another
    /// connection only if the first turned out to be closed before any of it was written.
    pub async fn send(
        &self,
        method: Method,
        to: &Address,
        mut headers: HeaderMap,
        body: &[Bytes],
    ) -> Result<http::Response<PooledBody>, SendError> {
        headers.entry(HOST).or_insert_with(|| to.host.clone());
        headers
            .entry(USER_AGENT)
            .or_insert(const { HeaderValue::from_static(outbound::USER_AGENT) });
        if let Some(credentials) = &to.proxy_authorization {
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        let mut request = http::Request::new(Pieces::from(body));
        (*request.method_mut(), *request.uri_mut()) = (method, to.target.clone());
        *request.headers_mut() = headers;
        let pool = &self.pools[workers::current()];
        loop {
            let idle = pool.take(&to.origin);
            let is_reused = idle.is_some();
            let mut connection = match idle {
                Some(connection) => connection,
                None => Connection {
                    sender: Box::pin(self.connector.connect(&to.origin))
                        .await
                        .map_err(SendError::Unreachable)?,
                    origin: to.origin.clone(),
                },
            };
            match connection.sender.try_send_request(request).await {
                Ok(response) => {
                    let lease = Some((connection, pool.clone()));
                    return Ok(response.map(|body| PooledBody { body, lease }));
                }
                Err(mut error) => match error.take_message() {
                    Some(unsent) if is_reused => request = unsent,
                    Some(_) => {
                        return Err(SendError::Unreachable(
                            "it closed the connection at once".into(),
                        ));
                    }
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

struct Pool {
    idle: Mutex<Idle>,
    idle_timeout: Duration,
}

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
        (since.elapsed() < self.idle_timeout).then_some(connection)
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
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Closes idle connections, until none is left.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle();
        idle.connections
            .retain(|(it, since)| !it.sender.is_closed() && since.elapsed() < pool.idle_timeout);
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
