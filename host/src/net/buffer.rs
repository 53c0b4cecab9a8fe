//! The memory that holds large bodies: counted across the process, and used again.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};

/// A body up to this size is not counted, so that a caller can still get or cancel a task while
/// large ones fill the limit. The limit on connections bounds these.
pub const SMALL: u64 = 64 * 1024;

/// Fresh pages cost more than copying a body into them, so this much is kept for later bodies.
const SPARE_BYTES: usize = 64 << 20;

/// How often a body that waits for room looks again.
const ROOM_POLL: Duration = Duration::from_millis(10);

/// One body may go on past the limit, or bodies that are all half read would wait for each other.
static OVERDRAFT: Semaphore = Semaphore::const_new(1);
static WAITS: AtomicU64 = AtomicU64::new(0);
static HELD: AtomicU64 = AtomicU64::new(0);
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub fn held() -> u64 {
    HELD.load(Ordering::Relaxed)
}

/// How often a body has had to wait for room.
pub fn waits() -> u64 {
    WAITS.load(Ordering::Relaxed)
}

pub fn fits(more: u64, room: u64) -> bool {
    held().saturating_add(more) <= room
}

/// Counts bytes that the proxy made out of a body, until the last slice of them is gone.
pub fn counted(bytes: Bytes) -> Bytes {
    struct Counted {
        bytes: Bytes,
        _share: Share,
    }
    impl AsRef<[u8]> for Counted {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    if bytes.len() as u64 <= SMALL {
        return bytes;
    }
    let mut share = Share::default();
    share.resize(bytes.len());
    Bytes::from_owner(Counted { bytes, _share: share })
}

/// Gives the system back what is not in use.
pub fn release() {
    drop(std::mem::take(&mut *spare()));
    mimalloc::collect(true);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "the C library keeps SQLite's freed pages until it is asked")]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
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
pub struct Share {
    bytes: usize,
    overdraft: Option<SemaphorePermit<'static>>,
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) {
        let counted = |bytes: usize| if bytes as u64 > SMALL { bytes as u64 } else { 0 };
        let growth = counted(bytes).wrapping_sub(counted(self.bytes));
        if growth != 0 {
            HELD.fetch_add(growth, Ordering::Relaxed);
        }
        self.bytes = bytes;
        self.overdraft.take_if(|_| counted(bytes) == 0);
    }

    /// Waits while more than `room` is held, unless this share is small.
    pub async fn wait_for_room(&mut self, room: u64) {
        if self.bytes as u64 <= SMALL || self.overdraft.is_some() || fits(0, room) {
            return;
        }
        WAITS.fetch_add(1, Ordering::Relaxed);
        let freed = async {
            while !fits(0, room) {
                tokio::time::sleep(ROOM_POLL).await;
            }
        };
        let overdraft = async {
            tokio::select! {
                overdraft = OVERDRAFT.acquire() => overdraft.ok(),
                () = freed => None,
            }
        };
        self.overdraft = Box::pin(overdraft).await;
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
    pub(super) share: Share,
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
