//! Finds out whether the store takes writes and the agents answer, while someone is looking.
//!
//! Traffic would show either fault in time, but a quiet route has none.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::gateway::Gateway;
use crate::upstream::AgentProblem;

/// However many people look, a check starts at most this often.
const PAUSE: Duration = Duration::from_secs(1);

/// A check that takes longer goes on, and its result is in a later answer.
const PATIENCE: Duration = Duration::from_millis(300);

/// None if all is well.
type Fault = Option<String>;

#[derive(Default)]
pub struct Checks {
    store: Mutex<Option<Check>>,
    agents: Mutex<BTreeMap<String, Option<Check>>>,
}

pub struct Faults {
    pub store: Fault,
    /// Why each of these cannot be connected to.
    pub agents: BTreeMap<String, String>,
}

impl Checks {
    pub async fn run(&self, gateway: &Gateway) -> Faults {
        let database = gateway.store.database.clone();
        let store = Check::renewed(
            &mut self.store.lock().unwrap_or_else(PoisonError::into_inner),
            async move { database.check_writable().await.err().map(|it| it.to_string()) },
        );
        let (store, agents) = tokio::join!(store.fault(), self.of_agents(gateway));
        Faults { store, agents }
    }

    /// Brings each agent's condition up to date, and says why any cannot be connected to.
    pub async fn of_agents(&self, gateway: &Gateway) -> BTreeMap<String, String> {
        let snapshot = gateway.snapshot();
        let agents = {
            let mut checks = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
            checks.retain(|name, _| snapshot.agents.contains_key(name));
            Vec::from_iter(snapshot.agents.iter().map(|(name, agent)| {
                let (last, agent) = (checks.entry(name.clone()).or_default(), agent.clone());
                Check::renewed(last, async move {
                    match agent.check().await? {
                        AgentProblem::Unreachable(cause) => Some(cause),
                        _ => None,
                    }
                })
                .fault()
            }))
        };
        let named = snapshot.agents.keys().zip(join_all(agents).await);
        named.filter_map(|(name, fault)| Some((name.clone(), fault?))).collect()
    }
}

#[derive(Clone)]
struct Check {
    started: Instant,
    /// The last check's until this one ends, which closes the channel.
    fault: watch::Receiver<Fault>,
}

impl Check {
    /// The last one if it is recent or still runs, and else a new one.
    fn renewed(last: &mut Option<Self>, run: impl Future<Output = Fault> + Send + 'static) -> Self {
        let stands = |it: &&Self| it.started.elapsed() < PAUSE || it.fault.has_changed().is_ok();
        if let Some(check) = last.as_ref().filter(stands) {
            return check.clone();
        }
        let (sender, fault) = watch::channel(last.take().and_then(|it| it.fault.borrow().clone()));
        tokio::spawn(async move { sender.send(run.await) });
        last.insert(Self { started: Instant::now(), fault }).clone()
    }

    async fn fault(mut self) -> Fault {
        let _ = timeout(PATIENCE, self.fault.changed()).await;
        self.fault.borrow().clone()
    }
}
