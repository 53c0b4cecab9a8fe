//! What a call into a policy came to, and what the guest said on the way.

use std::collections::BTreeMap;
use std::time::Duration;

use http::HeaderMap;
use tracing::{debug, error, info, warn};
use wasmtime::{PoolConcurrencyLimitError, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::bindings::modalgate::policy::host::Level;
use super::crash::Crash;
use super::output::Written;
use super::query::HostQuery;
use crate::a2a::error::excerpt;

/// Each one runs the policy again, so the work grows with the square of this.
pub(super) const MAX_WAITS: usize = 64;

/// Why a policy gave no usable answer. Callers may see this; the guest's output goes to the log.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it ran past its deadline of {}", humantime::format_duration(*.0))]
    Deadline(Duration),
    #[error("{0}; try again later")]
    Busy(String),
    #[error("it ran out of stack")]
    Stack,
    #[error("it trapped: {0}")]
    Trap(Trap),
    #[error("it trapped on an exception, a panic or an abort")]
    Abort,
    #[error("{0}")]
    Exited(I32Exit),
    #[error("{0}")]
    Stopped(String),
    #[error("its plan is invalid: {0}")]
    InvalidPlan(String),
    #[error("it asked for more than {MAX_WAITS} transcripts and other answers that take time")]
    Waits,
    /// For a live policy, only if it acts on unfinished text without having called `is-unfinished`.
    #[error("it asked for {0}, which is not known here")]
    Unanswered(HostQuery),
}

impl Failure {
    /// Whether it is the policy's doing, and not the host's.
    pub fn is_own(&self) -> bool {
        !matches!(self, Self::Unanswered(_) | Self::Busy(_))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Waited {
    pub in_all: Duration,
    pub for_transcripts: Duration,
}

pub struct Run<T> {
    pub result: Result<T, Failure>,
    pub backtrace: Option<String>,
    /// The instance's memory in bytes when it returned.
    pub memory: u64,
    pub waited: Waited,
    /// Those that it set for the caller.
    pub reply_headers: Option<Box<HeaderMap>>,
    /// Those that it recorded.
    pub metrics: BTreeMap<String, f64>,
    /// Whether it read anything that the sender wrote, which its plan may then quote.
    pub has_read_content: bool,
    pub has_set_secret: bool,
    written: Written,
}

impl<T> Run<T> {
    pub(super) fn new(
        called: wasmtime::Result<(T, u64)>,
        written: Written,
        timeout: Duration,
    ) -> Self {
        let backtrace =
            called.as_ref().err().and_then(|error| error.downcast_ref::<WasmBacktrace>());
        let backtrace = backtrace.map(|frames| excerpt(&frames.to_string(), 4096));
        let memory = called.as_ref().map_or(0, |(_, memory)| *memory);
        let result = called.map(|(answer, _)| answer).map_err(|error| failure(&error, timeout));
        Self { backtrace, memory, written, ..Self::of(result) }
    }

    pub(super) fn unstarted(failure: Failure) -> Self {
        Self::of(Err(failure))
    }

    fn of(result: Result<T, Failure>) -> Self {
        Self {
            result,
            backtrace: None,
            memory: 0,
            waited: Waited::default(),
            reply_headers: None,
            metrics: BTreeMap::new(),
            has_read_content: false,
            has_set_secret: false,
            written: Written::default(),
        }
    }

    /// For a run that has just returned, and so has nothing from its journal yet.
    pub(super) fn and_then<U>(self, check: impl FnOnce(T) -> Result<U, Failure>) -> Run<U> {
        let Self { result, backtrace, memory, written, .. } = self;
        Run { backtrace, memory, written, ..Run::of(result.and_then(check)) }
    }

    pub fn own_failure(&self) -> Option<&Failure> {
        self.result.as_ref().err().filter(|it| it.is_own())
    }

    pub(super) fn crash(&self) -> Option<Crash> {
        // Go exits. The host's own reasons, such as a limit, stand whatever was printed.
        matches!(self.result, Err(Failure::Abort | Failure::Exited(_))).then_some(())?;
        Crash::in_output(&String::from_utf8_lossy(&self.written.printed)).or_else(|| {
            let (_, last) =
                self.written.logged.last().filter(|it| it.1.starts_with("panicked at "))?;
            Crash::in_output(last)
        })
    }

    /// Makes the guest's own words its failure. They may quote the message, so this is not for callers or records.
    pub fn with_crash_told(mut self) -> Self {
        if let Some(crash) = self.crash() {
            self.written.printed.truncate(crash.runtime_from.unwrap_or(usize::MAX));
            (self.result, self.backtrace) = (Err(Failure::Stopped(crash.to_string())), None);
        }
        self
    }

    pub fn is_quiet(&self) -> bool {
        self.result.is_ok() && self.written.printed.is_empty() && self.written.logged.is_empty()
    }

    /// What the guest printed, then what it logged.
    pub fn output(&self) -> String {
        let printed = String::from_utf8_lossy(&self.written.printed);
        let logged = self.written.logged.iter().map(|(level, text)| match level {
            Level::Debug => format!("debug: {text}"),
            Level::Info => format!("info: {text}"),
            Level::Warn => format!("warn: {text}"),
            Level::Error => format!("error: {text}"),
        });
        printed.lines().map(String::from).chain(logged).collect::<Vec<_>>().join("\n")
    }

    /// The guest's words go in fields, which are escaped, so that they cannot forge a log line.
    pub fn logged(self, policy: &str) -> Result<T, Failure> {
        let crash = self.crash().map(|it| it.to_string());
        let failure = crash.or_else(|| self.own_failure().map(ToString::to_string));
        let Self { result, backtrace, written, .. } = self;
        // A guest that failed may have flooded, and its last lines tell the most.
        let skipped = failure.as_ref().map_or(0, |_| written.logged.len().saturating_sub(10));
        for (level, text) in &written.logged[skipped..] {
            match level {
                Level::Debug => debug!(policy, text, "policy says"),
                Level::Info => info!(policy, text, "policy says"),
                Level::Warn => warn!(policy, text, "policy says"),
                Level::Error => error!(policy, text, "policy says"),
            }
        }
        let printed = String::from_utf8_lossy(&written.printed);
        match failure {
            Some(cause) => {
                let stderr =
                    &printed[printed.ceil_char_boundary(printed.len().saturating_sub(4096))..];
                error!(policy, cause, stderr, backtrace, "policy failed");
            }
            None if printed.is_empty() => {}
            None => info!(policy, text = &*printed, "policy prints"),
        }
        result
    }
}

fn failure(error: &wasmtime::Error, timeout: Duration) -> Failure {
    match (error.downcast_ref::<HostQuery>(), error.downcast_ref::<Trap>()) {
        (Some(query), _) => Failure::Unanswered(query.clone()),
        (_, Some(Trap::Interrupt)) => Failure::Deadline(timeout),
        (_, Some(Trap::StackOverflow)) => Failure::Stack,
        (_, Some(Trap::UnreachableCodeReached)) => Failure::Abort,
        (_, Some(trap)) => Failure::Trap(*trap),
        _ if let Some(exit) = error.downcast_ref::<I32Exit>() => Failure::Exited(I32Exit(exit.0)),
        _ if error.is::<PoolConcurrencyLimitError>() => {
            Failure::Busy("all policies' instances are in use".into())
        }
        (None, None) => Failure::Stopped(excerpt(&error.root_cause().to_string(), 300)),
    }
}
