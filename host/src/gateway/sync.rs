//! Keeps policies' state in step with the store, and so with other replicas.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::state::State;
use crate::store::{self, Cursor, Status, Store, with_timeout};

pub struct SharedState {
    pub local: State,
    store: Arc<Store>,
    /// Held for a whole exchange.
    cursor: Mutex<Cursor>,
}

impl SharedState {
    pub(super) fn new(local: State, store: Arc<Store>) -> Self {
        Self { local, store, cursor: Mutex::default() }
    }

    /// Reads what others have changed, and makes durable all that has changed here so far.
    pub async fn sync(&self) -> Result<(), store::Error> {
        let (database, local) = (&self.store.database, &self.local);
        let synced = with_timeout(async {
            let mut cursor = self.cursor.lock().await;
            // A first reading is long, so it is not made under the lock that writers take.
            if cursor.is_none() || !self.has_changes() {
                database.read_state(local, &mut cursor).await?;
            }
            if self.has_changes() {
                database.write_state(local, &mut cursor).await?;
            }
            Ok(())
        });
        database.health.observe(synced.await, Status::ReadOnly)
    }

    /// Forgets one key, or else the whole scope, on every replica.
    pub async fn clear(&self, scope: &str, key: Option<&str>) -> Result<(), store::Error> {
        self.sync().await?;
        with_timeout(self.store.database.clear_state(scope, key)).await?;
        self.sync().await
    }

    pub fn has_changes(&self) -> bool {
        self.local.scopes().iter().any(|scope| scope.has_changes())
    }
}
