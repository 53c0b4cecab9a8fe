//! What a guest prints and logs during one call, under one budget.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::bindings::modalgate::policy::host::Level;

const BUDGET: usize = 64 * 1024;

/// What a log line costs beyond its text, so that empty ones cannot flood.
const LINE_COST: usize = 256;

#[derive(Debug, thiserror::Error)]
#[error("it flooded the log: a decision may write 64 KiB")]
pub struct Flooded;

#[derive(Debug, Default)]
pub struct Written {
    /// Standard output and standard error, interleaved.
    pub printed: Vec<u8>,
    pub logged: Vec<(Level, String)>,
    spent: usize,
}

/// Shared with the guest's store, so that it outlives a guest that has to be abandoned.
#[derive(Clone, Default)]
pub struct Output(Arc<Mutex<Written>>);

impl Output {
    pub fn log(&self, level: Level, message: String) -> Result<(), Flooded> {
        self.spend(message.len() + LINE_COST)?.logged.push((level, message));
        Ok(())
    }

    pub fn take(&self) -> Written {
        std::mem::take(&mut self.lock())
    }

    fn spend(&self, cost: usize) -> Result<MutexGuard<'_, Written>, Flooded> {
        let mut written = self.lock();
        written.spent += cost;
        if written.spent > BUDGET { Err(Flooded) } else { Ok(written) }
    }

    fn lock(&self) -> MutexGuard<'_, Written> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut written =
            self.spend(bytes.len()).map_err(|flood| StreamError::Trap(flood.into()))?;
        written.printed.extend_from_slice(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(BUDGET)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}
