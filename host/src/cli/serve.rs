//! `modalgate serve`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::{ConfigOptions, logging};
use crate::admin;
use crate::config::Source;
use crate::policy::Hint;
use crate::proxy::{self, Gateway, Loaded, Reloader, listener};
use crate::store::Purpose;

/// Together under the 30 s that Kubernetes allows by default.
const DRAIN: Duration = Duration::from_secs(25);
const FLUSH: Duration = Duration::from_secs(4);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    #[command(flatten)]
    addresses: Addresses,
    #[arg(long, value_enum, default_value_t, env = "MODALGATE_LOG_FORMAT")]
    log_format: logging::Format,
}

#[derive(Args)]
pub struct Addresses {
    /// The address for traffic, in place of the configured one
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<SocketAddr>,
    /// The address for the admin API, in place of the configured one
    #[arg(long, value_name = "ADDRESS")]
    pub admin_listen: Option<SocketAddr>,
}

pub async fn run(options: Options) -> Result<()> {
    logging::start("info", options.log_format);
    let Addresses { listen, admin_listen } = options.addresses;
    let host = Host::start(Source { listen, admin_listen, ..options.config.source()? }).await?;
    host.until_signalled().await;
    Ok(())
}

/// A running proxy.
pub struct Host {
    pub traffic: SocketAddr,
    pub admin: SocketAddr,
    gateway: Arc<Gateway>,
    hints: Sender<Hint>,
    draining: CancellationToken,
    drained: JoinHandle<()>,
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

impl Host {
    pub async fn start(source: Source) -> Result<Self> {
        // Claimed first: a SIGHUP during a long first compilation would otherwise end the process.
        let hangup = signal(SignalKind::hangup())?;
        let _ = rlimit::increase_nofile_limit(u64::MAX);
        let Loaded { snapshot, reloader, store, pushed, store_error } =
            Reloader::load(source, Purpose::Serve).await?;
        if let Some(error) = store_error {
            error!(error, "starting with the folder's and the bundled policies alone");
        }
        let traffic_listener = bind(snapshot.config.listen, "listen").await?;
        let admin_listener = bind(snapshot.config.admin.listen, "admin.listen").await?;
        let (traffic, admin) = (traffic_listener.local_addr()?, admin_listener.local_addr()?);

        let gateway = Gateway::start(snapshot, store, pushed).await;
        let hints = reloader.spawn(gateway.clone())?;
        let draining = CancellationToken::new();
        let api = TowerToHyperService::new(admin::router(gateway.clone(), draining.clone()));
        // The admin listener answers probes until the process ends.
        tokio::spawn(listener::serve(
            admin_listener,
            CancellationToken::new(),
            move |request, _| {
                let response = api.call(request);
                async move { response.await.unwrap_or_else(|never| match never {}) }
            },
        ));
        let shared = gateway.clone();
        let handle = move |request, peer| proxy::handle(shared.clone(), request, peer);
        let drained = tokio::spawn(listener::serve(traffic_listener, draining.clone(), handle));

        let (terminate, interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        info!(
            traffic = format!("http://{traffic}"),
            admin = format!("http://{admin}"),
            "listening"
        );
        Ok(Self { traffic, admin, gateway, hints, draining, drained, hangup, terminate, interrupt })
    }

    /// Serves until SIGTERM or Ctrl-C, then drains. A second signal cuts the drain short.
    pub async fn until_signalled(mut self) {
        loop {
            tokio::select! {
                _ = self.hangup.recv() => drop(self.hints.send(Hint::Reload)),
                _ = self.terminate.recv() => break,
                _ = self.interrupt.recv() => break,
            }
        }
        info!("draining");
        self.draining.cancel();
        tokio::select! {
            _ = self.drained => {}
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            () = tokio::time::sleep(DRAIN) => warn!("closing the calls that are still open"),
        }
        if tokio::time::timeout(FLUSH, self.gateway.store.flush()).await.is_err() {
            warn!("the last records may not have reached the store");
        }
    }
}

async fn bind(address: SocketAddr, key: &str) -> Result<TcpListener> {
    let flag = key.replace('.', "-");
    let advice =
        || format!("cannot listen on {address}; choose another address with `{key}` or --{flag}");
    TcpListener::bind(address).await.with_context(advice)
}
