//! Keeps what was used last, within a number of bytes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use lru::LruCache;

/// About what an entry takes beside its value.
const ENTRY_BYTES: usize = 128;

pub struct Cache<T> {
    most_bytes: usize,
    entries: Mutex<Entries<T>>,
}

struct Entries<T> {
    /// By a digest, each with its size.
    values: LruCache<[u8; 32], (T, usize)>,
    bytes: usize,
}

impl<T: Clone> Cache<T> {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, entries: Entries { values: LruCache::unbounded(), bytes: 0 }.into() }
    }

    pub fn get(&self, key: &[u8; 32]) -> Option<T> {
        self.entries().values.get(key).map(|(value, _)| value.clone())
    }

    /// Gives the values that were dropped to make room.
    pub fn put(&self, key: [u8; 32], value: T, bytes: usize) -> Vec<T> {
        let (mut entries, bytes) = (self.entries(), bytes + ENTRY_BYTES);
        let replaced = entries.values.put(key, (value, bytes)).map_or(0, |(_, bytes)| bytes);
        entries.bytes = entries.bytes + bytes - replaced;
        let mut dropped = Vec::new();
        while entries.bytes > self.most_bytes
            && let Some((_, (value, bytes))) = entries.values.pop_lru()
        {
            entries.bytes -= bytes;
            dropped.push(value);
        }
        dropped
    }

    fn entries(&self) -> MutexGuard<'_, Entries<T>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
