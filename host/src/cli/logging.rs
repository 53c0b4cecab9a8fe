//! The log, on standard error.

use std::io::IsTerminal;

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Logs modalgate's own events from `level` up, and trouble with exporting spans, unless
/// `MODALGATE_LOG` holds another filter.
pub fn start(level: &str, format: Format) {
    let filter = EnvFilter::try_from_env("MODALGATE_LOG");
    let filter = filter
        .unwrap_or_else(|_| EnvFilter::new(format!("modalgate={level},opentelemetry_sdk=warn")));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        // Otherwise a log on a full disk would be reported to that same log, and panic.
        .log_internal_errors(false)
        .with_target(false);
    match format {
        Format::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        Format::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
