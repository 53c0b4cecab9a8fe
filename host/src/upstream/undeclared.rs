//! Tells the operator when an agent's card is why parts become text, since cards often list less than
//! their agents take.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

/// Callers choose the types.
const MAX_TYPES: usize = 64;

/// The media types that the log has named for one agent.
#[derive(Default)]
pub struct UndeclaredTypes(Mutex<BTreeSet<String>>);

impl UndeclaredTypes {
    pub fn log_once(&self, agent: &str, media_type: &str) {
        let mut named = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if named.len() < MAX_TYPES && !named.contains(media_type) {
            named.insert(media_type.to_owned());
            let last =
                if named.len() == MAX_TYPES { "; no further types will be named" } else { "" };
            tracing::info!(
                agent,
                media_type,
                "parts of this type are turned into text, since the agent does not declare it; \
                 if it takes them, list the type in its card or its `input_modes`{last}"
            );
        }
    }
}
