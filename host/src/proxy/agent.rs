//! One agent: its card, kept fresh in the background, and the calls made to it.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue};
use hyper::body::Incoming;
use tokio::sync::Mutex;
use tokio::time::timeout;
use url::Url;

use super::body;
use super::fault::{AgentProblem, Fault};
use super::health::Vitals;
use super::upstream::{Pieces, Upstream};
use crate::a2a::card::{self, Card, Endpoint};
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Protocol;
use crate::a2a::{VERSION, VERSION_HEADER};
use crate::config::AgentConfig;

const CARD_TIMEOUT: Duration = Duration::from_secs(5);
const CARD_RETRY: Duration = Duration::from_secs(5);
const MAX_CARD_BYTES: u64 = 1 << 20;

pub struct Agent {
    pub name: String,
    pub config: AgentConfig,
    pub vitals: Arc<Vitals>,
    /// The agent's own credentials.
    pub(super) headers: HeaderMap,
    upstream: Upstream,
    known: ArcSwap<Known>,
    /// Held during a fetch, so that requests which find no card share one.
    fetching: Mutex<()>,
}

/// What the last attempts to fetch the card came to.
pub struct Known {
    /// The last good card, with the configured `input_modes` if there are any.
    pub card: Option<Arc<Card>>,
    pub fetched_at: Option<SystemTime>,
    pub problem: Option<AgentProblem>,
    /// Best first.
    pub endpoints: Vec<Endpoint>,
}

impl Agent {
    /// Keeps the agent from `before` if nothing changed, and its card if only its address did not.
    pub fn start(
        name: &str,
        config: &AgentConfig,
        upstream: &Upstream,
        before: Option<&Arc<Self>>,
    ) -> anyhow::Result<Arc<Self>> {
        if let Some(same) = before.filter(|before| before.config == *config) {
            return Ok(same.clone());
        }
        let before = before
            .filter(|it| (&it.config.url, &it.config.card_url) == (&config.url, &config.card_url));
        let kept = before.and_then(|before| {
            let known = before.known();
            let original = known.card.as_ref()?.original()?.clone();
            Some(Known::new(config, Card::from_value(original).ok(), known.fetched_at))
        });
        let agent = Arc::new(Self {
            name: name.to_owned(),
            config: config.clone(),
            vitals: before.map(|before| before.vitals.clone()).unwrap_or_default(),
            headers: config.headers()?,
            upstream: match &config.ca {
                Some(authority) => Upstream::new(Some(authority))?,
                None => upstream.clone(),
            },
            known: ArcSwap::from_pointee(kept.unwrap_or_else(|| Known::new(config, None, None))),
            fetching: Mutex::new(()),
        });
        tokio::spawn(keep_fresh(Arc::downgrade(&agent)));
        Ok(agent)
    }

    pub fn known(&self) -> Arc<Known> {
        self.known.load_full()
    }

    /// Waits for a fetch only while there is nothing to go on.
    pub async fn discover(&self) -> Arc<Known> {
        let known = self.known();
        let tried = known.fetched_at.is_some() || known.problem.is_some();
        if known.card.is_some() && tried { known } else { Box::pin(self.refresh(&known)).await }
    }

    /// Why the agent cannot be called, or its card served.
    pub(super) fn lacks_card(&self, known: &Known) -> Fault {
        self.fault(known.problem.clone().unwrap_or_else(|| known.lacks_interface()))
    }

    pub fn fault(&self, problem: AgentProblem) -> Fault {
        Fault::Agent { agent: self.name.clone(), problem }
    }

    /// Where a call in the `caller`'s protocol goes, by what has been [discovered](Self::discover).
    pub(super) fn endpoint(&self, caller: Protocol) -> Result<Endpoint, Fault> {
        let known = self.known();
        Endpoint::nearest(&known.endpoints, caller)
            .cloned()
            .ok_or_else(|| self.fault(known.lacks_interface()))
    }

    pub(super) async fn send(
        &self,
        verb: &str,
        url: &Url,
        mut headers: HeaderMap,
        body: Vec<Bytes>,
    ) -> Result<http::Response<Incoming>, AgentProblem> {
        let request =
            http::Request::builder().method(verb).uri(url.as_str()).body(Pieces::from(body));
        let mut request = request.map_err(|error| AgentProblem::Unreachable(error.to_string()))?;
        if !self.headers.is_empty() {
            headers.extend(self.headers.clone());
        }
        *request.headers_mut() = headers;
        self.upstream.send(request).await
    }

    /// Fetches the card, unless another fetch ended since `stale` was read.
    pub async fn refresh(&self, stale: &Arc<Known>) -> Arc<Known> {
        let _fetching = self.fetching.lock().await;
        let before = self.known();
        if !Arc::ptr_eq(&before, stale) {
            return before;
        }
        let patience = CARD_TIMEOUT.min(self.config.timeout);
        let fetched = timeout(patience, self.fetch_card())
            .await
            .unwrap_or(Err(AgentProblem::Timeout(patience)));
        let known = Arc::new(match fetched {
            Ok(card) => Known::new(&self.config, Some(card), Some(SystemTime::now())),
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
                let (card, endpoints) = (before.card.clone(), before.endpoints.clone());
                Known { card, endpoints, fetched_at: before.fetched_at, problem: Some(problem) }
            }
        });
        self.known.store(known.clone());
        known
    }

    async fn fetch_card(&self) -> Result<Card, AgentProblem> {
        let mut problems = Vec::new();
        for (url, shared) in card::places(&self.config.url, self.config.card_url.as_deref()) {
            let mut headers = HeaderMap::new();
            headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
            let mut response = self.send("GET", &url, headers, Vec::new()).await?;
            let card = match body::read(response.body_mut(), MAX_CARD_BYTES, CARD_TIMEOUT).await {
                _ if !response.status().is_success() => Err(format!("HTTP {}", response.status())),
                Ok(json) => Card::parse(&json),
                Err(_) => Err("it broke off, or is larger than 1 MiB".into()),
            };
            match card {
                Ok(card) if shared && !card.is_at(&self.config.url) => {
                    problems.push(format!("{}: it is for another path", url.path()))
                }
                Ok(card) => return Ok(card),
                Err(problem) => problems.push(format!("{}: {problem}", url.path())),
            }
        }
        let or_modes = if self.config.input_modes.is_some() { "" } else { " or `input_modes`" };
        Err(AgentProblem::Card(format!("{}; set its `card_url`{or_modes}", problems.join("; "))))
    }
}

/// A member with no card holds up a call only if no other can take it.
pub async fn discover_members(members: &[Arc<Agent>]) {
    let is_ready = members.iter().any(|member| member.known().card.is_some());
    let awaited = members.iter().filter(|member| !is_ready || member.known().problem.is_none());
    join_all(awaited.map(|member| member.discover())).await;
}

impl Known {
    fn new(config: &AgentConfig, card: Option<Card>, fetched_at: Option<SystemTime>) -> Self {
        let mut endpoints =
            card.as_ref().unwrap_or(&Card::default()).endpoints(&config.url, config.protocol);
        if let Some(url) = &config.endpoint {
            endpoints.truncate(1);
            endpoints.iter_mut().for_each(|endpoint| endpoint.url.clone_from(url));
        }
        let card = match &config.input_modes {
            Some(modes) => Some(card.unwrap_or_default().with_input_modes(modes)),
            None => card,
        };
        Self { card: card.map(Arc::new), fetched_at, problem: None, endpoints }
    }

    /// What the operator should know.
    pub fn trouble(&self) -> Option<AgentProblem> {
        self.problem.clone().or_else(|| self.endpoints.is_empty().then(|| self.lacks_interface()))
    }

    fn lacks_interface(&self) -> AgentProblem {
        let offered = self.card.iter().flat_map(|card| card.interfaces()).map(|it| it.label);
        AgentProblem::NoInterface(excerpt(&Vec::from_iter(offered).join(", "), 200))
    }
}

/// Ends once a reload has dropped the agent.
async fn keep_fresh(agent: Weak<Agent>) {
    let mut first = true;
    while let Some(agent) = agent.upgrade() {
        let known = agent.known();
        // A request may have fetched the card before this task first ran.
        let fresh = std::mem::take(&mut first)
            && known
                .fetched_at
                .and_then(|at| at.elapsed().ok())
                .is_some_and(|age| age < CARD_RETRY);
        let failed = !fresh && agent.refresh(&known).await.problem.is_some();
        let pause =
            if failed { agent.config.card_ttl.min(CARD_RETRY) } else { agent.config.card_ttl };
        drop(agent);
        tokio::time::sleep(pause).await;
    }
}
