//! One agent: its card, kept fresh in the background, and the calls made to it.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use http::{HeaderMap, HeaderValue, Method, Uri};
use hyper::body::Incoming;
use tokio::sync::Mutex;
use tokio::time::timeout;
use url::Url;

use super::body::{self, Pieces};
use super::fault::{AgentProblem, Fault};
use super::health::Vitals;
use super::upstream::Upstream;
use crate::a2a::card::{self, Card};
use crate::a2a::{VERSION, VERSION_HEADER};
use crate::config::AgentConfig;

const CARD_TIMEOUT: Duration = Duration::from_secs(5);
const CARD_RETRY: Duration = Duration::from_secs(5);
const MAX_CARD_BYTES: u64 = 1 << 20;

pub struct Agent {
    pub name: String,
    pub config: AgentConfig,
    pub vitals: Arc<Vitals>,
    headers: HeaderMap,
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
    pub endpoint: Url,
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
            Some(Known::new(config, Card::from_value(original.into()).ok(), known.fetched_at))
        });
        let agent = Arc::new(Self {
            name: name.to_owned(),
            config: config.clone(),
            vitals: before.map(|before| before.vitals.clone()).unwrap_or_default(),
            headers: config.headers()?,
            upstream: upstream.clone(),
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
        if known.card.is_some() && tried { known } else { self.refresh(&known).await }
    }

    pub async fn card(&self) -> Result<Arc<Card>, Fault> {
        let known = self.discover().await;
        known.card.clone().ok_or_else(|| self.lacks_card(&known))
    }

    pub fn lacks_card(&self, known: &Known) -> Fault {
        self.fault(
            known.problem.clone().unwrap_or_else(|| AgentProblem::Card("none was fetched".into())),
        )
    }

    pub fn fault(&self, problem: AgentProblem) -> Fault {
        Fault::Agent { agent: self.name.clone(), problem }
    }

    /// Posts a call to the agent's endpoint, with the caller's `query` added to its own.
    pub async fn call(
        &self,
        query: Option<&str>,
        headers: HeaderMap,
        body: Pieces,
    ) -> Result<http::Response<Incoming>, AgentProblem> {
        let known = self.discover().await;
        let url = match (query, known.endpoint.query()) {
            (None, _) => known.endpoint.to_string(),
            (Some(query), None) => format!("{}?{query}", known.endpoint),
            (Some(query), Some(_)) => format!("{}&{query}", known.endpoint),
        };
        self.send(Method::POST, &url, headers, body).await
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        mut headers: HeaderMap,
        body: Pieces,
    ) -> Result<http::Response<Incoming>, AgentProblem> {
        headers.extend(self.headers.clone());
        let mut request = http::Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() =
            url.parse::<Uri>().map_err(|it| AgentProblem::Unreachable(it.to_string()))?;
        *request.headers_mut() = headers;
        self.upstream.send(request).await
    }

    /// Fetches the card, unless another fetch ended since `stale` was read.
    async fn refresh(&self, stale: &Arc<Known>) -> Arc<Known> {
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
                let (card, endpoint) = (before.card.clone(), before.endpoint.clone());
                Known { card, endpoint, fetched_at: before.fetched_at, problem: Some(problem) }
            }
        });
        self.known.store(known.clone());
        known
    }

    /// A gateway puts the card under the agent's path; the specification puts it at the origin.
    /// The flag marks places where the card may be another agent's.
    fn card_urls(&self) -> Vec<(Url, bool)> {
        let AgentConfig { url, card_url, .. } = &self.config;
        if let Some(card_url) = card_url {
            return vec![(Url::clone(card_url), false)];
        }
        let at_origin = card::PATHS
            .iter()
            .filter(|_| url.path() != "/")
            .filter_map(|path| url.join(&format!("/{path}")).ok());
        card::PATHS
            .iter()
            .map(|path| (url.under(path), false))
            .chain(at_origin.map(|url| (url, true)))
            .collect()
    }

    async fn fetch_card(&self) -> Result<Card, AgentProblem> {
        let mut problems = Vec::new();
        for (url, shared) in self.card_urls() {
            let mut headers = HeaderMap::new();
            headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
            let mut response =
                self.send(Method::GET, url.as_str(), headers, Vec::new().into()).await?;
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

impl Known {
    fn new(config: &AgentConfig, card: Option<Card>, fetched_at: Option<SystemTime>) -> Self {
        let endpoint =
            card.as_ref().map_or_else(|| Url::clone(&config.url), |it| it.endpoint(&config.url));
        let card = match &config.input_modes {
            Some(modes) => Some(card.unwrap_or_default().with_input_modes(modes)),
            None => card,
        };
        Self { card: card.map(Arc::new), fetched_at, problem: None, endpoint }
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
