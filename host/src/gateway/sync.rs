//! Keeps policies' state in step with the store, and so with other replicas.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::state::State;
use crate::store::{self, Cursor, Status, Store, with_timeout};

pub struct SharedState {
    pub local: State,
    store: Arc<Store>,
    /// Held for a whole exchange.
    cursor: Mutex<Cursor>,
    /// By conversation.
    turns: std::sync::Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

impl SharedState {
    pub(super) fn new(local: State, store: Arc<Store>) -> Self {
        Self { local, store, cursor: Mutex::default(), turns: Default::default() }
    }

    /// Waits until no other decision on this replica has this conversation's turn.
    pub async fn turn(&self, conversation: String) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            if turns.len() == turns.capacity() {
                turns.retain(|_, turn| turn.strong_count() > 0);
            }
            let place = turns.entry(conversation).or_default();
            let turn = place.upgrade().unwrap_or_default();
            *place = Arc::downgrade(&turn);
            turn
        };
        turn.lock_owned().await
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
