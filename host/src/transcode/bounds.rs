//! The limits on what a file may decode to, and the memory that all decoded media share.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Limits;

/// The keys of `[limits]` that decoders heed. Sizes are in bytes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Bounds {
    pub body: u64,
    pub audio: Duration,
    pub image_pixels: u64,
    pub decoded: u64,
    pub pages: usize,
    pub unpacked: u64,
}

impl From<&Limits> for Bounds {
    fn from(limits: &Limits) -> Self {
        Self {
            body: limits.body.0,
            audio: limits.audio,
            image_pixels: limits.image_pixels,
            decoded: limits.decoded().0,
            pages: limits.pages,
            unpacked: limits.unpacked.0,
        }
    }
}

#[cfg(feature = "media")]
pub use memory::Reservation;

#[cfg(feature = "media")]
mod memory {
    use std::sync::LazyLock;

    use bytesize::ByteSize;
    use tokio::sync::{Mutex, watch};

    use crate::transcode::error::Error;
    use crate::transcode::work::Wanted;

    static RESERVED: LazyLock<watch::Sender<u64>> = LazyLock::new(|| watch::Sender::new(0));

    /// Bytes that count against `limits.decoded` until this is dropped.
    pub struct Reservation(u64);

    impl super::Bounds {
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

        /// For a file that is made from the caller's.
        pub fn check_size(&self, what: &str, bytes: usize) -> Result<(), Error> {
            if bytes as u64 <= self.body {
                return Ok(());
            }
            let limit = ByteSize(self.body);
            Err(Error::OverLimit(format!("{what} passes the limit of {limit} (limits.body)")))
        }
    }

    impl Drop for Reservation {
        fn drop(&mut self) {
            RESERVED.send_modify(|held| *held -= self.0);
        }
    }
}
