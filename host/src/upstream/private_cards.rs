//! The cards that an agent has given to single callers, each kept under a digest of their credentials.

use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use http::HeaderMap;
use sha2::{Digest, Sha256};

use super::card::CardState;
use crate::net::cache::Cache;

/// For one agent. A card that is dropped is fetched again when its caller is back.
const MAX_BYTES: usize = 16 << 20;

/// A parsed card takes several times its text, and any state some room beside the cache's own entry.
const BYTES_PER_CHARACTER: usize = 8;
const STATE_BYTES: usize = 896;

pub struct PrivateCards {
    /// Each with the time at which it expires.
    cards: Cache<(Arc<CardState>, Instant)>,
    overflow: Once,
}

impl Default for PrivateCards {
    fn default() -> Self {
        Self { cards: Cache::new(MAX_BYTES), overflow: Once::new() }
    }
}

impl PrivateCards {
    /// With whether it is still fresh.
    pub fn get(&self, credentials: &HeaderMap) -> Option<(Arc<CardState>, bool)> {
        let (state, expires) = self.cards.get(&digest(credentials))?;
        Some((state, expires > Instant::now()))
    }

    pub fn put(&self, agent: &str, credentials: &HeaderMap, state: Arc<CardState>, ttl: Duration) {
        let length = state.original().map_or(0, |card| card.to_string().len());
        let (now, bytes) = (Instant::now(), STATE_BYTES + length * BYTES_PER_CHARACTER);
        let dropped = self.cards.put(digest(credentials), (state, now + ttl), bytes);
        if dropped.iter().any(|(_, expires)| *expires > now) {
            self.overflow.call_once(|| {
                tracing::warn!(
                    agent,
                    "callers' private cards pass the limit of 16 MiB, so some are fetched more often"
                )
            });
        }
    }
}

fn digest(credentials: &HeaderMap) -> [u8; 32] {
    let lines = credentials
        .iter()
        .flat_map(|(name, value)| [name.as_ref(), &b":"[..], value.as_bytes(), b"\n"]);
    lines.fold(Sha256::new(), Sha256::chain_update).finalize().into()
}
