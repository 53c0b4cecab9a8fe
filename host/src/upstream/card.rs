//! Fetches an agent's card, and works out from it where calls go.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue, Method};

use super::error::AgentProblem;
use super::transport::Transport;
use crate::a2a::card::{self, Card, Endpoint};
use crate::a2a::error::excerpt;
use crate::a2a::{VERSION, VERSION_HEADER};
use crate::config::AgentConfig;
use crate::net::body::{self, Room};
use crate::net::client::Address;

pub const TIMEOUT: Duration = Duration::from_secs(5);
pub const MAX_BYTES: u64 = 1 << 20;

/// What the last attempts to fetch the card came to.
#[derive(Clone)]
pub struct CardState {
    /// The last good card, with the configured `input_modes` if there are any.
    pub card: Option<Arc<Card>>,
    pub fetched_at: Option<SystemTime>,
    pub problem: Option<AgentProblem>,
    /// Best first.
    pub endpoints: Vec<Endpoint>,
    /// One for each endpoint, unless its URL is unfit for a request.
    pub(super) addresses: Vec<Option<Address>>,
}

impl CardState {
    pub(super) fn new(
        config: &AgentConfig,
        card: Option<Card>,
        fetched_at: Option<SystemTime>,
    ) -> Self {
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
        let addresses = endpoints.iter().map(|it| Address::new(&it.url).ok()).collect();
        Self { card: card.map(Arc::new), fetched_at, problem: None, endpoints, addresses }
    }

    /// What the operator should know.
    pub fn trouble(&self) -> Option<AgentProblem> {
        self.problem.clone().or_else(|| self.endpoints.is_empty().then(|| self.lacks_interface()))
    }

    pub(super) fn lacks_interface(&self) -> AgentProblem {
        let offered = self.card.iter().flat_map(|card| card.interfaces()).map(|it| it.label);
        AgentProblem::NoInterface(excerpt(&Vec::from_iter(offered).join(", "), 200))
    }
}

pub async fn fetch(config: &AgentConfig, transport: &Transport) -> Result<Card, AgentProblem> {
    let mut problems = Vec::new();
    for (url, shared) in card::places(&config.url, config.card_url.as_deref()) {
        let mut headers = HeaderMap::new();
        headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
        let mut response =
            transport.send(Method::GET, &Address::new(&url)?, headers, Vec::new()).await?;
        let card = match body::read(response.body_mut(), MAX_BYTES, Room::Unlimited, TIMEOUT).await
        {
            _ if !response.status().is_success() => Err(format!("HTTP {}", response.status())),
            Ok(json) => Card::parse(&json),
            Err(_) => Err("it broke off, or is larger than 1 MiB".into()),
        };
        match card {
            Ok(card) if shared && !card.is_at(&config.url) => {
                problems.push(format!("{}: it is for another path", url.path()))
            }
            Ok(card) => return Ok(card),
            Err(problem) => problems.push(format!("{}: {problem}", url.path())),
        }
    }
    let or_modes = if config.input_modes.is_some() { "" } else { " or `input_modes`" };
    Err(AgentProblem::Card(format!("{}; set its `card_url`{or_modes}", problems.join("; "))))
}
