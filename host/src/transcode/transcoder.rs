//! One configured transcoder: its back end, behind a bounded queue and a cache.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::backend::Backend;
use super::cache::Cache;
use super::error::Error;
use super::fetch::Fetcher;
use super::media_types;
use super::work::{self, Turns};
use crate::a2a::media::Modality;
use crate::a2a::part::{Content, Part};
use crate::config::{Limits, TranscoderConfig, TranscoderKind};
use crate::net::buffer;

pub const DEFAULT_QUEUE: u16 = 256;

#[derive(Clone)]
pub struct Transcript {
    pub text: Arc<str>,
    /// Of the part's decoded content, in hex, unless that was never at hand.
    pub sha256: Option<String>,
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
            TranscoderKind::Ocr | TranscoderKind::Document => (2, 60),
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
            (TranscoderKind::Document, _) => media_types::is_document(&part.media_type),
            (kind, _) => media_types::of(kind).any(|media_type| media_type == part.media_type),
        }
    }

    /// Those that it takes and that this build can read, as a card lists them.
    pub(super) fn media_types(&self) -> impl Iterator<Item = &'static str> {
        media_types::of(self.config.kind()).filter(|it| self.backend.missing(it).is_none())
    }

    pub(super) async fn transcode(
        &self,
        part: &Part,
        scope: &[u8],
        fetcher: &Fetcher,
        limits: &Limits,
    ) -> Result<Transcript, Error> {
        let work = async {
            let (content, digest) = read(part, fetcher).await?;
            let convert = self.backend.convert(content, &part.media_type, limits, &self.turns);
            let text = self
                .cache
                .get_or_make([&digest, part.media_type.as_bytes(), scope], convert)
                .await?;
            Ok(Transcript { text, sha256: Some(hex::encode(digest)) })
        };
        self.admit(work).await?
    }
}

/// In hex, the SHA-256 of a part's content, if the message holds that.
pub async fn digest(part: &Part) -> Option<String> {
    read_own(part).await.ok().map(|(_, digest)| hex::encode(digest))
}

/// A part's content and its SHA-256.
async fn read(part: &Part, fetcher: &Fetcher) -> Result<(Bytes, [u8; 32]), Error> {
    let Content::Url(url) = &part.content else { return read_own(part).await };
    let content = fetcher.fetch(url, &part.media_type).await?;
    work::decode(move |_| Ok(hashed(content))).await
}

async fn read_own(part: &Part) -> Result<(Bytes, [u8; 32]), Error> {
    match part.content.clone() {
        Content::Text(json) | Content::Data(json) => Ok(hashed(json)),
        Content::Inline(payload) => {
            work::decode(move |_| Ok(hashed(buffer::counted(payload.read(0, usize::MAX).into()))))
                .await
        }
        Content::Withheld(_) | Content::Url(_) => {
            Err(Error::Unreadable("its content was not kept".into()))
        }
    }
}

fn hashed(content: Bytes) -> (Bytes, [u8; 32]) {
    let digest = Sha256::digest(&content).into();
    (content, digest)
}
