//! Transcodes one message's parts: those that its policy asks about, and those that the plan names.

use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Gateway;
use super::fault::Fault;
use crate::a2a::error::excerpt;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::splice::{Provenance, Written};
use crate::policy::{Action, Plan};
use crate::transcode::{self, Choice, Transcript};

/// So that one message with many files cannot fill a transcoder's queue by itself.
const PARTS_AT_ONCE: usize = 16;

pub struct Transcoding {
    pub gateway: Arc<Gateway>,
    pub message: Arc<Message>,
    pub transcoders: Choice,
    /// The caller and the arm. A quick answer from the cache would tell one caller what another
    /// has sent, and let one arm's work shorten another's latency.
    pub scope: Vec<u8>,
}

impl Transcoding {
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

    pub async fn transcript(
        &self,
        index: usize,
        with: &str,
    ) -> Result<Transcript, transcode::Error> {
        let (part, started) = (&self.message.parts[index], Instant::now());
        let transcoder =
            self.transcoders.find(part, Some(with)).map_err(transcode::Error::Failed)?;
        let transcript = self.transcoders.transcode(&transcoder, part, &self.scope).await;
        self.gateway.metrics.transcoded(with, transcript.is_ok(), started.elapsed());
        transcript
    }

    async fn text_part(&self, index: usize, with: &str) -> Result<Written, Fault> {
        let part = &self.message.parts[index];
        let transcript = self.transcript(index, with).await.map_err(|error| {
            let name = part.filename.as_ref().map(|name| format!("{:?}, ", excerpt(name, 120)));
            let part = format!("part {index} ({}{})", name.unwrap_or_default(), part.media_type);
            Fault::Transcode { part, transcoder: with.to_owned(), error }
        })?;
        let provenance = Provenance {
            source_media_type: &part.media_type,
            filename: part.filename.as_deref(),
            sha256: &transcript.sha256,
            transcoder: with,
        };
        Ok(part.as_text(&transcript.text, Some(&provenance)))
    }
}
