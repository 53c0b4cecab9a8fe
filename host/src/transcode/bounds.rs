//! The limits on what a file may decode to.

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
impl Bounds {
    /// For a file that is made from the caller's.
    pub fn check_size(&self, what: &str, bytes: usize) -> Result<(), super::error::Error> {
        let limit = bytesize::ByteSize(self.body);
        (bytes as u64 <= self.body).then_some(()).ok_or_else(|| {
            super::error::Error::OverLimit(format!(
                "{what} passes the limit of {limit} (limits.body)"
            ))
        })
    }
}
