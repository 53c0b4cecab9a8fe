//! The id by which a call is known in replies, logs and the store.

use std::time::SystemTime;

use bytes::Bytes;
use http::HeaderValue;

use crate::store::RequestUuid;

/// A UUID of version 7. The store relies on ids sorting by time.
#[derive(Clone)]
pub struct RequestId {
    uuid: RequestUuid,
    header: HeaderValue,
    /// When its call began, in microseconds since 1970.
    at: i64,
}

impl RequestId {
    pub fn new(now: SystemTime) -> Self {
        let time = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        // An id is all that feedback needs, so the rest comes from a cryptographic generator.
        let mut rest: [u8; 10] = rand::random();
        // Twelve bits for the fraction of a millisecond, so that calls within one stay in order.
        let fraction = (time.subsec_nanos() % 1_000_000 / 245) as u16;
        rest[..2].copy_from_slice(&fraction.to_be_bytes());
        let id = uuid::Builder::from_unix_timestamp_millis(time.as_millis() as u64, &rest);
        let uuid = RequestUuid(id.into_uuid());
        let header = HeaderValue::from_maybe_shared(Bytes::from_owner(uuid.text()));
        Self { uuid, header: header.expect("it is plain text"), at: time.as_micros() as i64 }
    }

    pub fn uuid(&self) -> RequestUuid {
        self.uuid
    }

    pub fn at(&self) -> i64 {
        self.at
    }

    pub fn as_str(&self) -> &str {
        self.header.to_str().expect("it is plain text")
    }

    pub fn header(&self) -> &HeaderValue {
        &self.header
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn ids_of_calls_a_microsecond_apart_sort_by_time() {
        let at = |micros| RequestId::new(SystemTime::UNIX_EPOCH + Duration::from_micros(micros));
        let ids = Vec::from_iter((0..3000).map(|micros| at(micros).as_str().to_owned()));
        assert!(ids.is_sorted());
        assert_eq!(ids[0].parse::<uuid::Uuid>().unwrap().get_version_num(), 7);
    }
}
