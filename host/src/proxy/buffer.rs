//! The memory that holds large bodies: counted across the process, and used again.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

/// A body up to this size is not counted, so that a caller can still get or cancel a task while
/// large ones fill the limit. The limit on connections bounds these.
pub const SMALL: u64 = 64 * 1024;

/// Fresh pages cost more than copying a body into them, so this much is kept for later bodies.
const SPARE_BYTES: usize = 64 << 20;

static HELD: AtomicU64 = AtomicU64::new(0);
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub fn held() -> u64 {
    HELD.load(Ordering::Relaxed)
}

/// Gives the system back what is not in use.
pub fn release() {
    drop(std::mem::take(&mut *spare()));
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "glibc keeps freed pages until it is asked")]
    // SAFETY: it touches only memory that is free.
    let _ = unsafe { libc::malloc_trim(0) };
}

fn take_spare(bytes: usize) -> Option<Vec<u8>> {
    let mut spare = (bytes as u64 > SMALL).then(spare)?;
    let fitting = spare.iter().rposition(|it| (bytes..bytes * 2).contains(&it.capacity()))?;
    Some(spare.remove(fitting))
}

fn spare() -> MutexGuard<'static, Vec<Vec<u8>>> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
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

/// A body. It counts by what has arrived, so a length that is only declared takes no room from
/// others, and until the last slice of it is gone.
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
            let wanted = self.declared.min(length * 128);
            match take_spare(wanted) {
                Some(spare) => {
                    let earlier = std::mem::replace(&mut self.bytes, spare);
                    self.bytes.extend_from_slice(&earlier);
                }
                None => self.bytes.reserve_exact(wanted - self.bytes.len()),
            }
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

impl Drop for Buffer {
    /// The newest are kept, since later bodies are likeliest to be of their size.
    fn drop(&mut self) {
        if self.bytes.capacity() as u64 <= SMALL {
            return;
        }
        self.bytes.clear();
        let mut spare = spare();
        spare.push(std::mem::take(&mut self.bytes));
        let mut bytes: usize = spare.iter().map(Vec::capacity).sum();
        while bytes > SPARE_BYTES {
            bytes -= spare.remove(0).capacity();
        }
    }
}
