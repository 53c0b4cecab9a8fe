//! Finds out whether an agent is there, and keeps one marked as down until it answers again.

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
    /// Whether the place where its calls go takes a connection. The error is its cause.
    pub async fn check_connection(&self) -> Result<(), String> {
        let card = self.card_state();
        let url = card.endpoints.first().map_or(&*self.config.url, |endpoint| &endpoint.url);
        let address = Address::new(url).map_err(|error| error.to_string())?;
        self.transport.client.check_connection(&address).await
    }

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
                    timeout(TIMEOUT, transport.send(Method::GET, &address, HeaderMap::new, &[]))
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
