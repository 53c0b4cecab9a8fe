//! Transcodes one message's parts: those that its policy asks about, and those that the plan names.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::Gateway;
use super::collected::Collected;
use super::fault::Fault;
use super::routing::Course;
use super::trace::Span;
use super::visit::Visit;
use crate::a2a::credentials;
use crate::a2a::error::excerpt;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::splice::{Provenance, Written};
use crate::policy::{Action, Plan};
use crate::transcode::{self, Choice, Transcoder, Transcript};

/// So that one message with many files cannot fill a transcoder's queue by itself.
const PARTS_AT_ONCE: usize = 16;

type Consulted = Arc<OnceCell<Result<Transcript, Arc<Fault>>>>;

pub struct Transcoding {
    pub gateway: Arc<Gateway>,
    pub visit: Visit,
    pub course: Course,
    pub message: Arc<Message>,
    pub request_id: String,
    pub span: Span,
    /// Takes the decisions of its consultations.
    pub decisions: Arc<Collected>,
    /// By part and transcoder, so that a specialist whom the policy asked is not asked again.
    pub consulted: Mutex<BTreeMap<(usize, String), Consulted>>,
}

impl Transcoding {
    pub fn transcoders(&self) -> &Choice {
        &self.course.routing.transcoders
    }

    /// The parts to forward.
    pub async fn carry_out(&self, plan: &Plan) -> Result<Vec<Written>, Fault> {
        let steps = stream::iter(0..plan.actions.len()).map(|index| async move {
            let part = &self.message.parts[index];
            let parts = match &plan.actions[index] {
                Action::Native => vec![part.written()],
                Action::Transcode(with) => vec![self.text_part(index, with).await?],
                Action::Replace(text) => vec![part.as_text(text, None)],
                Action::Rewrite(parts) => parts.iter().map(Part::written).collect(),
                Action::Omit => Vec::new(),
            };
            Ok::<_, Fault>((index, parts))
        });
        // Unordered, so that the first failure ends the others at once.
        let mut done = steps.buffer_unordered(PARTS_AT_ONCE).try_collect::<Vec<_>>().await?;
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().flat_map(|(_, parts)| parts).collect())
    }

    /// Loads the models that the plan needs, a specialist's included.
    pub async fn rehearse(&self, plan: &Plan) -> Result<(), Fault> {
        for (index, action) in plan.actions.iter().enumerate() {
            let Action::Transcode(with) = action else { continue };
            let transcoder = self.find(index, with)?;
            match transcoder.specialist() {
                Some(specialist) => {
                    self.errand(index, specialist)?.rehearse(self.gateway.clone()).await?
                }
                None => {
                    transcoder.warm_up().await.map_err(|error| self.fault(index, with, error))?
                }
            }
        }
        Ok(())
    }

    pub async fn transcript(&self, index: usize, with: &str) -> Result<Transcript, Fault> {
        let transcoder = self.find(index, with)?;
        let (span, started) = (self.span.child("transcoder"), Instant::now());
        span.set("modalgate.transcoder", with);
        span.set("modalgate.modality", self.message.parts[index].modality.name());
        let observe = |transcript: &Result<Transcript, Fault>| {
            self.gateway.metrics.transcoded(with, transcript.is_ok(), started.elapsed());
            span.end(transcript.as_ref().err().map(Fault::reason));
        };
        let Some(specialist) = transcoder.specialist() else {
            let part = &self.message.parts[index];
            let transcript = self.transcoders().transcode(&transcoder, part, &self.scope()).await;
            let transcript = transcript.map_err(|error| self.fault(index, with, error));
            observe(&transcript);
            return transcript;
        };
        let consulted = {
            let mut consulted = self.consulted.lock().unwrap_or_else(PoisonError::into_inner);
            consulted.entry((index, with.to_owned())).or_default().clone()
        };
        let consult = async || {
            let answer = self.consult(index, &transcoder, specialist, &span).await;
            observe(&answer);
            answer.map_err(Arc::new)
        };
        consulted.get_or_init(consult).await.clone().map_err(|cause| Fault::Consultation {
            part: self.name_of(index),
            specialist: specialist.to_owned(),
            cause,
        })
    }

    async fn text_part(&self, index: usize, with: &str) -> Result<Written, Fault> {
        let (part, transcript) = (&self.message.parts[index], self.transcript(index, with).await?);
        let provenance = Provenance {
            source_media_type: &part.media_type,
            filename: part.filename.as_deref(),
            sha256: transcript.sha256.as_deref(),
            transcoder: with,
            agent: self.transcoders().named(with).and_then(|it| it.specialist()),
        };
        Ok(part.as_text(&transcript.text, Some(&provenance)))
    }

    fn find(&self, index: usize, with: &str) -> Result<Arc<Transcoder>, Fault> {
        let found = self.transcoders().find(&self.message.parts[index], Some(with));
        found.map_err(|why| self.fault(index, with, transcode::Error::Failed(why)))
    }

    /// The caller and the arm. A quick answer from the cache would tell one caller what another
    /// has sent, and let one arm's work shorten another's latency.
    fn scope(&self) -> Vec<u8> {
        let Visit { caller, headers, .. } = &self.visit;
        let cards = self.visit.members().filter_map(|it| it.known().card.clone());
        let keys = Vec::from_iter(cards.flat_map(|card| card.key_headers.clone()));
        // A JWT changes from call to call, so a verified caller goes by its name.
        let credentials = headers
            .iter()
            .filter(|(name, _)| caller.is_none() && credentials::in_request(name.as_str(), &keys));
        let name = caller.as_ref().map_or("", |caller| &caller.name);
        let fields = [name, &self.course.scope].map(str::as_bytes);
        Vec::from_iter(credentials.map(|(_, value)| value.as_bytes()).chain(fields)).join(&b'\n')
    }

    fn fault(&self, index: usize, with: &str, error: transcode::Error) -> Fault {
        Fault::Transcode { part: self.name_of(index), transcoder: with.to_owned(), error }
    }

    fn name_of(&self, index: usize) -> String {
        let part = &self.message.parts[index];
        let name = part.filename.as_ref().map(|name| format!("{:?}, ", excerpt(name, 120)));
        format!("part {index} ({}{})", name.unwrap_or_default(), part.media_type)
    }
}
