//! Asks an agent which web pages may call it.

use std::time::Duration;

use http::header::{self, HeaderMap};
use http::{Method, StatusCode};
use tokio::time::timeout;

use super::agent::Agent;
use super::transport::Transport;
use crate::a2a::card::{self, Endpoint};
use crate::a2a::protocol::Protocol;
use crate::net::client::Address;
use crate::net::headers::is_cors;

const TIMEOUT: Duration = Duration::from_secs(5);

/// What a browser says in a request, and all that the agent gets of it.
const ASKED: [header::HeaderName; 4] = [
    header::ORIGIN,
    header::ACCESS_CONTROL_REQUEST_METHOD,
    header::ACCESS_CONTROL_REQUEST_HEADERS,
    header::HeaderName::from_static("access-control-request-private-network"),
];

/// What a page wants to read.
#[derive(Clone, Copy, PartialEq)]
pub enum CorsTarget {
    Card,
    Call(Protocol),
}

impl Agent {
    /// The status and the CORS headers of its answer to a browser's request with these headers.
    /// As in a browser, a preflight has no credentials.
    pub async fn cors_answer(
        &self,
        verb: Method,
        target: CorsTarget,
        browser: &HeaderMap,
    ) -> Option<(StatusCode, HeaderMap)> {
        self.discover().await;
        let state = self.card_state();
        let url = match target {
            CorsTarget::Card => state.place.clone().or_else(|| {
                Some(
                    card::places(&self.config.url, self.config.card_url.as_deref())
                        .into_iter()
                        .next()?
                        .0,
                )
            })?,
            CorsTarget::Call(protocol) => {
                let Endpoint { protocol, mut url, .. } =
                    Endpoint::nearest(&state.endpoints, protocol)?.clone();
                if protocol.is_rest() {
                    let version = protocol.is_rest_03().then_some("v1");
                    url.path_segments_mut()
                        .ok()?
                        .pop_if_empty()
                        .extend(version)
                        .push("message:send");
                }
                url
            }
        };
        let headers = HeaderMap::from_iter(
            ASKED.into_iter().filter_map(|name| Some((name.clone(), browser.get(name)?.clone()))),
        );
        // A browser's preflight has no credentials.
        let transport = match verb {
            Method::OPTIONS => self.transport.without_credentials(),
            _ => Transport::clone(&self.transport),
        };
        let address = Address::new(&url).ok()?;
        let response = timeout(TIMEOUT, transport.send(verb, &address, || headers.clone(), &[]))
            .await
            .ok()?
            .ok()?;
        let answer = response.headers().iter().filter(|(name, _)| is_cors(name));
        Some((
            response.status(),
            answer.map(|(name, value)| (name.clone(), value.clone())).collect(),
        ))
    }
}
