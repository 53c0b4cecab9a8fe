//! `modalgate serve`.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tokio::task::spawn_blocking;

use super::config::ConfigOptions;
use super::host::Host;
use crate::config::Source;
use crate::telemetry::{log, otlp};

const LAST_SPANS: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    #[command(flatten)]
    addresses: Addresses,
    /// The format of the log
    #[arg(long, value_enum, default_value_t, env = "MODALGATE_LOG_FORMAT")]
    log_format: log::Format,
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
    log::start_queued("info", options.log_format)?;
    let spans = spawn_blocking(otlp::start).await??;
    let Addresses { listen, admin_listen } = options.addresses;
    let host = Host::start(Source { listen, admin_listen, ..options.config.source()? }).await?;
    host.until_signalled().await;
    if let Some(spans) = spans
        && let Err(error) = spawn_blocking(move || spans.shutdown_with_timeout(LAST_SPANS)).await?
    {
        tracing::warn!(%error, "the last spans were not exported");
    }
    Ok(())
}
