//! Serves a connection of HTTP/2, whose streams have the limits that connections have in HTTP/1.1.

use std::cell::Cell;
use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{COOKIE, Entry, HOST, HeaderValue};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::body::Response;
use super::offload::Movable;
use super::shutdown::IDLE_GRACE;

const MAX_STREAMS: u32 = 256;
const MAX_HEADER_BYTES: u32 = 256 << 10;

/// A reply is handed over in pieces of this size, so that its stream lasts until the caller has read it.
const PIECE: usize = 64 << 10;

/// How often a connection is looked at, to see whether it is idle.
const TICK: Duration = Duration::from_secs(5);

tokio::task_local! {
    /// Since when this task's stream has been waiting for its caller to read on.
    static UNREAD_SINCE: Cell<Option<Instant>>;
}

/// Whether a caller opens with the preface of HTTP/2, which no request of HTTP/1.1 begins like.
pub async fn has_preface(stream: &TcpStream) -> std::io::Result<bool> {
    let mut start = [0; 4];
    loop {
        let length = stream.peek(&mut start).await?;
        if length == 0 || length == start.len() || !b"PRI ".starts_with(&start[..length]) {
            return Ok(start == *b"PRI ");
        }
        sleep(Duration::from_millis(50)).await;
    }
}

pub struct Settings {
    pub idle_timeout: Duration,
    pub write_timeout: Duration,
    /// The open streams of all the listener's connections.
    pub streams: TaskTracker,
    pub shutdown: CancellationToken,
}

pub async fn serve<F: Future<Output = Response> + Send + 'static>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    Settings { idle_timeout, write_timeout, streams, shutdown }: Settings,
    handle: impl Fn(http::Request<Incoming>) -> F + Send + 'static,
) {
    let service = hyper::service::service_fn(move |request| {
        Movable::new(handle(as_in_http1(request))).map(|response| {
            UNREAD_SINCE.with(|since| since.set(Some(Instant::now())));
            Ok::<_, Infallible>(response.map(|body| Paced { body, rest: Bytes::new() }))
        })
    });
    let own = TaskTracker::new();
    let last_used = Arc::new(Mutex::new(Instant::now()));
    let executor =
        Executor { all: streams, own: own.clone(), last_used: last_used.clone(), write_timeout };
    let mut http = http2::Builder::new(executor);
    http.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEADER_BYTES);
    http.timer(TokioTimer::new());
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    let is_idle =
        || own.is_empty() && last_used.lock().is_ok_and(|it| it.elapsed() >= idle_timeout);
    let idles = async || {
        while !is_idle() {
            sleep(TICK).await;
        }
    };
    // A caller that connects during a stop gets to make its call, or it would only connect again.
    let grace = if shutdown.is_cancelled() { IDLE_GRACE } else { Duration::ZERO };
    tokio::select! {
        _ = &mut connection => return,
        () = shutdown.cancelled().then(|()| sleep(grace)) => {}
        () = idles() => {}
    }
    connection.as_mut().graceful_shutdown();
    // A caller need not acknowledge the end.
    tokio::select! {
        _ = &mut connection => {}
        () = idles() => drop(timeout(TICK, connection).await),
    }
}

/// The rest of the proxy, and the agents, know a `Host` and one `Cookie`.
fn as_in_http1(request: http::Request<Incoming>) -> http::Request<Incoming> {
    let (mut head, body) = request.into_parts();
    if let Some(host) = head.uri.authority().and_then(|it| it.as_str().parse().ok()) {
        head.headers.insert(HOST, host);
    }
    if let Entry::Occupied(mut cookies) = head.headers.entry(COOKIE) {
        let joined = Vec::from_iter(cookies.iter().map(HeaderValue::as_bytes)).join(&b"; "[..]);
        cookies.insert(joined.try_into().expect("each was a header's value"));
    }
    http::Request::from_parts(head, body)
}

/// Runs each stream, and resets one whose caller has stopped reading it.
#[derive(Clone)]
struct Executor {
    all: TaskTracker,
    /// This connection's streams, and when the last of them ended.
    own: TaskTracker,
    last_used: Arc<Mutex<Instant>>,
    write_timeout: Duration,
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        let (open, last_used, write_timeout) =
            (self.own.token(), self.last_used.clone(), self.write_timeout);
        let unread = async move {
            let deadline =
                || UNREAD_SINCE.with(Cell::get).unwrap_or_else(Instant::now) + write_timeout;
            while deadline() > Instant::now() {
                sleep_until(deadline()).await;
            }
        };
        self.all.spawn(UNREAD_SINCE.scope(Cell::new(None), async move {
            tokio::select! {
                biased;
                () = stream => {}
                () = unread => {}
            }
            last_used.lock().into_iter().for_each(|mut it| *it = Instant::now());
            drop(open);
        }));
    }
}

struct Paced {
    body: axum::body::Body,
    rest: Bytes,
}

impl Body for Paced {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        UNREAD_SINCE.with(|since| since.set(None));
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(Ok(frame)) if frame.is_data() => {
                    self.rest = frame.into_data().unwrap_or_default()
                }
                end => return Poll::Ready(end),
            }
        }
        UNREAD_SINCE.with(|since| since.set(Some(Instant::now())));
        let length = self.rest.len().min(PIECE);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.rest.is_empty() { self.body.size_hint() } else { SizeHint::default() }
    }
}
