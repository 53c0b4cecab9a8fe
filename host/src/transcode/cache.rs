//! Recent transcripts, so that a repeated part is transcoded once, even when its copies overlap.

use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::error::Error;

const ENTRIES: NonZero<usize> = NonZero::new(1024).expect("not zero");

/// Longer texts are not kept, which bounds the cache at 32 MiB.
const MAX_TEXT_BYTES: usize = 32 * 1024;

type Entries = LruCache<[u8; 32], Arc<OnceCell<Arc<str>>>>;

pub struct Cache(Mutex<Entries>);

impl Default for Cache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(ENTRIES)))
    }
}

impl Cache {
    /// If the request that is making a text fails or leaves, the next one waiting takes over.
    pub async fn get_or_make(
        &self,
        key: [&[u8]; 4],
        make: impl Future<Output = Result<String, Error>>,
    ) -> Result<Arc<str>, Error> {
        let fields = key.iter().map(Sha256::digest);
        let key: [u8; 32] = fields.fold(Sha256::new(), Sha256::chain_update).finalize().into();
        let entry = self.entries().get_or_insert(key, Arc::default).clone();
        let text = entry.get_or_try_init(|| async { make.await.map(Arc::from) }).await?;
        if text.len() > MAX_TEXT_BYTES {
            self.entries().pop(&key);
        }
        Ok(text.clone())
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
