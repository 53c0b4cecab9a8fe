//! The memory that holds bodies, counted across the process.

use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

/// A body up to this size is not counted, so that a caller can still get or cancel a task while
/// large ones fill the limit. The limit on connections bounds these.
pub const SMALL: u64 = 64 * 1024;

static HELD: AtomicU64 = AtomicU64::new(0);

pub fn held() -> u64 {
    HELD.load(Ordering::Relaxed)
}

/// Some of the bytes that are held.
#[derive(Default)]
pub struct Share(u64);

impl Share {
    pub fn resize(&mut self, bytes: usize) {
        let bytes = if bytes as u64 > SMALL { bytes as u64 } else { 0 };
        if bytes != self.0 {
            HELD.fetch_add(bytes.wrapping_sub(self.0), Ordering::Relaxed);
            self.0 = bytes;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// A body that is being gathered. It counts by what has arrived, so a length that is only declared
/// takes no room from others, and until the last slice of it is gone.
pub struct Buffer {
    bytes: Vec<u8>,
    declared: usize,
    share: Share,
}

impl Buffer {
    pub fn expecting(declared: usize) -> Self {
        Self { bytes: Vec::new(), declared, share: Share::default() }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let length = self.bytes.len() + chunk.len();
        if length > self.bytes.capacity() && length <= self.declared {
            // Seldom, since growing copies; but not on the sender's word alone.
            self.bytes.reserve_exact(self.declared.min(length * 128) - self.bytes.len());
        }
        self.bytes.extend_from_slice(chunk);
        self.share.resize(length);
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
