//! How a listener stops without losing a request that a caller has already written.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// For handshakes that have begun when the listener stops taking new ones.
pub(super) const HANDSHAKE_GRACE: Duration = Duration::from_millis(100);

/// After that, how long a connection with no call may still begin one, which is then its last.
pub(super) const IDLE_GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Read for every response, which the token would make take a lock.
    is_announced: Arc<AtomicBool>,
    pub(super) announced: CancellationToken,
    pub(super) closed: CancellationToken,
}

impl Shutdown {
    /// From now on each response says that its connection ends, so callers leave between two requests.
    pub fn announce(&self) {
        self.is_announced.store(true, Ordering::Relaxed);
        self.announced.cancel();
    }

    /// Stops the listener.
    pub fn close(&self) {
        self.announce();
        self.closed.cancel();
    }

    pub(super) fn flag(&self) -> Arc<AtomicBool> {
        self.is_announced.clone()
    }
}

/// Closing a listener resets the connections that wait in its queue, whose callers may have written a
/// request. So on Linux it first ignores new ones, and those callers are refused when they try again.
pub(super) fn ignore_new_connections(listener: &TcpListener) {
    #[cfg(target_os = "linux")]
    {
        use libc::{BPF_ABS, BPF_B, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET};
        const TCP_FLAGS_OFFSET: u32 = 13;
        const SYN: u32 = 2;
        let step = |code: u32, skip, value| socket2::SockFilter::new(code as u16, 0, skip, value);
        let drop_syn = [
            step(BPF_LD | BPF_B | BPF_ABS, 0, TCP_FLAGS_OFFSET),
            step(BPF_JMP | BPF_JSET | BPF_K, 1, SYN),
            step(BPF_RET | BPF_K, 0, 0),
            step(BPF_RET | BPF_K, 0, u32::MAX),
        ];
        if let Err(error) = socket2::SockRef::from(listener).attach_filter(&drop_syn) {
            tracing::debug!(%error, "the listener takes connections until it closes");
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = listener;
}
