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

/// An id of someone else's choosing, made fit for an index. PostgreSQL refuses a NUL or a long
/// key, and that would fail every record in the same transaction.
pub fn key(id: &str) -> String {
    match id.len() > 200 || id.contains('\0') || id.starts_with("sha256:") {
        true => format!("sha256:{}", hex::encode(Sha256::digest(id))),
        false => id.to_owned(),
    }
}
