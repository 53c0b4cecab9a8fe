//! One configured transcoder: its back end, behind a bounded queue and a cache.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::backend::Backend;
use super::bounds::Bounds;
use super::cache::Cache;
use super::error::Error;
use super::fetch::Fetcher;
use super::file::File;
use super::media_types::{self, PDF};
use super::work::Turns;
use crate::a2a::media::Modality;
use crate::a2a::part::Part;
use crate::config::{TranscoderConfig, TranscoderKind};

pub const DEFAULT_QUEUE: u16 = 256;

#[derive(Clone)]
pub struct Transcript {
    pub text: Arc<str>,
    /// Of the part's decoded content, in hex, unless that was never at hand.
    pub sha256: Option<String>,
    /// False for one from the cache.
    pub is_new: bool,
}

pub struct Transcoder {
    pub name: String,
    pub(super) config: TranscoderConfig,
    pub backend: Backend,
    timeout: Duration,
    /// Room for the parts being worked on and those that wait.
    admitted: Semaphore,
    concurrency: usize,
    turns: Turns,
    cache: Cache,
}

impl Transcoder {
    pub(super) fn new(name: &str, config: &TranscoderConfig) -> anyhow::Result<Self> {
        // One model call already spreads over every core.
        let (concurrency, timeout) = match config.kind() {
            TranscoderKind::Whisper | TranscoderKind::Caption => (1, 600),
            TranscoderKind::Ocr | TranscoderKind::Document => (2, 300),
            TranscoderKind::Json => (1, 60),
            TranscoderKind::OpenAi => (32, 120),
            TranscoderKind::Agent => (32, 300),
        };
        let concurrency = usize::from(config.concurrency.unwrap_or(concurrency));
        Ok(Self {
            name: name.to_owned(),
            config: config.clone(),
            backend: Backend::new(config)?,
            timeout: config.timeout.unwrap_or(Duration::from_secs(timeout)),
            admitted: Semaphore::new(
                concurrency + usize::from(config.queue.unwrap_or(DEFAULT_QUEUE)),
            ),
            concurrency,
            turns: Turns::new(concurrency),
            cache: Cache::default(),
        })
    }

    /// How many parts it is working on, how many wait, and how many may.
    pub fn load(&self) -> [usize; 3] {
        let queue = usize::from(self.config.queue.unwrap_or(DEFAULT_QUEUE));
        let in_hand = self.concurrency + queue - self.admitted.available_permits();
        [in_hand.min(self.concurrency), in_hand.saturating_sub(self.concurrency), queue]
    }

    /// Whether one more part would start at once.
    pub fn has_room(&self) -> bool {
        self.load()[0] < self.concurrency
    }

    /// The agent or group that it consults, if any.
    pub fn specialist(&self) -> Option<&str> {
        self.config.agent.as_deref()
    }

    /// Gives `work` a place in the queue, and the deadline.
    pub async fn admit<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let _place = self.admitted.try_acquire().map_err(|_| Error::Busy)?;
        tokio::time::timeout(self.timeout, work).await.map_err(|_| {
            let (timeout, name) = (humantime::format_duration(self.timeout), &self.name);
            Error::Failed(format!("it timed out after {timeout} (transcoders.{name}.timeout)"))
        })
    }

    /// Waits until fewer than `concurrency` parts are being worked on.
    pub async fn turn(&self) -> OwnedSemaphorePermit {
        self.turns.turn().await
    }

    pub(super) fn takes(&self, part: &Part) -> bool {
        match (self.config.kind(), part.modality) {
            (TranscoderKind::Agent, modality) => modality != Modality::Text,
            (TranscoderKind::Json, modality) => modality == Modality::Data,
            (_, Modality::Text | Modality::Data) => false,
            (TranscoderKind::Document, _) if media_types::is_text(&part.media_type) => true,
            (TranscoderKind::Document, _) if part.untyped_link().is_some() => true,
            (kind, _) if media_types::is_common(kind, &part.media_type) => true,
            // Where nothing could read one of the others, it goes to the agent as it is.
            (kind, _) => {
                media_types::is_other(kind, &part.media_type) && self.backend.missing(PDF).is_none()
            }
        }
    }

    /// Those that it takes and that this build can read, as a card lists them.
    pub(super) fn media_types(&self) -> impl Iterator<Item = &'static str> {
        media_types::of(self.config.kind()).filter(|it| self.backend.missing(it).is_none())
    }

    /// A clip's words with their times. None unless it is an embedded Whisper.
    #[cfg(feature = "media")]
    #[cfg_attr(not(feature = "models"), expect(unused_variables))]
    pub(super) async fn timed_words(
        &self,
        clip: File,
        bounds: Bounds,
    ) -> Result<Option<super::words::Words>, Error> {
        match &self.backend {
            #[cfg(feature = "models")]
            Backend::Whisper(whisper) => {
                self.admit(whisper.words(clip, bounds, &self.turns)).await?.map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) async fn transcode(
        &self,
        part: &Part,
        scope: &[u8],
        fetcher: &Fetcher,
        bounds: Bounds,
    ) -> Result<Transcript, Error> {
        let work = async {
            let (file, digest) = File::of(part, fetcher).await?;
            let (parameters, language) = (file.parameters.clone(), self.config.language.clone());
            let media_type = file.media_type.clone();
            let key = [&digest, media_type.as_bytes(), parameters.as_bytes(), scope];
            let transcode = self.backend.transcode(file, bounds, language, &self.turns);
            let (text, is_new) = self.cache.get_or_make(key, transcode).await?;
            Ok(Transcript { text, sha256: Some(hex::encode(digest)), is_new })
        };
        self.admit(work).await?
    }
}
