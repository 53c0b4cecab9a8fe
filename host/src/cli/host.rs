//! A running proxy: its listeners, and its way to a clean stop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::{Either, OptionFuture, ready};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use crate::config::{Config, Source, TlsConfig};
use crate::gateway::{Gateway, Loaded, Reloader, background};
use crate::net::connector::forward_proxy;
use crate::net::listener::{self, ConnectionSettings};
use crate::net::shutdown::Shutdown;
use crate::net::workers::{Threads, Workers};
use crate::policy::Hint;
use crate::store::Purpose;
use crate::{admin, proxy};

const LAST_JUDGEMENTS: Duration = Duration::from_secs(1);
const FLUSH: Duration = Duration::from_secs(4);

pub struct Host {
    /// The listeners' base URLs.
    #[cfg_attr(
        not(any(feature = "models", test)),
        expect(dead_code, reason = "only the demo asks")
    )]
    pub traffic: String,
    #[cfg_attr(not(feature = "models"), expect(dead_code, reason = "only the demo asks"))]
    pub admin: String,
    gateway: Arc<Gateway>,
    hints: Sender<Hint>,
    unready: CancellationToken,
    shutdown: Shutdown,
    drained: JoinHandle<()>,
    threads: Threads,
    hangup: Signal,
    stops: [Signal; 2],
}

impl Host {
    pub async fn start(source: Source) -> Result<Self> {
        // Claimed first. During a long first compilation a SIGHUP would otherwise end the process,
        // and a container's first process would not hear a SIGTERM.
        let hangup = signal(SignalKind::hangup())?;
        let mut stops = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let _ = rlimit::increase_nofile_limit(u64::MAX);
        let Loaded { snapshot, reloader, store, pushed, store_error } = tokio::select! {
            loaded = Reloader::load(source, Purpose::Serve) => loaded?,
            () = either(&mut stops) => anyhow::bail!("stopped before it had started"),
        };
        if let Some(error) = store_error {
            error!(error, "starting without pushed policies");
        }
        let Config { listen, tls, admin, .. } = &*snapshot.config;
        let (traffic_listener, traffic) = bind(*listen, tls, "listen")?;
        let (admin_listener, admin) = bind(admin.listen, &admin.tls, "admin.listen")?;

        for (agent, config) in &snapshot.config.agents {
            if let Some(proxy) =
                config.url.as_str().parse().ok().and_then(|url| forward_proxy(&url))
            {
                info!(agent, proxy = %proxy.uri(), "calls go through a forward proxy, unless NO_PROXY names the agent's host");
            }
        }

        let gateway = Gateway::new(snapshot, store, pushed);
        let _ = gateway.port.set(traffic_listener.local_addr()?.port());
        background::start(&gateway).await;
        tokio::spawn(crate::proxy::find_lost_posts(gateway.clone()));
        let hints = reloader.spawn(gateway.clone())?;
        let (unready, shutdown) = (CancellationToken::new(), Shutdown::default());
        tokio::spawn(serve_admin(admin_listener, gateway.clone(), unready.clone()));
        let (workers, threads) = Workers::start()?;
        let drained = tokio::spawn(serve_traffic(
            traffic_listener,
            workers,
            gateway.clone(),
            shutdown.clone(),
        ));

        info!(traffic, admin, "listening");
        Ok(Self {
            traffic,
            admin,
            gateway,
            hints,
            unready,
            shutdown,
            drained,
            threads,
            hangup,
            stops,
        })
    }

    /// Serves until SIGTERM or Ctrl-C, then drains. A second signal cuts the drain short.
    pub async fn until_signalled(mut self) {
        loop {
            tokio::select! {
                _ = self.hangup.recv() => drop(self.hints.send(Hint::Reload)),
                () = either(&mut self.stops) => break,
            }
        }
        info!("draining");
        self.unready.cancel();
        self.shutdown.announce();
        let shutdown = self.gateway.snapshot().config.shutdown;
        let drain = async {
            sleep(shutdown.delay).await;
            self.shutdown.close();
            if timeout(shutdown.drain, self.drained).await.is_err() {
                warn!("closing the calls that are still open");
            }
            // Both run on the workers, which stop next.
            let Gateway { judging, own_feedback, .. } = &*self.gateway;
            let _ = timeout(LAST_JUDGEMENTS, judging.drained()).await;
            let _ = timeout(LAST_JUDGEMENTS, own_feedback.drained()).await;
        };
        tokio::select! {
            () = drain => {}
            () = either(&mut self.stops) => {}
        }
        let flush = async {
            self.threads.stop().await;
            let Gateway { store, state, .. } = &*self.gateway;
            tokio::join!(
                store.flush(),
                OptionFuture::from(state.has_changes().then(|| state.sync()))
            );
        };
        if timeout(FLUSH, flush).await.is_err() {
            warn!("the last records may not have reached the store");
        }
        self.gateway.store.log_unwritten();
        if self.gateway.state.has_changes() {
            error!("changes of state that the store did not take are lost");
        }
    }
}

async fn either([first, second]: &mut [Signal; 2]) {
    tokio::select! {
        _ = first.recv() => {}
        _ = second.recv() => {}
    }
}

async fn serve_traffic(
    listener: TcpListener,
    workers: Workers,
    gateway: Arc<Gateway>,
    shutdown: Shutdown,
) {
    let settings = || {
        let Config { tls, limits, .. } = &*gateway.snapshot().config;
        ConnectionSettings {
            tls: tls.as_ref().map(TlsConfig::server),
            write_timeout: limits.write_timeout,
            most_connections: limits.connections,
        }
    };
    let shared = gateway.clone();
    let handle = move |request, peer, is_over| match is_over {
        true => Either::Left(ready(proxy::turn_away(shared.clone(), request))),
        false => Either::Right(proxy::handle(shared.clone(), request, peer)),
    };
    listener::serve(listener, workers, shutdown, settings, handle).await;
}

/// It answers probes until the process ends, however busy the traffic's threads are.
async fn serve_admin(listener: TcpListener, gateway: Arc<Gateway>, unready: CancellationToken) {
    let settings = || {
        let Config { admin, limits, .. } = &*gateway.snapshot().config;
        ConnectionSettings {
            tls: admin.tls.as_ref().map(TlsConfig::server),
            write_timeout: limits.write_timeout,
            most_connections: usize::MAX,
        }
    };
    let api = TowerToHyperService::new(admin::router(gateway.clone(), unready));
    let handle = move |request, _, _| {
        let response = api.call(request);
        async move { response.await.unwrap_or_else(|never| match never {}) }
    };
    listener::serve(listener, Workers::here(), Shutdown::default(), settings, handle).await;
}

fn bind(address: SocketAddr, tls: &Option<TlsConfig>, key: &str) -> Result<(TcpListener, String)> {
    let flag = key.replace('.', "-");
    let listener = listener::bind(address).with_context(|| {
        format!("cannot listen on {address}; choose another address with `{key}` or --{flag}")
    })?;
    let url =
        format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
    Ok((listener, url))
}
