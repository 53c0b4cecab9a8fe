//! Finds an agent's card, and asks the agent for its protocol where the card leaves a doubt.

use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use url::Url;

use super::error::{AgentProblem, is_about_credentials, sickness_in};
use super::transport::Transport;
use crate::a2a::card::{self, Card, Endpoint};
use crate::a2a::protocol::Protocol;
use crate::a2a::{VERSION, VERSION_HEADER};
use crate::net::headers::JSON;

pub(super) struct Discovery<'a> {
    pub transport: &'a Transport,
    pub agent: &'a Url,
    /// A caller's credentials, if it is for one caller. Only the agent's own origin gets them.
    pub caller: Option<&'a HeaderMap>,
}

impl Discovery<'_> {
    fn headers_for(&self, url: &Url) -> HeaderMap {
        self.caller.filter(|_| url.origin() == self.agent.origin()).cloned().unwrap_or_default()
    }

    /// The card and where it was found, or else what is wrong at each place. The first place that refuses the
    /// credentials goes in `refusal`.
    pub async fn find_card(
        &self,
        card_url: Option<&Url>,
        refusal: &mut Option<(Url, AgentProblem)>,
    ) -> Result<Result<(Card, Url), String>, AgentProblem> {
        let (mut problems, mut outage) = (Vec::new(), None);
        for (url, is_shared) in card::places(self.agent, card_url) {
            let mut headers = self.headers_for(&url);
            headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
            let (head, json) = self.transport.fetch("GET", &url, &headers, &[]).await?;
            if is_about_credentials(head.status) {
                let challenge = head.headers.get(WWW_AUTHENTICATE).cloned();
                refusal.get_or_insert((
                    url.clone(),
                    AgentProblem::CardRefused(head.status, challenge),
                ));
            }
            outage = outage
                .or(sickness_in(head.status, true)
                    .map(|_| AgentProblem::CardUnavailable(head.status)));
            let problem = match json.map(|json| Card::parse(&json)) {
                _ if !head.status.is_success() => format!("HTTP {}", head.status),
                Some(Ok(card)) if is_shared && !card.is_at(self.agent) => {
                    "it is for another path".into()
                }
                Some(Ok(card)) => return Ok(Ok((card, url))),
                Some(Err(problem)) => problem,
                None => "it broke off, or is larger than 1 MiB".into(),
            };
            problems.push(format!("{}: {problem}", url.path()));
        }
        outage.map_or(Ok(Err(problems.join("; "))), Err)
    }

    /// None if the card leaves no doubt, or the agent failed on a question. The error is the status of an
    /// agent that would not take one.
    pub async fn detect_protocol(
        &self,
        card: &Card,
        Endpoint { protocol, url, .. }: &Endpoint,
    ) -> Result<Option<Protocol>, StatusCode> {
        let Some(detection) = card.detection(*protocol) else { return Ok(None) };
        let mut headers = self.headers_for(url);
        headers.insert(CONTENT_TYPE, JSON);
        for (question, test) in detection.questions {
            let url = question.url(url, None, &[]);
            let fetched = self.transport.fetch(question.verb, &url, &headers, &question.body).await;
            let (head, answer) = fetched.map_err(|_| StatusCode::BAD_GATEWAY)?;
            if matches!(head.status.as_u16(), 401 | 403 | 429 | 502..=504) {
                return Err(head.status);
            }
            if !test(&serde_json::from_slice(&answer.unwrap_or_default()).unwrap_or_default()) {
                return Ok(Some(*protocol).filter(|_| !head.status.is_server_error()));
            }
        }
        Ok(Some(detection.protocol))
    }
}
