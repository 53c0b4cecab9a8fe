//! One agent, whose card is kept fresh in the background.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::HeaderMap;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::card::{self, CardState, Fetch};
use super::error::{AgentProblem, UpstreamError};
use super::health::HealthStats;
use super::private_cards::PrivateCards;
use super::transport::{FETCH_TIMEOUT, Transport};
use super::undeclared::UndeclaredTypes;
use crate::a2a::card::{Card, Endpoint};
use crate::a2a::credentials;
use crate::a2a::protocol::Protocol;
use crate::config::AgentConfig;
use crate::net::connector::Connector;

const CARD_RETRY: Duration = Duration::from_secs(5);

/// How long after its start a group waits for a member's first card, when another can take the call.
const MEMBER_GRACE: Duration = Duration::from_secs(5);

pub struct Agent {
    pub name: String,
    pub config: Arc<AgentConfig>,
    pub stats: Arc<HealthStats>,
    pub(super) transport: Arc<Transport>,
    card: ArcSwap<CardState>,
    /// Held during a fetch, so that requests which find no card share one.
    fetching: Mutex<()>,
    started: Instant,
    /// None in an agent [as one caller sees it](Self::as_seen_by).
    private_cards: Option<PrivateCards>,
    pub undeclared_types: Arc<UndeclaredTypes>,
}

impl Agent {
    /// Keeps the agent from `before` if nothing changed, and its card if only its address did not.
    pub fn start(
        name: &str,
        config: &AgentConfig,
        connector: &Connector,
        before: Option<&Arc<Self>>,
    ) -> anyhow::Result<Arc<Self>> {
        if let Some(same) = before.filter(|before| *before.config == *config) {
            return Ok(same.clone());
        }
        let before = before
            .filter(|it| (&it.config.url, &it.config.card_url) == (&config.url, &config.card_url));
        let known = before
            .map(|it| it.card_state())
            .filter(|it| it.original().is_some())
            .unwrap_or_default();
        let card = known.original().and_then(|card| Card::from_value(card.clone()).ok());
        let agent = Arc::new(Self {
            name: name.to_owned(),
            config: config.clone().into(),
            stats: before.map(|before| before.stats.clone()).unwrap_or_default(),
            transport: Transport::new(config, connector)?.into(),
            card: ArcSwap::from_pointee(CardState::new(config, card, CardState::clone(&known))),
            fetching: Mutex::new(()),
            started: Instant::now(),
            private_cards: Some(PrivateCards::default()),
            undeclared_types: Arc::default(),
        });
        tokio::spawn(keep_fresh(Arc::downgrade(&agent)));
        Ok(agent)
    }

    pub fn has_private_card(&self) -> bool {
        self.private_cards.is_some() && self.card.load().is_private
    }

    /// The agent with the card that it gives for the credentials in `caller`, which nobody else gets to see.
    /// One that `is_member` of a group is not waited for long, since it would hold up the others.
    pub async fn as_seen_by(self: &Arc<Self>, caller: &HeaderMap, is_member: bool) -> Arc<Self> {
        let shared = self.card_state();
        let Some(cards) = self.private_cards.as_ref().filter(|_| shared.is_private) else {
            return self.clone();
        };
        let credentials = credentials::of_caller(caller, shared.key_headers());
        let is_gone = self.stats.is_down()
            || matches!(
                shared.problem,
                Some(AgentProblem::Timeout(_) | AgentProblem::Unreachable(_))
            );
        let state = match cards.get(&credentials).unwrap_or((shared.clone(), false)) {
            (state, is_fresh) if is_fresh || (is_member && is_gone) => state,
            (stale, _) => {
                let timeout = if is_member { MEMBER_GRACE } else { FETCH_TIMEOUT };
                let fetch = Fetch {
                    config: &self.config,
                    transport: &self.transport,
                    caller: Some(&credentials),
                    timeout,
                };
                let state = Arc::new(fetch.run(&stale).await);
                // A public card's protocol is the same for all.
                if state.detected.is_some()
                    && !state.is_private
                    && state.original() == shared.original()
                {
                    self.card.store(state.clone());
                }
                cards.put(&self.name, &credentials, state.clone(), self.refresh_after(&state));
                state
            }
        };
        Arc::new(Self {
            name: self.name.clone(),
            config: self.config.clone(),
            stats: self.stats.clone(),
            transport: self.transport.clone(),
            card: ArcSwap::new(state),
            fetching: Mutex::new(()),
            started: self.started,
            private_cards: None,
            undeclared_types: self.undeclared_types.clone(),
        })
    }

    /// Whether the agent gives its card to someone with none of the configured credentials.
    pub async fn is_card_public(&self) -> bool {
        let state = self.card_state();
        let Some(mut place) = state.place.clone() else { return false };
        if self.credentials().is_empty() && place.query().is_none() {
            return !state.is_private;
        }
        place.set_query(None);
        let ask = || card::is_given_to_anyone(&self.transport, &place, state.original());
        state.is_public.get_or_try_init(ask).await.is_ok_and(|it| *it)
    }

    /// The headers with which the proxy identifies itself to it.
    pub fn credentials(&self) -> HeaderMap {
        let mut headers = self.transport.credentials.clone();
        self.transport
            .oauth
            .iter()
            .flat_map(|it| it.latest())
            .for_each(|it| it.authorize(&mut headers));
        headers
    }

    pub fn has_own_credentials(&self) -> bool {
        self.transport.has_credentials()
    }

    pub fn card_state(&self) -> Arc<CardState> {
        self.card.load_full()
    }

    /// Its card, if it has one and can be called.
    pub fn usable_card(&self) -> Option<Arc<Card>> {
        let state = self.card.load();
        state.card.clone().filter(|_| !state.endpoints.is_empty())
    }

    /// Whether there is anything to go on.
    pub fn is_discovered(&self) -> bool {
        let state = self.card.load();
        state.is_private
            || self.private_cards.is_none()
            || (state.card.is_some() && (state.fetched_at.is_some() || state.problem.is_some()))
    }

    /// Waits for a fetch of the card only while there is nothing to go on.
    pub async fn discover(&self) {
        if !self.is_discovered() {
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
        let fetch = Fetch {
            config: &self.config,
            transport: &self.transport,
            caller: None,
            timeout: FETCH_TIMEOUT,
        };
        let state = Arc::new(fetch.run(&before).await);
        if let (None, Some(problem)) = (&before.problem, &state.problem) {
            let (agent, problem, kept_card) =
                (&self.name, problem.to_string(), state.fetched_at.is_some());
            tracing::warn!(agent, problem, kept_card, "cannot fetch the agent's card");
        }
        self.card.store(state.clone());
        state
    }

    fn refresh_after(&self, state: &CardState) -> Duration {
        let ttl = self.config.card_ttl;
        if state.problem.is_some() || state.is_unsettled { ttl.min(CARD_RETRY) } else { ttl }
    }
}

/// A member with no card holds up a call only if no other can take it, or it has only just been added.
pub async fn discover_members(members: &[Arc<Agent>]) {
    if members.iter().all(|member| member.is_discovered()) {
        return;
    }
    let is_ready = || members.iter().any(|member| member.is_discovered());
    let was_ready = is_ready();
    let awaited =
        members.iter().filter(|member| !was_ready || member.card_state().problem.is_none());
    let latest = awaited.clone().map(|member| member.started).max().unwrap_or_else(Instant::now);
    let mut fetches = FuturesUnordered::from_iter(awaited.map(|member| member.discover()));
    while !is_ready() && fetches.next().await.is_some() {}
    let _ = timeout_at(latest + MEMBER_GRACE, fetches.count()).await;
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
        let state = if fresh { state } else { agent.refresh(&state).await };
        let pause = agent.refresh_after(&state);
        drop(agent);
        sleep(pause).await;
    }
}
