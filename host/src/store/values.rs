//! Times and ids as the store keeps them.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

/// Microseconds since 1970.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

pub(super) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// A request's id starts with its time in milliseconds, so every id from then on sorts after this.
pub(super) fn first_request_at(milliseconds: i64) -> String {
    let milliseconds = milliseconds.clamp(0, (1 << 48) - 1);
    format!("{:08x}-{:04x}", milliseconds >> 16, milliseconds & 0xffff)
}

/// Rows hold it, so it never changes.
pub(super) fn hash(text: &str) -> i64 {
    i64::from_be_bytes(Sha256::digest(text).as_chunks().0[0])
}

/// An id of someone else's choosing, made fit for an index. PostgreSQL refuses a NUL or a long
/// key, and that would fail every record in the same transaction.
pub fn key(id: &str) -> String {
    match id.len() > 200 || id.contains('\0') || id.starts_with("sha256:") {
        true => format!("sha256:{}", hex::encode(Sha256::digest(id))),
        false => id.to_owned(),
    }
}
