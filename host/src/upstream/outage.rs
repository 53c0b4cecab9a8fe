//! Keeps a sick agent out of groups with failover, until a probe finds it well again.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use tokio::time::{sleep, timeout};

use super::agent::Agent;
use super::error::{AgentProblem, sickness_in};
use super::grpc::GrpcRequest;
use super::health::{HealthStats, STRIKES};
use super::transport::Transport;
use crate::a2a::call::Call;
use crate::a2a::card::{self, Endpoint};
use crate::a2a::envelope::Envelope;
use crate::a2a::ids::Ids;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::reply::Reply;
use crate::a2a::translate::Translator;
use crate::a2a::{VERSION_HEADER, rest};
use crate::net::body::{self, Room};
use crate::net::client::Address;
use crate::net::headers::JSON;

/// Between two probes. The first pause doubles with each outage that follows another at once, up to the longest.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);
const TIMEOUT: Duration = Duration::from_secs(5);

impl Agent {
    /// Whether the place where its calls go takes a connection. The error is its cause.
    pub async fn check_connection(&self) -> Result<(), String> {
        let address = Address::new(&self.probed().url).map_err(|error| error.to_string())?;
        self.transport.client.check_connection(&address).await
    }

    /// Finds out what traffic may not show. It sends a request only to an agent that has given cause for doubt.
    pub async fn check(&self) -> Option<AgentProblem> {
        let mut problem = self.check_connection().await.err().map(AgentProblem::Unreachable);
        let is_doubtful = self.stats.with_signs(|it| it.failures > 0 || it.is_silent(1))
            || matches!(
                self.card_state().problem,
                Some(AgentProblem::Timeout(_) | AgentProblem::CardUnavailable(_))
            );
        if problem.is_none() && is_doubtful {
            problem = probe(&self.transport, &self.probed()).await;
        }
        self.stats.with_signs(|signs| signs.checked.clone_from(&problem));
        problem
    }

    /// Leaves it out if its messages show that it is sick, and probes it if they have long had no answer.
    pub fn review(&self) {
        let (is_sick, is_silent) =
            self.stats.with_signs(|it| (it.failures >= STRIKES, it.is_silent(STRIKES)));
        if is_sick {
            leave_out(&self.name, &self.stats);
        }
        if (is_sick || is_silent) && !self.stats.is_watched.swap(true, Ordering::Relaxed) {
            let transport = Arc::downgrade(&self.transport);
            tokio::spawn(watch(self.name.clone(), self.stats.clone(), transport, self.probed()));
        }
    }

    fn probed(&self) -> Endpoint {
        let own =
            || Endpoint { protocol: Protocol::V1, url: (*self.config.url).clone(), tenant: None };
        self.card_state().endpoints.first().cloned().unwrap_or_else(own)
    }
}

fn leave_out(agent: &str, stats: &HealthStats) {
    if !stats.set_down(true) {
        let cause = stats.with_signs(|signs| {
            signs.outages += 1;
            signs.problem.as_ref().map(ToString::to_string)
        });
        tracing::warn!(agent, cause, "the agent is down, and is left out until it answers again");
    }
}

/// A reload that replaces the agent ends it, and so gives the agent a fresh start.
async fn watch(
    agent: String,
    stats: Arc<HealthStats>,
    transport: Weak<Transport>,
    endpoint: Endpoint,
) {
    if stats.is_down() {
        let doublings = stats.with_signs(|it| it.outages).clamp(1, 16) - 1;
        sleep(LONGEST_PAUSE.min(PAUSE * (1 << doublings))).await;
    }
    while let Some(transport) = transport.upgrade()
        && let Some(problem) = probe(&transport, &endpoint).await
    {
        stats.with_signs(|signs| signs.problem = Some(problem));
        leave_out(&agent, &stats);
        sleep(PAUSE).await;
    }
    // A probe is no message, so the next message that fails still follows the earlier ones.
    stats.with_signs(|signs| {
        (signs.failures, signs.unanswered, signs.checked) =
            (signs.failures.min(STRIKES - 1), None, None);
    });
    if stats.set_down(false) {
        tracing::info!(agent, "the agent answers again");
    }
    stats.is_watched.store(false, Ordering::Relaxed);
}

/// Asks for a task that does not exist. That takes the way of a message, which a request for the card may not.
async fn probe(transport: &Transport, endpoint: &Endpoint) -> Option<AgentProblem> {
    let (protocol, request) = (endpoint.protocol.as_json(), question(endpoint)?);
    let headers = || {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
        protocol.version().map(|it| headers.insert(VERSION_HEADER, HeaderValue::from_static(it)));
        headers
    };
    let asked = async {
        let mut response = match endpoint.protocol {
            Protocol::Grpc => {
                let grpc =
                    GrpcRequest::new(&request.body).await.map_err(AgentProblem::Malformed)?;
                grpc.send(transport, &endpoint.url, headers, bytesize::ByteSize(card::MAX_BYTES))
                    .await?
            }
            _ => {
                let address = Address::new(&request.url(&endpoint.url, None, &[]))?;
                let verb = request.verb.parse().expect("the routes' verbs are valid");
                transport.send(verb, &address, headers, &request.body).await?
            }
        };
        let answer =
            body::read(response.body_mut(), card::MAX_BYTES, Room::Unlimited, TIMEOUT).await;
        // In REST, the answer to this question is a 404 in any form.
        let is_a2a =
            protocol.is_rest() || Reply::parse(&answer.unwrap_or_default(), protocol).is_some();
        Ok(sickness_in(response.status(), is_a2a))
    };
    timeout(TIMEOUT, asked)
        .await
        .unwrap_or(Err(AgentProblem::Timeout(TIMEOUT)))
        .unwrap_or_else(Some)
}

fn question(Endpoint { protocol, tenant, .. }: &Endpoint) -> Option<rest::Request> {
    let (envelope, ids) = (Envelope::own(), Ids::default().or_new());
    let call =
        Call::compose(&envelope, Method::Get, serde_json::json!({ "id": ids.task }).into()).ok()?;
    Translator::new(&call, &envelope, protocol.as_json(), &ids, tenant.as_deref()).get().ok()
}
