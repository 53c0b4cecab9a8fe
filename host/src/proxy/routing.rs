//! Asks the policy about a message, and does to each part what the plan says.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::HeaderMap;

use tracing::Instrument;

use super::agent::Agent;
use super::fault::Fault;
use super::metrics::Metrics;
use super::record::Record;
use super::snapshot::{Installed, Route, Routing};
use super::{headers, shadow};
use crate::a2a::error::excerpt;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::splice::Provenance;
use crate::policy::{self, Action, Candidate, Decision, Failure, Question};
use crate::transcode::{Choice, Transcoder};

pub type Plan = policy::Plan<Arc<Transcoder>>;
pub type Answer = Result<Decision<Arc<Transcoder>>, Failure>;

/// So that one message with many files cannot fill a transcoder's queue by itself.
const PARTS_AT_ONCE: usize = 16;

/// The routing of the message's arm, or the agent's own outside an experiment.
pub async fn assign<'a>(route: &'a Route, caller: &HeaderMap, record: &mut Record) -> &'a Routing {
    let Some(trial) = &route.trial else { return &route.routing };
    let gateway = &record.gateway;
    let assignment =
        gateway.assigner.assign(&gateway.store, &trial.design, &record.decision, caller).await;
    &trial.arms[record.assignment.insert(assignment).index]
}

pub async fn question(
    agent: &Agent,
    routing: &Routing,
    message: &Arc<Message>,
    caller: &Arc<HeaderMap>,
) -> Result<Arc<Question>, Fault> {
    let priority = message.priority(headers::text(caller, headers::PRIORITY).as_deref())?;
    Ok(Arc::new(Question {
        candidates: vec![Candidate { name: agent.name.clone(), card: agent.card().await? }],
        transcodable: message
            .parts
            .iter()
            .map(|part| routing.transcoders.can_transcode(part))
            .collect(),
        priority,
        message: message.clone(),
        headers: caller.clone(),
    }))
}

/// A refusal is an answer, so only a failure leads to the fallback.
pub async fn decide(
    routing: &Routing,
    shadow: Option<&Installed>,
    question: &Arc<Question>,
    record: &mut Record,
) -> Result<Plan, Fault> {
    let (span, gateway) =
        (tracing::error_span!("request", id = record.id()), record.gateway.clone());
    record.decision.priority = question.priority;
    let mut deciding = &routing.policy;
    let mut decision =
        timed(deciding, routing, question, &gateway.metrics).instrument(span.clone()).await;
    if let (Err(failure), Some(fallback)) = (&decision, &routing.fallback) {
        record.decision.fell_back = Some(format!("{} failed: {failure}", deciding.version.label));
        deciding = fallback;
        decision = timed(deciding, routing, question, &gateway.metrics).instrument(span).await;
    }
    record.decision.policy = Some(deciding.version.label.clone());
    record.shadow = shadow.map(|shadow| shadow::start(shadow, routing, question, &decision));
    let policy = || deciding.version.label.clone();
    match decision {
        Ok(Decision::Forward(plan)) => {
            record.plan(&plan);
            Ok(plan)
        }
        Ok(Decision::Reject(refusal)) => Err(Fault::Refused { policy: policy(), refusal }),
        Err(failure) => Err(Fault::Policy { policy: policy(), failure }),
    }
}

async fn timed(
    policy: &Installed,
    routing: &Routing,
    question: &Arc<Question>,
    metrics: &Metrics,
) -> Answer {
    let started = Instant::now();
    let answer = ask(policy, &routing.transcoders, question).await;
    metrics.decided(&policy.at.policy, &answer, started.elapsed());
    answer
}

pub async fn ask(policy: &Installed, transcoders: &Choice, question: &Arc<Question>) -> Answer {
    policy.version.route(question, &policy.at, |part, name| transcoders.find(part, name)).await
}

/// The parts to forward, as JSON, or none when the plan changes nothing.
pub async fn carry_out(
    routing: &Routing,
    plan: &Plan,
    question: &Question,
    record: &mut Record,
) -> Result<Option<Vec<Bytes>>, Fault> {
    if plan.actions.iter().all(|action| matches!(action, Action::Native)) {
        return Ok(None);
    }
    // A quick answer from the cache would tell one caller what another has sent, and let one
    // arm's work shorten another's latency.
    let credentials =
        question.headers.iter().filter(|(name, _)| question.is_credential(name.as_str()));
    let arm = record.assignment.as_ref().map_or("", |assignment| assignment.arm());
    let scope = credentials.map(|(_, value)| value.as_bytes()).chain([arm.as_bytes()]);
    let (scope, metrics) = (&scope.collect::<Vec<_>>().join(&b'\n'), &record.gateway.metrics);
    let steps = stream::iter(0..plan.actions.len()).map(|index| async move {
        let part = &question.message.parts[index];
        let parts = match &plan.actions[index] {
            Action::Native => vec![part.json()],
            Action::Transcode(with) => {
                vec![transcode(&routing.transcoders, with, index, part, scope, metrics).await?]
            }
            Action::Replace(text) => vec![part.as_text(text, None)],
            Action::Rewrite(parts) => parts.iter().map(Part::json).collect(),
            Action::Omit => Vec::new(),
        };
        Ok::<_, Fault>((index, parts))
    });
    // Unordered, so that the first failure ends the others at once.
    let started = Instant::now();
    let done = steps.buffer_unordered(PARTS_AT_ONCE).try_collect::<Vec<_>>().await;
    record.transcoding = started.elapsed();
    let mut done = done?;
    done.sort_by_key(|(index, _)| *index);
    Ok(Some(done.into_iter().flat_map(|(_, parts)| parts).collect()))
}

async fn transcode(
    choice: &Choice,
    with: &Transcoder,
    index: usize,
    part: &Part,
    scope: &[u8],
    metrics: &Metrics,
) -> Result<Bytes, Fault> {
    let started = Instant::now();
    let transcript = choice.transcode(with, part, scope).await;
    metrics.transcoded(&with.name, transcript.is_ok(), started.elapsed());
    let transcript = transcript.map_err(|error| {
        let name = part.filename.as_ref().map(|name| format!("{:?}, ", excerpt(name, 120)));
        let part = format!("part {index} ({}{})", name.unwrap_or_default(), part.media_type);
        Fault::Transcode { part, transcoder: with.name.clone(), error }
    })?;
    let provenance = Provenance {
        source_media_type: &part.media_type,
        filename: part.filename.as_deref(),
        sha256: &transcript.sha256,
        transcoder: &with.name,
    };
    Ok(part.as_text(&transcript.text, Some(&provenance)))
}
