//! Keeps an agent marked as down until it answers again.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};
use tokio::time::{sleep, timeout};

use super::agent::Agent;
use crate::a2a::card::PATHS;
use crate::net::client::Address;

/// Between two tries, and for each.
const PAUSE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);

impl Agent {
    /// Groups with failover leave it out until it gives any answer to a request for its card.
    pub fn mark_down(&self) {
        let Ok(address) = Address::new(&self.config.url.under(PATHS[0])) else { return };
        if self.stats.set_down(true) {
            return;
        }
        let (agent, stats, transport) =
            (self.name.clone(), self.stats.clone(), Arc::downgrade(&self.transport));
        tracing::warn!(agent, "the agent is down, and is left out until it answers again");
        tokio::spawn(async move {
            // A reload that replaces the agent gives it a fresh start.
            while let Some(transport) = transport.upgrade() {
                sleep(PAUSE).await;
                if let Ok(Ok(_)) =
                    timeout(TIMEOUT, transport.send(Method::GET, &address, &HeaderMap::new(), &[]))
                        .await
                {
                    tracing::info!(agent, "the agent answers again");
                    break;
                }
            }
            stats.set_down(false);
        });
    }
}
