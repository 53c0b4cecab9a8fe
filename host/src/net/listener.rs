//! Accepts connections until shutdown, then lets those in progress finish.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Version};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::body::Response;
use super::http2;
use super::offload::Movable;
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
    shutdown: CancellationToken,
    settings: impl Fn() -> ConnectionSettings,
    handle: impl Fn(http::Request<Incoming>, Peer, bool) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Response> + Send + 'static,
{
    let (connections, refusals) = (GracefulShutdown::new(), Arc::new(Semaphore::new(REFUSALS)));
    let streams = TaskTracker::new();
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        let (stream, peer) = match accepted.and_then(|(it, peer)| Ok((it.into_std()?, peer))) {
            Ok(accepted) => accepted,
            Err(error) => {
                // Usually no file descriptors are left, and trying again at once would spin.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (settings, watcher, handle) = (settings(), connections.watcher(), handle.clone());
        let refusing = REFUSALS - refusals.available_permits();
        let most = settings.most_connections;
        let is_over = workers.tasks().saturating_sub(refusing) + streams.len() >= most;
        let address: HeaderValue =
            peer.ip().to_string().try_into().expect("an address is plain text");
        let http2 = http2::Settings {
            idle_timeout: HEADER_TIMEOUT,
            write_timeout: settings.write_timeout,
            streams: streams.clone(),
            shutdown: shutdown.clone(),
        };
        let (open_connections, streams) = (workers.clone(), streams.clone());
        let connection = open(stream, settings, watcher, http2, move |request| {
            let version = request.version();
            // Each open stream counts as a connection.
            let is_over = is_over
                || (version == Version::HTTP_2 && open_connections.tasks() + streams.len() > most);
            handle(request, Peer { address: address.clone(), version }, is_over)
        });
        if !is_over {
            workers.spawn(connection);
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            workers.spawn(async move { drop((timeout(BRIEF, connection).await, place)) });
        }
    }
    drop(listener);
    connections.shutdown().await;
}

/// A shutdown waits for as long as `watcher` is held.
async fn open<F: Future<Output = Response> + Send + 'static>(
    stream: std::net::TcpStream,
    settings: ConnectionSettings,
    watcher: Watcher,
    http2: http2::Settings,
    handle: impl Fn(http::Request<Incoming>) -> F + Send + 'static,
) {
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    let _ = stream.set_nodelay(true);
    // All boxed, so that a connection takes only the memory of the kind that it is.
    let Some(tls) = settings.tls else {
        let preface = http2.shutdown.run_until_cancelled(http2::has_preface(&stream));
        let Ok(Some(Ok(is_http2))) = Box::pin(timeout(HEADER_TIMEOUT, preface)).await else {
            return;
        };
        let stream = WriteTimeout::new(stream, settings.write_timeout);
        return match is_http2 {
            true => Box::pin(http2::serve(stream, http2, handle)).await,
            false => Box::pin(serve_http1(stream, watcher, handle)).await,
        };
    };
    let stream = WriteTimeout::new(stream, settings.write_timeout);
    let handshake = http2.shutdown.run_until_cancelled(TlsAcceptor::from(tls).accept(stream));
    match Box::pin(timeout(BRIEF, handshake)).await.map(|it| it.map(|it| it.map(Box::new))) {
        Ok(Some(Ok(stream))) if stream.get_ref().1.alpn_protocol() == Some(b"h2") => {
            Box::pin(http2::serve(stream, http2, handle)).await
        }
        Ok(Some(Ok(stream))) => Box::pin(serve_http1(stream, watcher, handle)).await,
        Ok(Some(Err(error))) => tracing::debug!(%error, "TLS handshake failed"),
        Ok(None) | Err(_) => tracing::debug!("TLS handshake timed out"),
    }
}

async fn serve_http1<F: Future<Output = Response> + Send + 'static>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    watcher: Watcher,
    handle: impl Fn(http::Request<Incoming>) -> F + Send + 'static,
) {
    let service = hyper::service::service_fn(move |request| {
        futures_util::FutureExt::map(Movable::new(handle(request)), Ok::<_, Infallible>)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
}
