//! The memory that all decoded media share.

use std::sync::LazyLock;

use bytesize::ByteSize;
use tokio::sync::{Mutex, watch};

use super::bounds::Bounds;
use super::error::Error;
use super::work::Wanted;

static RESERVED: LazyLock<watch::Sender<u64>> = LazyLock::new(|| watch::Sender::new(0));

/// Bytes that count against `limits.decoded` until this is dropped.
pub struct Reservation(u64);

impl Bounds {
    /// Waits for room. Whoever holds a reservation must not ask for another, or two could wait
    /// for each other.
    pub fn reserve(&self, bytes: u64, wanted: &Wanted) -> Result<Reservation, Error> {
        // In order, so that small files cannot keep a large one waiting for ever.
        static QUEUE: Mutex<()> = Mutex::const_new(());
        if bytes > self.decoded {
            let (needed, limit) = (ByteSize(bytes), ByteSize(self.decoded));
            return Err(Error::OverLimit(format!(
                "decoding it takes {needed}, which passes the limit of {limit} (limits.decoded)"
            )));
        }
        Ok(wanted.wait(async {
            let _first = QUEUE.lock().await;
            drop(RESERVED.subscribe().wait_for(|held| held + bytes <= self.decoded).await);
            RESERVED.send_modify(|held| *held += bytes);
            Reservation(bytes)
        })?)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.send_modify(|held| *held -= self.0);
    }
}
