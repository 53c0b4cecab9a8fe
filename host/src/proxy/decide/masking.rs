//! Reads one message's files for its policy, and masks them as the plan says.

use std::sync::Arc;

use super::transcoding::{Transcoding, renamed};
use crate::a2a::card::Card;
use crate::a2a::media::{self, Mask};
use crate::a2a::part::{Content, Part};
use crate::a2a::splice::{Provenance, Written};
use crate::proxy::error::ProxyError;
use crate::transcode::{self, Masked, Source, Words};

/// What the receiver is told of a file that cannot go as one, and has no words.
const NO_WORDS: &str = "(The file could not be passed on, and contains no readable text.)";

impl Transcoding {
    /// The words in a file or, where their places cannot be found, its transcript.
    pub async fn file_text(&self, index: usize) -> Result<&(Arc<Words>, bool), ProxyError> {
        let read = async || {
            if let Some(source) = self.source(index).await? {
                let span = self.span.child("file-text");
                let words =
                    self.transcoders().words(source).await.map_err(|it| self.unmasked(index, it));
                span.end(words.as_ref().err().map(ProxyError::reason));
                if let Some(words) = words? {
                    return Ok((words, true));
                }
            }
            let usual = self.transcoders().find(&self.message.parts[index], None);
            let usual =
                usual.map_err(|why| self.unmasked(index, transcode::Error::Unreadable(why)))?;
            let text = self.transcript(index, &usual.name).await?.text;
            Ok((Words::without_places(text.to_string()).into(), false))
        };
        self.readings[index].words.get_or_try_init(read).await
    }

    /// `part` is the one at `index`, with its fields as the plan has left them. `card` is its receiver's.
    pub async fn masked(
        &self,
        index: usize,
        part: &Part,
        masks: &[Mask],
        card: &Card,
    ) -> Result<Written, ProxyError> {
        // A file that nobody has read only loses its hidden data.
        let (words, has_places) =
            self.readings[index].words.get().cloned().unwrap_or((Arc::default(), true));
        let masks = words.with_covered(masks);
        if let Some(source) = self.source(index).await?.filter(|_| has_places) {
            let other_type = transcode::conversions(part)
                .iter()
                .copied()
                .find(|it| card.accepts(part.modality, it));
            let span = self.span.child("masking");
            let masked = self.transcoders().mask(source, words, masks.clone(), other_type).await;
            span.end(masked.as_ref().err().map(|_| "NOT_MASKED"));
            match masked {
                Ok(masked) => return Ok(as_file(part, source, masked)),
                Err(busy @ transcode::Error::Busy) => return Err(self.unmasked(index, busy)),
                Err(cause) => {
                    let id = self.context.id.as_str();
                    tracing::warn!(id, part = index, %cause, "a file goes as masked text");
                }
            }
        }
        let text = self.file_text(index).await?.0.masked_text(&masks);
        Ok(part
            .as_text(if text.is_empty() { NO_WORDS } else { &text }, Some(&Provenance::of(part))))
    }

    async fn source(&self, index: usize) -> Result<Option<&Source>, ProxyError> {
        let get = async || {
            let _download = self.turn_to_download(index).await;
            self.transcoders().source(&self.message.parts[index], &self.cache_scope()).await
        };
        let source = self.readings[index].source.get_or_try_init(get).await;
        source.map(Option::as_ref).map_err(|error| self.unmasked(index, error))
    }

    fn unmasked(&self, index: usize, error: transcode::Error) -> ProxyError {
        self.error(index, "mask", error)
    }
}

/// It names no digest of the original, from which the masked digits could be guessed.
fn as_file(part: &Part, source: &Source, masked: Masked) -> Written {
    let (content, media_type) = match masked {
        Masked::File(content, media_type) => (content, media_type),
        // A link could lead the receiver to another file than the one that was read.
        Masked::Unchanged if matches!(&part.content, Content::Url(url) if !media::is_data_url(url)) =>
        {
            let parameters = Some(&source.file.parameters).filter(|it| !it.is_empty());
            (
                source.file.content.clone(),
                format!(
                    "{}{}",
                    part.media_type,
                    parameters.map_or(String::new(), |it| format!(";{it}"))
                ),
            )
        }
        Masked::Unchanged => return part.written(),
    };
    let essence = media::canonical(&media_type);
    let is_converted = essence != part.media_type && essence != source.file.media_type;
    let name = part
        .filename
        .as_ref()
        .map(|it| if is_converted { renamed(it, None, &essence) } else { it.clone() });
    // The receiver knows the type by the sender's spelling.
    let media_type =
        if is_converted { media_type } else { media_type.replacen(&essence, &part.media_type, 1) };
    part.as_file(&content, &media_type, name.as_deref(), &Provenance::of(part))
}
