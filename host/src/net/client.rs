//! An HTTP client. Each worker keeps connections of its own, so a request wakes no other thread.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use http::{Method, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use url::{Position, Url};

use super::body::{Pieces, cause};
use super::connector::{Connector, Sender, forward_proxy};
use super::pool::{Lease, Pool};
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
    /// Whether the server speaks HTTP/2 without being asked, as one of gRPC does.
    pub is_http2: bool,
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
                is_http2: false,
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
        let next = Self::new(&there).ok().filter(|it| it.origin == self.origin)?;
        Some(Self { is_http2: self.is_http2, ..next })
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
        let pool = |_| Pool::new(idle_timeout);
        Self { connector, pools: (0..=*workers::COUNT).map(pool).collect() }
    }

    /// Opens a connection, sends nothing and closes it. The error is its cause.
    pub async fn check_connection(&self, to: &Address) -> Result<(), String> {
        self.connector.connect(&to.origin, false).await.map(drop)
    }

    /// Dropping the future, or the response's body, ends the request. It goes on another connection
    /// only if the server is sure not to have acted on it.
    pub async fn send(
        &self,
        method: Method,
        to: &Address,
        mut headers: HeaderMap,
        body: &[Bytes],
    ) -> Result<http::Response<ReplyBody>, SendError> {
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
        let (pool, mut is_retired) = (&self.pools[workers::current()], false);
        loop {
            let idle = if is_retired { None } else { pool.take(&to.origin, to.is_http2) };
            let is_reused = idle.is_some();
            let mut lease = match idle {
                Some(lease) => lease,
                None => {
                    let sender = Box::pin(self.connector.connect(&to.origin, to.is_http2)).await;
                    pool.add(sender.map_err(SendError::Unreachable)?, &to.origin)
                }
            };
            let sent = match lease.sender() {
                Sender::Http1(sender) => match sender.try_send_request(request).await {
                    Ok(response) => Ok(response),
                    Err(mut error) => Err((error.take_message(), error.into_error())),
                },
                Sender::Http2(sender) => {
                    match Box::pin(sender.try_send_request(for_http2(&request, to))).await {
                        Ok(response) => Ok(response),
                        Err(mut error) => {
                            let (unsent, error) = (error.take_message(), error.into_error());
                            is_retired = unsent.is_some() || is_unprocessed(&error);
                            Err((is_retired.then_some(request), error))
                        }
                    }
                }
            };
            request = match sent {
                Ok(response) => return Ok(response.map(|it| ReplyBody::Pooled(it, Some(lease)))),
                Err((Some(unsent), _)) if is_reused => unsent,
                Err((Some(_), _)) => {
                    return Err(SendError::Unreachable("it closed the connection at once".into()));
                }
                Err((None, error)) => return Err(SendError::BrokeOff(cause(&error))),
            };
        }
    }
}

/// HTTP/2 has the host in the URL.
fn for_http2(request: &http::Request<Pieces>, to: &Address) -> http::Request<Pieces> {
    let (mut request, mut uri) = (request.clone(), Uri::clone(&to.origin).into_parts());
    let host = request.headers_mut().remove(HOST);
    uri.authority = host.and_then(|it| it.as_bytes().try_into().ok()).or(uri.authority);
    uri.path_and_query = to.target.path_and_query().cloned();
    *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
    request
}

/// Whether a server of HTTP/2 has said that it did not begin on a request, as it does when it retires a connection.
fn is_unprocessed(error: &hyper::Error) -> bool {
    let error = std::error::Error::source(error).and_then(|it| it.downcast_ref::<h2::Error>());
    error.filter(|it| it.is_remote()).is_some_and(|it| match it.reason() {
        Some(h2::Reason::NO_ERROR) => it.is_go_away(),
        reason => reason == Some(h2::Reason::REFUSED_STREAM),
    })
}

/// A response's body.
pub enum ReplyBody {
    /// Its connection goes back to the pool once all of it has been read.
    Pooled(Incoming, Option<Lease>),
    /// One that is made from another as that is read.
    Derived(UnsyncBoxBody<Bytes, io::Error>),
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match &mut *self {
            Self::Derived(body) => Pin::new(body).poll_frame(context),
            Self::Pooled(body, lease) => {
                let frame = Pin::new(&mut *body).poll_frame(context);
                if matches!(frame, Poll::Ready(None)) || body.is_end_stream() {
                    lease.take().into_iter().for_each(Lease::give_back);
                }
                frame.map_err(io::Error::other)
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Pooled(body, _) => body.size_hint(),
            Self::Derived(body) => body.size_hint(),
        }
    }
}
