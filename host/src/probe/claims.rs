//! Checks of what the card says in so many words.

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use http::header::{AUTHORIZATION, HeaderName};
use serde_json::json;
use tokio::time::timeout;
use url::Url;

use super::plan::Verdict::{self, Holds, Untested};
use super::samples;
use super::subject::{Said, Subject, Unauthorized};
use crate::a2a::card::{Card, Endpoint, Interface};
use crate::a2a::credentials;
use crate::a2a::media::Modality;
use crate::a2a::protocol::Method;
use crate::a2a::task_state::TaskState;
use crate::upstream::client;

const COMMON_TYPES: [&str; 4] = ["image/png", "image/jpeg", "audio/wav", "application/pdf"];

pub fn discovery(card: &Card, place: &Url) -> Result<Verdict> {
    ensure!(!card.interfaces().is_empty(), "the card at {} names no endpoint", place.path());
    Ok(Holds(format!("the card is at {}", place.path())))
}

/// Calls the URL just as the card gives it, as a client would.
pub async fn interface(subject: &Subject<'_>, interface: &Interface) -> Result<Verdict> {
    let Some(protocol) = interface.protocol else {
        return Ok(Untested("modalgate does not speak it".into()));
    };
    let url = interface.address(&subject.plan.url);
    let mut url = url.with_context(|| format!("{:?} is not a URL", interface.url))?;
    let (mut subject, shown) = (subject.clone(), url[..url::Position::AfterPath].to_owned());
    let is_elsewhere = url.origin() != subject.plan.url.origin();
    if is_elsewhere {
        subject.client.transport.credentials.clear();
    } else if let Some(query) = subject.plan.url.query() {
        url.set_query(Some(query));
    }
    let protocol = subject
        .plan
        .protocol
        .filter(|pinned| pinned.is_like(protocol) || (pinned.is_rest_03() && protocol.is_rest_03()))
        .unwrap_or(protocol);
    subject.endpoint = Endpoint { protocol, url, tenant: interface.tenant.clone() };
    if subject.plan.protocol.is_none() {
        subject.client.detect(&subject.card, &mut subject.endpoint).await;
    }
    match subject.converse(subject.greeting()).await {
        Err(error) if is_elsewhere && error.is::<Unauthorized>() => {
            Ok(Untested(format!("{shown} is on another origin, which gets no credentials")))
        }
        said => said.map(|_| Holds(format!("{shown} answers"))).with_context(|| shown.clone()),
    }
}

pub async fn streaming(subject: &Subject<'_>) -> Result<Verdict> {
    if !subject.card.claims("streaming") {
        return Ok(Untested("the card does not claim it".into()));
    }
    let mut stream = subject.call(Method::Stream, json!({ "message": subject.greeting() })).await?;
    let Said { response, reply: mut seen } = Said::first(&mut stream).await?.result()?;
    ensure!(stream.is_stream, "the reply is not an event stream");
    let (is_message, mut events) = (response["result"]["message"].is_object(), 1);
    ensure!(
        is_message || response["result"]["task"].is_object(),
        "the stream opens with neither a task nor a message"
    );
    // Only a task that has ended must close its stream.
    while !matches!(seen.state, Some(TaskState::InputRequired | TaskState::AuthRequired))
        && let Some((response, reply)) = stream.next().await?
    {
        client::check(&response)?;
        ensure!(
            !seen.state.is_some_and(TaskState::is_terminal) || reply.state == seen.state,
            "the stream goes on after the task has ended"
        );
        seen.absorb(reply);
        events += 1;
    }
    ensure!(is_message || seen.is_settled(), "the stream ended before the task did");
    Ok(Holds(format!("{events} event{}", if events == 1 { "" } else { "s" })))
}

pub async fn input_mode(subject: &Subject<'_>, mode: &str) -> Result<Verdict> {
    let Some((what, part)) = samples::for_mode(mode, subject.plan)? else {
        return Ok(Untested("there is no sample of it; give one with --sample".into()));
    };
    // A file alone leaves many agents with no question, but one that takes no text may refuse any.
    let takes_text = subject.card.input_modes.iter().any(|mode| samples::is_text(mode));
    let question =
        (takes_text && !samples::is_text(mode)).then(|| json!({ "text": subject.plan.texts.text }));
    subject.succeed(client::message(question.into_iter().chain([part]).collect())).await?;
    Ok(Holds(format!("it took {what}")))
}

/// Cards often list less than their agents take, and the proxy goes by the card.
pub async fn suggest_input_modes(subject: &Subject<'_>) -> Option<String> {
    let omitted =
        COMMON_TYPES.into_iter().filter(|it| !subject.card.accepts(Modality::of_file(it), it));
    let tries = omitted.map(async |mode| {
        matches!(timeout(subject.plan.timeout, input_mode(subject, mode)).await, Ok(Ok(Holds(_))))
            .then_some(mode)
    });
    let taken = Vec::from_iter(join_all(tries).await.into_iter().flatten());
    let declared = subject.card.input_modes.iter().map(String::as_str);
    let modes = Vec::from_iter(declared.chain(taken.iter().copied()));
    (!taken.is_empty()).then(|| {
        format!(
            "The agent also took {}, which its card omits and the proxy would turn into text. \
             If it understands them, set input_modes = {modes:?}",
            taken.join(", ")
        )
    })
}

pub async fn missing_credentials(subject: &Subject<'_>) -> Result<Verdict> {
    match (refusal(subject, None).await?, subject.card.demands_credentials()) {
        (Some(status), true) => Ok(Holds(format!("refused with HTTP {status}"))),
        (Some(status), false) => {
            bail!("the card demands none, but the agent answered HTTP {status}")
        }
        (None, true) => bail!("the card demands credentials, but the agent took a message without"),
        (None, false) => Ok(Holds("the card demands none, and none are needed".into())),
    }
}

pub async fn wrong_credentials(subject: &Subject<'_>) -> Result<Verdict> {
    if !subject.card.demands_credentials() {
        return Ok(Untested("the card demands none".into()));
    }
    let wrong = uuid::Uuid::new_v4().simple().to_string();
    let status = refusal(subject, Some(&wrong)).await?.context("the agent took a made-up token")?;
    Ok(Holds(format!("refused with HTTP {status}")))
}

/// Sends a message with this secret, or none, in place of the user's. None if it was taken.
async fn refusal(subject: &Subject<'_>, instead: Option<&str>) -> Result<Option<u16>> {
    let mut stranger = subject.clone();
    let (keys, url) = (&subject.card.key_headers, &subject.endpoint.url);
    let others = subject
        .client
        .transport
        .credentials
        .iter()
        .filter(|(name, _)| !credentials::in_request(name.as_str(), keys));
    stranger.client.transport.credentials =
        others.map(|(name, value)| (name.clone(), value.clone())).collect();
    let query = url.query().map(|query| credentials::removed_from_query(query, keys));
    stranger.endpoint.url.set_query(query.as_deref());
    if let Some(secret) = instead {
        let headers = &mut stranger.client.transport.credentials;
        headers.insert(AUTHORIZATION, format!("Bearer {secret}").parse()?);
        for name in keys.iter().filter_map(|name| name.parse::<HeaderName>().ok()) {
            headers.insert(name, secret.parse()?);
        }
        for (key, _) in url.query_pairs().filter(|(key, _)| credentials::in_request(key, keys)) {
            stranger.endpoint.url.query_pairs_mut().append_pair(&key, secret);
        }
    }
    match stranger.ask(Method::Send, json!({ "message": subject.greeting() })).await {
        Ok(said) => said
            .result()
            .map(|_| None)
            .context("the agent answered with an error, but not with HTTP 401 or 403"),
        Err(error) => error.downcast().map(|Unauthorized(status)| Some(status)),
    }
}
