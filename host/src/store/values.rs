//! Times and ids as the store keeps them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use uuid::Uuid;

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
    into_key(id.into()).into_owned()
}

/// The same, with no copy of an id that is fit as it is.
pub fn into_key(id: Cow<'_, str>) -> Cow<'_, str> {
    match id.len() > 200 || id.contains('\0') || id.starts_with("sha256:") {
        true => format!("sha256:{}", hex::encode(Sha256::digest(&*id))).into(),
        false => id,
    }
}

/// A request's id: a UUID of version 7, which sorts by time. It is text in JSON, and bytes in the store.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestUuid(pub Uuid);

impl RequestUuid {
    /// In milliseconds since 1970.
    pub fn at_ms(self) -> i64 {
        (self.0.as_u128() >> 80) as i64
    }

    pub fn text(self) -> [u8; 36] {
        let mut text = [0; 36];
        self.0.hyphenated().encode_lower(&mut text);
        text
    }
}

impl fmt::Display for RequestUuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for RequestUuid {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, uuid::Error> {
        text.parse().map(Self)
    }
}

impl Serialize for RequestUuid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => serializer.serialize_bytes(self.0.as_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for RequestUuid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let uuid = match deserializer.is_human_readable() {
            true => String::deserialize(deserializer)?.parse(),
            false => Uuid::from_slice(<&[u8]>::deserialize(deserializer)?),
        };
        uuid.map(Self).map_err(serde::de::Error::custom)
    }
}
