//! Recent transcripts, so that a repeated part is transcoded once, even when its copies overlap.

use std::sync::{Arc, Mutex, PoisonError};

use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::error::Error;
use crate::net::cache;

const BYTES: usize = 16 << 20;

/// A longer text is not kept.
const MAX_TEXT_BYTES: usize = 32 << 10;

/// About what an entry takes beside its text.
const CELL_BYTES: usize = 128;

pub struct Cache {
    texts: cache::Cache<Arc<OnceCell<Arc<str>>>>,
    /// Held between looking for an entry and adding it.
    adding: Mutex<()>,
}

impl Default for Cache {
    fn default() -> Self {
        Self { texts: cache::Cache::new(BYTES), adding: Mutex::default() }
    }
}

impl Cache {
    /// With whether this call has made it. If the request that is making a text fails or leaves, the next
    /// one waiting takes over.
    pub async fn get_or_make(
        &self,
        key: [&[u8]; 4],
        make: impl Future<Output = Result<String, Error>>,
    ) -> Result<(Arc<str>, bool), Error> {
        let fields = key.iter().map(Sha256::digest);
        let key: [u8; 32] = fields.fold(Sha256::new(), Sha256::chain_update).finalize().into();
        let (entry, mut is_new) = (self.entry(key), false);
        let text = entry.get_or_try_init(|| async {
            is_new = true;
            make.await.map(Arc::from)
        });
        let text = text.await?.clone();
        if is_new {
            let kept = (text.len() <= MAX_TEXT_BYTES).then_some((entry, text.len()));
            let (entry, bytes) = kept.unwrap_or_default();
            self.texts.put(key, entry, CELL_BYTES + bytes);
        }
        Ok((text, is_new))
    }

    fn entry(&self, key: [u8; 32]) -> Arc<OnceCell<Arc<str>>> {
        let _adding = self.adding.lock().unwrap_or_else(PoisonError::into_inner);
        self.texts.get(&key).unwrap_or_else(|| {
            let entry = Arc::<OnceCell<_>>::default();
            self.texts.put(key, entry.clone(), CELL_BYTES);
            entry
        })
    }
}
