//! Fetches an agent's card, and works out from it where calls go.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

use super::error::{AgentProblem, is_about_credentials};
use super::transport::Transport;
use crate::a2a::card::{self, Card, Endpoint};
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Protocol;
use crate::a2a::{VERSION, VERSION_HEADER};
use crate::config::AgentConfig;
use crate::net::body::{self, Room};
use crate::net::client::Address;
use crate::net::headers::JSON;

/// An agent that is scaled to zero has to wake first.
pub const TIMEOUT: Duration = Duration::from_secs(60);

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
    let address = Address::new(place)?;
    let sent =
        timeout(DETECTION_TIMEOUT, transport.send_as_given(Method::GET, &address, &headers, &[]));
    let mut response = sent.await.map_err(|_| AgentProblem::Timeout(DETECTION_TIMEOUT))??;
    let status = response.status();
    let json = body::read(response.body_mut(), card::MAX_BYTES, Room::Unlimited, TIMEOUT).await;
    if status.is_server_error() {
        return Err(AgentProblem::Card(format!("HTTP {status}")));
    }
    let card = json.ok().filter(|_| status.is_success()).and_then(|it| Card::parse(&it).ok());
    Ok(card.is_some_and(|card| card.original() == known))
}

pub struct Fetch<'a> {
    pub config: &'a AgentConfig,
    pub transport: &'a Transport,
    /// A caller's credentials, if it is for one caller.
    pub caller: Option<&'a HeaderMap>,
    pub patience: Duration,
}

impl Fetch<'_> {
    /// A failure keeps the card from `before`.
    pub async fn run(&self, before: &CardState) -> CardState {
        let (patience, mut refusal) = (self.patience.min(self.config.timeout), None);
        let found = timeout(patience, self.find(&mut refusal)).await;
        let (mut card, place) =
            match (found.unwrap_or(Err(AgentProblem::Timeout(patience))), refusal) {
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

    fn headers_for(&self, url: &Url) -> HeaderMap {
        self.caller
            .filter(|_| url.origin() == self.config.url.origin())
            .cloned()
            .unwrap_or_default()
    }

    async fn find(
        &self,
        refusal: &mut Option<(Url, AgentProblem)>,
    ) -> Result<(Card, Url), AgentProblem> {
        let (config, mut problems) = (self.config, Vec::new());
        for (url, shared) in card::places(&config.url, config.card_url.as_deref()) {
            let mut headers = self.headers_for(&url);
            headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
            let mut response =
                self.transport.send(Method::GET, &Address::new(&url)?, &headers, &[]).await?;
            let status = response.status();
            if is_about_credentials(status) {
                let challenge = response.headers().get(WWW_AUTHENTICATE).cloned();
                refusal.get_or_insert((url.clone(), AgentProblem::CardRefused(status, challenge)));
            }
            let card =
                match body::read(response.body_mut(), card::MAX_BYTES, Room::Unlimited, TIMEOUT)
                    .await
                {
                    _ if !status.is_success() => Err(format!("HTTP {status}")),
                    Ok(json) => Card::parse(&json),
                    Err(_) => Err("it broke off, or is larger than 1 MiB".into()),
                };
            match card {
                Ok(card) if shared && !card.is_at(&config.url) => {
                    problems.push(format!("{}: it is for another path", url.path()))
                }
                Ok(card) => return Ok((card, url)),
                Err(problem) => problems.push(format!("{}: {problem}", url.path())),
            }
        }
        let advice =
            match (refusal.is_some() && self.takes_callers_credentials(), &config.input_modes) {
                (true, _) => {
                    "it is fetched with each caller's credentials, unless you set its `token`"
                }
                (_, Some(_)) => "set its `card_url`",
                (_, None) => "set its `card_url` or `input_modes`",
            };
        Err(AgentProblem::Card(format!("{}; {advice}", problems.join("; "))))
    }

    /// None if the card leaves no doubt, or the agent failed on a question. The error is the status of an
    /// agent that would not take one.
    async fn detect(
        &self,
        card: &Card,
        endpoint: Option<&Endpoint>,
    ) -> Result<Option<Protocol>, StatusCode> {
        let Some(Endpoint { protocol, url, .. }) = endpoint else { return Ok(None) };
        let Some(detection) = card.detection(*protocol) else { return Ok(None) };
        let mut headers = self.headers_for(url);
        headers.insert(CONTENT_TYPE, JSON);
        for (question, test) in detection.questions {
            let address =
                Address::new(&question.url(url, None, &[])).map_err(|_| StatusCode::BAD_GATEWAY)?;
            let verb = question.verb.parse().expect("the routes' verbs are valid");
            let response = self.transport.send(verb, &address, &headers, &question.body).await;
            let mut response = response.map_err(|_| StatusCode::BAD_GATEWAY)?;
            if matches!(response.status().as_u16(), 401 | 403 | 429 | 502..=504) {
                return Err(response.status());
            }
            let answer =
                body::read(response.body_mut(), card::MAX_BYTES, Room::Unlimited, TIMEOUT).await;
            if !test(&serde_json::from_slice(&answer.unwrap_or_default()).unwrap_or_default()) {
                return Ok(Some(*protocol).filter(|_| !response.status().is_server_error()));
            }
        }
        Ok(Some(detection.protocol))
    }
}
