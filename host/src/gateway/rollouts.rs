//! Takes the steps that experiments' results call for. Every replica looks, and the store takes each step once.

use tracing::{error, info};

use super::state::Gateway;
use crate::experiment::{Event, History, What, rollout};
use crate::store::{self, with_timeout};

impl Gateway {
    pub(super) async fn look_at_experiments(&self) -> Result<(), store::Error> {
        let (reading, snapshot) = (self.read_experiments().await?, self.snapshot());
        for (name, configured) in &snapshot.designs {
            let running = reading.running(configured);
            if (configured.guardrail || configured.rollout.is_some()) && !running.is_settled() {
                let totals = with_timeout(self.store.totals(&running.design)).await?;
                let events = rollout::look(&running, &totals, store::now() / 1000);
                if !events.is_empty() {
                    self.take_steps(name, reading.history(name), &events).await?;
                }
            }
        }
        Ok(())
    }

    /// It changes nothing, and says so, if something else has happened since `history`.
    pub async fn take_steps(
        &self,
        experiment: &str,
        history: &History,
        events: &[Event],
    ) -> Result<bool, store::Error> {
        let has_webhook = self
            .snapshot()
            .config
            .experiments
            .get(experiment)
            .is_some_and(|it| it.webhook.is_some());
        let is_taken = self.store.database.append(experiment, history, events, has_webhook).await?;
        // The step is taken, whether or not this replica can read it back at once.
        let _ = self.read_experiments().await;
        for Event { what, why: reason, arm, percent, .. } in events.iter().filter(|_| is_taken) {
            match (what, arm) {
                (What::Stopped, Some(arm)) => {
                    error!(experiment, arm, reason, "arm stopped; its traffic goes to the control")
                }
                (What::Stopped | What::Resumed, _) => {
                    info!(
                        experiment,
                        stopped = *what == What::Stopped,
                        "experiment switched by an operator"
                    );
                }
                (What::RolledBack, _) => error!(experiment, reason, "rollout rolled back"),
                (What::Promoted, _) => info!(experiment, arm, reason, "arm promoted"),
                (What::Started | What::Ramped, _) => {
                    info!(experiment, percent, reason, "rollout step begun")
                }
            }
        }
        Ok(is_taken)
    }
}
