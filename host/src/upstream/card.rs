//! Fetches an agent's card, and works out from it where calls go.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

use super::discovery::Discovery;
use super::error::{AgentProblem, is_about_credentials};
use super::transport::Transport;
use crate::a2a::card::{Card, Endpoint};
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Protocol;
use crate::a2a::{VERSION, VERSION_HEADER};
use crate::config::AgentConfig;
use crate::net::client::Address;

/// For an agent that has just given its card.
const DETECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// What the last attempts to fetch the card came to.
#[derive(Clone, Default)]
pub struct CardState {
    /// The last good card, with the configured `input_modes` if there are any.
    pub card: Option<Arc<Card>>,
    pub fetched_at: Option<SystemTime>,
    pub problem: Option<AgentProblem>,
    /// Best first.
    pub endpoints: Vec<Endpoint>,
    /// One for each endpoint, unless its URL is unfit for a request.
    pub(super) addresses: Vec<Option<Address>>,
    /// Where the card was found, or refused.
    pub(super) place: Option<Url>,
    /// The best endpoint's protocol, where the agent had to be asked.
    pub(super) detected: Option<Protocol>,
    /// Whether the agent had to be asked for its protocol, and was in no state to answer.
    pub(super) is_unsettled: bool,
    /// Whether the agent gives its card, or shows its protocol, only for a caller's credentials.
    pub is_private: bool,
    /// Whether it gives this card without any credentials. It is asked when that first matters.
    pub(super) is_public: OnceCell<bool>,
}

impl CardState {
    /// With this card, and what else `known` says of it.
    pub(super) fn new(config: &AgentConfig, card: Option<Card>, known: Self) -> Self {
        let mut endpoints =
            card.as_ref().unwrap_or(&Card::default()).endpoints(&config.url, config.protocol);
        if let Some(url) = &config.endpoint {
            endpoints.truncate(1);
            endpoints.iter_mut().for_each(|endpoint| endpoint.url.clone_from(url));
        }
        if let Some((best, detected)) = endpoints.first_mut().zip(known.detected) {
            best.protocol = config.protocol.unwrap_or(detected);
        }
        let card = match &config.input_modes {
            Some(modes) => Some(card.unwrap_or_default().with_input_modes(modes)),
            None => card,
        };
        let addresses = endpoints.iter().map(|it| Address::new(&it.url).ok()).collect();
        Self { card: card.map(Arc::new), problem: None, endpoints, addresses, ..known }
    }

    /// The card as the agent gave it.
    pub fn original(&self) -> Option<&serde_json::Value> {
        self.card.as_ref()?.original()
    }

    /// The names under which the agent expects an API key.
    pub(super) fn key_headers(&self) -> &[String] {
        self.card.as_ref().map_or(&[], |card| &card.key_headers)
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

/// Whether a request with no credentials finds the `known` card at `place`. An error is no answer either way.
pub(super) async fn is_given_to_anyone(
    transport: &Transport,
    place: &Url,
    known: Option<&serde_json::Value>,
) -> Result<bool, AgentProblem> {
    let mut headers = HeaderMap::new();
    headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
    let anonymous = transport.without_credentials();
    let fetched = timeout(DETECTION_TIMEOUT, anonymous.fetch("GET", place, &headers, &[])).await;
    let (head, json) = fetched.map_err(|_| AgentProblem::Timeout(DETECTION_TIMEOUT))??;
    let status = head.status;
    if status.is_server_error() {
        return Err(AgentProblem::Card(format!("HTTP {status}")));
    }
    let card = json.filter(|_| status.is_success()).and_then(|it| Card::parse(&it).ok());
    Ok(card.is_some_and(|card| card.original() == known))
}

pub struct Fetch<'a> {
    pub config: &'a AgentConfig,
    pub transport: &'a Transport,
    /// A caller's credentials, if it is for one caller.
    pub caller: Option<&'a HeaderMap>,
    pub timeout: Duration,
}

impl Fetch<'_> {
    /// A failure keeps the card from `before`.
    pub async fn run(&self, before: &CardState) -> CardState {
        let (limit, mut refusal) = (self.timeout.min(self.config.timeout), None);
        let found = timeout(limit, self.find(&mut refusal)).await;
        let (mut card, place) = match (found.unwrap_or(Err(AgentProblem::Timeout(limit))), refusal)
        {
            (Ok(found), _) => found,
            (Err(problem), Some((place, refusal))) if self.takes_callers_credentials() => {
                let problem = Some(if self.caller.is_some() { refusal } else { problem });
                return CardState {
                    problem,
                    place: Some(place),
                    is_private: true,
                    ..before.clone()
                };
            }
            (Err(problem), _) => return CardState { problem: Some(problem), ..before.clone() },
        };
        // A public card is fetched for a caller only to find the agent's protocol.
        let is_known = before.original() == card.original();
        card.is_private = self.caller.is_some()
            && (!is_known || before.card.as_ref().is_some_and(|it| it.is_private));
        let mut known = CardState {
            fetched_at: Some(SystemTime::now()),
            place: Some(place),
            detected: before.detected.filter(|_| is_known),
            ..CardState::default()
        };
        if known.detected.is_none() && self.config.protocol.is_none() {
            let declared = CardState::new(self.config, Some(card.clone()), CardState::default());
            match timeout(DETECTION_TIMEOUT, self.detect(&card, declared.endpoints.first())).await {
                Ok(Ok(detected)) => known.detected = detected,
                Ok(Err(status)) if is_about_credentials(status) => {
                    known.is_private = self.takes_callers_credentials()
                }
                Ok(Err(_)) | Err(_) => known.is_unsettled = true,
            }
        }
        CardState::new(self.config, Some(card), known)
    }

    /// Otherwise a refusal is about the operator's.
    fn takes_callers_credentials(&self) -> bool {
        !self.transport.has_credentials()
    }

    fn discovery(&self) -> Discovery<'_> {
        Discovery { transport: self.transport, agent: &self.config.url, caller: self.caller }
    }

    async fn find(
        &self,
        refusal: &mut Option<(Url, AgentProblem)>,
    ) -> Result<(Card, Url), AgentProblem> {
        let config = self.config;
        let problems = match self.discovery().find_card(config.card_url.as_deref(), refusal).await?
        {
            Ok(found) => return Ok(found),
            Err(problems) => problems,
        };
        let advice =
            match (refusal.is_some() && self.takes_callers_credentials(), &config.input_modes) {
                (true, _) => {
                    "it is fetched with each caller's credentials, unless you set its `token`"
                }
                (_, Some(_)) => "set its `card_url`",
                (_, None) => "set its `card_url` or `input_modes`",
            };
        Err(AgentProblem::Card(format!("{problems}; {advice}")))
    }

    async fn detect(
        &self,
        card: &Card,
        best: Option<&Endpoint>,
    ) -> Result<Option<Protocol>, StatusCode> {
        let Some(endpoint) = best else { return Ok(None) };
        self.discovery().detect_protocol(card, endpoint).await
    }
}
