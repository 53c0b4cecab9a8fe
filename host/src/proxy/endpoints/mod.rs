//! What the proxy answers by itself.

pub mod card;
pub mod feedback;
pub mod list_tasks;
