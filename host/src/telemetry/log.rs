//! The log, on standard error.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::MakeWriter;

/// Lines that find this much waiting for the log's reader are dropped.
const QUEUE_BYTES: usize = 4 << 20;

/// How long the process waits for the reader before it exits.
const FLUSH: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: Vec::new(), is_writing: false, dropped: 0 });
static CHANGED: Condvar = Condvar::new();

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// For a command, whose log is written as it goes.
pub fn start(level: &str) {
    subscribe(level, Format::Text, io::stderr);
}

/// For a proxy. A thread of its own writes the log, so that a pipe that nobody reads stops nothing.
pub fn start_queued(level: &str, format: Format) -> io::Result<()> {
    // Not through `Stderr`, whose lock a stuck write would hold.
    let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    std::thread::Builder::new().name("log".into()).spawn(move || write_queue(stderr))?;
    subscribe(level, format, || Enqueue);
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = std::backtrace::Backtrace::capture().to_string();
        tracing::error!(cause = panic.to_string(), backtrace, "a thread panicked");
    }));
    Ok(())
}

/// Lines that were dropped, or could not be written, since the process started.
pub fn dropped_lines() -> u64 {
    queue().dropped
}

/// Waits a little for the queued lines to be written.
pub fn flush() {
    drop(CHANGED.wait_timeout_while(queue(), FLUSH, |it| it.is_writing || !it.lines.is_empty()));
}

/// Logs modalgate's own events from `level` up, and trouble with exporting spans, unless
/// `MODALGATE_LOG` holds another filter.
fn subscribe(
    level: &str,
    format: Format,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) {
    let filter = EnvFilter::try_from_env("MODALGATE_LOG");
    let filter = filter
        .unwrap_or_else(|_| EnvFilter::new(format!("modalgate={level},opentelemetry_sdk=warn")));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(writer)
        // Otherwise a log on a full disk would be reported to that same log, and panic.
        .log_internal_errors(false)
        .with_target(false);
    match format {
        Format::Text => log.with_ansi(io::stderr().is_terminal()).init(),
        Format::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

struct Queue {
    lines: Vec<u8>,
    is_writing: bool,
    dropped: u64,
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The subscriber hands it one whole line at a time.
struct Enqueue;

impl Write for Enqueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = queue();
        if queue.lines.len() + line.len() > QUEUE_BYTES {
            queue.dropped += 1;
        } else {
            queue.lines.extend_from_slice(line);
            CHANGED.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_queue(mut stderr: File) {
    let mut reported = 0;
    loop {
        let waited = CHANGED.wait_while(queue(), |it| it.lines.is_empty());
        let mut waiting = waited.unwrap_or_else(PoisonError::into_inner);
        waiting.is_writing = true;
        let lines = std::mem::take(&mut waiting.lines);
        drop(waiting);

        let written = stderr.write_all(&lines);
        let mut queue = queue();
        if written.is_err() {
            queue.dropped += memchr::memchr_iter(b'\n', &lines).count() as u64;
        }
        queue.is_writing = false;
        CHANGED.notify_all();
        // Once the reader has caught up, so that this line is not dropped too.
        if written.is_ok() && queue.lines.len() < QUEUE_BYTES / 2 && queue.dropped > reported {
            let lines = queue.dropped - std::mem::replace(&mut reported, queue.dropped);
            drop(queue);
            tracing::warn!(lines, "lines were dropped, since the log could not take them");
        }
    }
}
