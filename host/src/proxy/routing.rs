//! Asks the policy about a message, and does to each part what the plan says.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::HeaderMap;

use tracing::Instrument;

use super::agent::Agent;
use super::fault::Fault;
use super::headers;
use super::record::Record;
use super::snapshot::{Installed, Routing};
use crate::a2a::error::excerpt;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::splice::Provenance;
use crate::policy::{self, Action, Candidate, Decision, Failure, Question};
use crate::transcode::{Choice, Transcoder};

pub type Plan = policy::Plan<Arc<Transcoder>>;

/// So that one message with many files cannot fill a transcoder's queue by itself.
const PARTS_AT_ONCE: usize = 16;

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
    question: &Arc<Question>,
    record: &mut Record,
) -> Result<Plan, Fault> {
    let span = tracing::error_span!("request", id = record.id);
    let mut deciding = &routing.policy;
    let mut decision = ask(deciding, &routing.transcoders, question).instrument(span.clone()).await;
    if let (Err(_), Some(fallback)) = (&decision, &routing.fallback) {
        deciding = fallback;
        decision = ask(deciding, &routing.transcoders, question).instrument(span).await;
    }
    record.policy = Some(deciding.version.clone());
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

async fn ask(
    policy: &Installed,
    transcoders: &Choice,
    question: &Arc<Question>,
) -> Result<Decision<Arc<Transcoder>>, Failure> {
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
    // A quick answer from the cache would tell one caller what another has sent.
    let credentials =
        question.headers.iter().filter(|(name, _)| question.is_credential(name.as_str()));
    let scope = &credentials.map(|(_, value)| value.as_bytes()).collect::<Vec<_>>().join(&b'\n');
    let steps = stream::iter(0..plan.actions.len()).map(|index| async move {
        let part = &question.message.parts[index];
        let parts = match &plan.actions[index] {
            Action::Native => vec![part.json()],
            Action::Transcode(with) => {
                vec![transcode(&routing.transcoders, with, index, part, scope).await?]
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
) -> Result<Bytes, Fault> {
    let transcript = choice.transcode(with, part, scope).await.map_err(|error| {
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
