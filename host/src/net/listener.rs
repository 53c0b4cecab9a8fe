//! Accepts connections until shutdown, then lets those in progress finish.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::CONNECTION;
use http::{HeaderValue, Version};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::body::Response;
use super::http2;
use super::offload::Movable;
use super::shutdown::{self, HANDSHAKE_GRACE, IDLE_GRACE, Shutdown};
use super::workers::Workers;
use super::write_timeout::WriteTimeout;

/// Also how long a connection may idle. Longer than the 60 s of common load balancers, so that
/// they are the side that closes.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);

/// For a TLS handshake, and for the whole of a connection that is only to be refused.
const BRIEF: Duration = Duration::from_secs(10);

/// Connections over the limit that are being told so. Any more are closed without a word.
const REFUSALS: usize = 256;

/// Connections that wait to be accepted. The usual 128 would drop some of a burst.
const BACKLOG: u32 = 4096;

/// What applies to a connection, as the configuration stands when it opens.
pub struct ConnectionSettings {
    pub tls: Option<Arc<ServerConfig>>,
    pub write_timeout: Duration,
    pub most_connections: usize,
}

/// The other end of a connection.
#[derive(Clone)]
pub struct Peer {
    /// As `X-Forwarded-For` gives it.
    pub address: HeaderValue,
    pub version: Version,
}

pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// `handle` is also told whether the connection is over the limit, and is to be refused.
pub async fn serve<F>(
    listener: TcpListener,
    workers: Workers,
    shutdown: Shutdown,
    settings: impl Fn() -> ConnectionSettings,
    handle: impl Fn(http::Request<Incoming>, Peer, bool) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Response> + Send + 'static,
{
    let (connections, refusals) = (GracefulShutdown::new(), Arc::new(Semaphore::new(REFUSALS)));
    let (streams, open_connections, grace_over) =
        (TaskTracker::new(), TaskTracker::new(), CancellationToken::new());
    let mut closing = Box::pin(async {
        shutdown.closed.cancelled().await;
        shutdown::ignore_new_connections(&listener);
        sleep(HANDSHAKE_GRACE).await;
    });
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut closing => break,
            accepted = listener.accept() => accepted,
        };
        let (stream, peer) = match accepted.and_then(|(it, peer)| Ok((it.into_std()?, peer))) {
            Ok(accepted) => accepted,
            Err(error) => {
                // Usually no file descriptors are left, and trying again at once would spin.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (settings, handle) = (settings(), handle.clone());
        let stop = Stop {
            watcher: connections.watcher(),
            is_announced: shutdown.flag(),
            grace_over: grace_over.clone(),
        };
        let refusing = REFUSALS - refusals.available_permits();
        let most = settings.most_connections;
        let is_over = workers.tasks().saturating_sub(refusing) + streams.len() >= most;
        let address: HeaderValue =
            peer.ip().to_string().try_into().expect("an address is plain text");
        let http2 = http2::Settings {
            idle_timeout: HEADER_TIMEOUT,
            write_timeout: settings.write_timeout,
            streams: streams.clone(),
            shutdown: shutdown.announced.clone(),
        };
        let (all, streams) = (workers.clone(), streams.clone());
        let connection = open(stream, settings, stop, http2, move |request| {
            let version = request.version();
            // Each open stream counts as a connection.
            let is_over =
                is_over || (version == Version::HTTP_2 && all.tasks() + streams.len() > most);
            handle(request, Peer { address: address.clone(), version }, is_over)
        });
        let connection = open_connections.track_future(connection);
        if !is_over {
            workers.spawn(connection);
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            workers.spawn(async move { drop((timeout(BRIEF, connection).await, place)) });
        }
    }
    drop(closing);
    drop(listener);
    open_connections.close();
    let _ = timeout(IDLE_GRACE, open_connections.wait()).await;
    grace_over.cancel();
    connections.shutdown().await;
}

/// What one connection knows of its listener's shutdown.
struct Stop {
    /// The shutdown waits for as long as this is held.
    watcher: Watcher,
    is_announced: Arc<AtomicBool>,
    /// Cancelled when connections with no call are closed.
    grace_over: CancellationToken,
}

async fn open<F: Future<Output = Response> + Send + 'static>(
    stream: std::net::TcpStream,
    settings: ConnectionSettings,
    stop: Stop,
    http2: http2::Settings,
    handle: impl Fn(http::Request<Incoming>) -> F + Send + 'static,
) {
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    let _ = stream.set_nodelay(true);
    // All boxed, so that a connection takes only the memory of the kind that it is.
    let Some(tls) = settings.tls else {
        let preface = stop.grace_over.run_until_cancelled(http2::has_preface(&stream));
        let Ok(Some(Ok(is_http2))) = Box::pin(timeout(HEADER_TIMEOUT, preface)).await else {
            return;
        };
        let stream = WriteTimeout::new(stream, settings.write_timeout);
        return match is_http2 {
            true => Box::pin(http2::serve(stream, http2, handle)).await,
            false => Box::pin(serve_http1(stream, stop, handle)).await,
        };
    };
    let stream = WriteTimeout::new(stream, settings.write_timeout);
    let handshake = stop.grace_over.run_until_cancelled(TlsAcceptor::from(tls).accept(stream));
    match Box::pin(timeout(BRIEF, handshake)).await.map(|it| it.map(|it| it.map(Box::new))) {
        Ok(Some(Ok(stream))) if stream.get_ref().1.alpn_protocol() == Some(b"h2") => {
            Box::pin(http2::serve(stream, http2, handle)).await
        }
        Ok(Some(Ok(stream))) => Box::pin(serve_http1(stream, stop, handle)).await,
        Ok(Some(Err(error))) => tracing::debug!(%error, "TLS handshake failed"),
        Ok(None) | Err(_) => tracing::debug!("TLS handshake timed out"),
    }
}

async fn serve_http1<F: Future<Output = Response> + Send + 'static>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    Stop { watcher, is_announced, .. }: Stop,
    handle: impl Fn(http::Request<Incoming>) -> F + Send + 'static,
) {
    let service = hyper::service::service_fn(move |request| {
        let is_announced = is_announced.clone();
        futures_util::FutureExt::map(
            Movable::new(handle(request)),
            move |mut response: Response| {
                if is_announced.load(Ordering::Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            },
        )
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
}
