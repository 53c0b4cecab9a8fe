//! One agent, whose card is kept fresh in the background.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use http::HeaderMap;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::card::{self, CardState};
use super::error::{AgentProblem, UpstreamError};
use super::health::HealthStats;
use super::transport::Transport;
use crate::a2a::card::{Card, Endpoint};
use crate::a2a::protocol::Protocol;
use crate::config::AgentConfig;
use crate::net::client::Connector;

const CARD_RETRY: Duration = Duration::from_secs(5);

pub struct Agent {
    pub name: String,
    pub config: AgentConfig,
    pub stats: Arc<HealthStats>,
    pub(super) transport: Transport,
    card: ArcSwap<CardState>,
    /// Held during a fetch, so that requests which find no card share one.
    fetching: Mutex<()>,
}

impl Agent {
    /// Keeps the agent from `before` if nothing changed, and its card if only its address did not.
    pub fn start(
        name: &str,
        config: &AgentConfig,
        connector: &Connector,
        before: Option<&Arc<Self>>,
    ) -> anyhow::Result<Arc<Self>> {
        if let Some(same) = before.filter(|before| before.config == *config) {
            return Ok(same.clone());
        }
        let before = before
            .filter(|it| (&it.config.url, &it.config.card_url) == (&config.url, &config.card_url));
        let kept = before.and_then(|before| {
            let state = before.card_state();
            let original = state.card.as_ref()?.original()?.clone();
            Some(CardState::new(config, Card::from_value(original).ok(), state.fetched_at))
        });
        let agent = Arc::new(Self {
            name: name.to_owned(),
            config: config.clone(),
            stats: before.map(|before| before.stats.clone()).unwrap_or_default(),
            transport: Transport::new(config, connector)?,
            card: ArcSwap::from_pointee(kept.unwrap_or_else(|| CardState::new(config, None, None))),
            fetching: Mutex::new(()),
        });
        tokio::spawn(keep_fresh(Arc::downgrade(&agent)));
        Ok(agent)
    }

    /// The headers with which the proxy identifies itself to it.
    pub fn credentials(&self) -> &HeaderMap {
        &self.transport.credentials
    }

    pub fn card_state(&self) -> Arc<CardState> {
        self.card.load_full()
    }

    /// Its card, if it has one and can be called.
    pub fn usable_card(&self) -> Option<Arc<Card>> {
        let state = self.card.load();
        state.card.clone().filter(|_| !state.endpoints.is_empty())
    }

    /// Waits for a fetch of the card only while there is nothing to go on.
    pub async fn discover(&self) {
        let has_card = {
            let state = self.card.load();
            state.card.is_some() && (state.fetched_at.is_some() || state.problem.is_some())
        };
        if !has_card {
            Box::pin(self.refresh(&self.card_state())).await;
        }
    }

    /// The protocol in which a call in the `caller`'s goes, by what has been [discovered](Self::discover).
    pub fn protocol_for(&self, caller: Protocol) -> Result<Protocol, UpstreamError> {
        let state = self.card.load();
        let endpoint = Endpoint::nearest(&state.endpoints, caller);
        endpoint.map(|it| it.protocol).ok_or_else(|| self.error(state.lacks_interface()))
    }

    /// Why it cannot be called, or its card served.
    pub fn lacks_card(&self) -> UpstreamError {
        let state = self.card.load();
        self.error(state.problem.clone().unwrap_or_else(|| state.lacks_interface()))
    }

    pub fn error(&self, problem: AgentProblem) -> UpstreamError {
        UpstreamError::Agent { agent: self.name.clone(), problem }
    }

    /// Fetches the card, unless another fetch ended since `stale` was read.
    pub async fn refresh(&self, stale: &Arc<CardState>) -> Arc<CardState> {
        let _fetching = self.fetching.lock().await;
        let before = self.card_state();
        if !Arc::ptr_eq(&before, stale) {
            return before;
        }
        let patience = card::TIMEOUT.min(self.config.timeout);
        let fetched = timeout(patience, card::fetch(&self.config, &self.transport))
            .await
            .unwrap_or(Err(AgentProblem::Timeout(patience)));
        let state = Arc::new(match fetched {
            Ok(card) => CardState::new(&self.config, Some(card), Some(SystemTime::now())),
            Err(problem) => {
                if before.problem.is_none() {
                    let (agent, problem) = (&self.name, problem.to_string());
                    tracing::warn!(
                        agent,
                        problem,
                        kept_card = before.fetched_at.is_some(),
                        "cannot fetch the agent's card"
                    );
                }
                CardState { problem: Some(problem), ..CardState::clone(&before) }
            }
        });
        self.card.store(state.clone());
        state
    }
}

/// A member with no card holds up a call only if no other can take it.
pub async fn discover_members(members: &[Arc<Agent>]) {
    let is_ready = members.iter().any(|member| member.card_state().card.is_some());
    let awaited =
        members.iter().filter(|member| !is_ready || member.card_state().problem.is_none());
    join_all(awaited.map(|member| member.discover())).await;
}

/// Ends once a reload has dropped the agent.
async fn keep_fresh(agent: Weak<Agent>) {
    let mut first = true;
    while let Some(agent) = agent.upgrade() {
        let state = agent.card_state();
        // A request may have fetched the card before this task first ran.
        let fresh = std::mem::take(&mut first)
            && state
                .fetched_at
                .and_then(|at| at.elapsed().ok())
                .is_some_and(|age| age < CARD_RETRY);
        let failed = !fresh && agent.refresh(&state).await.problem.is_some();
        let pause =
            if failed { agent.config.card_ttl.min(CARD_RETRY) } else { agent.config.card_ttl };
        drop(agent);
        tokio::time::sleep(pause).await;
    }
}
