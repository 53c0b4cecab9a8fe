//! The cards that an agent has given to single callers, each kept under a digest of their credentials.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::HeaderMap;
use lru::LruCache;
use sha2::{Digest, Sha256};

use super::card::CardState;

/// For one agent. A card that is dropped is fetched again when its caller is back.
const MAX_BYTES: usize = 16 << 20;

/// A parsed card takes several times its text, and any entry some room.
const BYTES_PER_CHARACTER: usize = 8;
const ENTRY_BYTES: usize = 1024;

pub struct PrivateCards(Mutex<Kept>);

struct Kept {
    entries: LruCache<[u8; 32], Entry>,
    bytes: usize,
    has_overflowed: bool,
}

struct Entry {
    state: Arc<CardState>,
    expires: Instant,
    bytes: usize,
}

impl Default for PrivateCards {
    fn default() -> Self {
        Self(Mutex::new(Kept { entries: LruCache::unbounded(), bytes: 0, has_overflowed: false }))
    }
}

impl PrivateCards {
    /// With whether it is still fresh.
    pub fn get(&self, credentials: &HeaderMap) -> Option<(Arc<CardState>, bool)> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = kept.entries.get(&digest(credentials))?;
        Some((entry.state.clone(), entry.expires > Instant::now()))
    }

    pub fn put(&self, agent: &str, credentials: &HeaderMap, state: Arc<CardState>, ttl: Duration) {
        let length = state.original().map_or(0, |card| card.to_string().len());
        let (now, bytes) = (Instant::now(), ENTRY_BYTES + length * BYTES_PER_CHARACTER);
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let replaced =
            kept.entries.put(digest(credentials), Entry { state, expires: now + ttl, bytes });
        kept.bytes = kept.bytes + bytes - replaced.map_or(0, |it| it.bytes);
        while kept.bytes > MAX_BYTES
            && let Some((_, dropped)) = kept.entries.pop_lru()
        {
            kept.bytes -= dropped.bytes;
            if dropped.expires > now && !std::mem::replace(&mut kept.has_overflowed, true) {
                tracing::warn!(
                    agent,
                    "callers' private cards pass the limit of 16 MiB, so some are fetched more often"
                );
            }
        }
    }
}

fn digest(credentials: &HeaderMap) -> [u8; 32] {
    let lines = credentials
        .iter()
        .flat_map(|(name, value)| [name.as_ref(), &b":"[..], value.as_bytes(), b"\n"]);
    lines.fold(Sha256::new(), Sha256::chain_update).finalize().into()
}
