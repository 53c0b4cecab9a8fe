//! Turns parts into text: one file for each back end, behind a bounded queue and a cache.
//!
//! Depends on `a2a` and `config`.

pub mod audio;
mod cache;
mod caption;
mod choice;
pub mod document;
mod fetch;
mod hub;
mod ocr;
mod openai;
pub mod picture;
mod transformer;
mod whisper;
mod work;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use choice::{Choice, Transcoders};
pub use hub::ModelFiles;
pub use ocr::is_installed as ocr_is_installed;

use crate::a2a::media::Modality;
use crate::a2a::part::{Content, Part};
use crate::config::{Limits, TranscoderConfig, TranscoderKind};
use cache::Cache;
use fetch::Fetcher;
use work::Turns;

/// What the agent is told of a clip in which nobody speaks.
const NO_SPEECH: &str = "(The audio contains no speech.)";

pub const DEFAULT_QUEUE: u16 = 256;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The part is at fault.
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    OverLimit(String),
    #[error("its URL was not fetched: {0}")]
    Fetch(String),
    /// The transcoder is at fault.
    #[error("{0}")]
    Failed(String),
    #[error("cannot reach the server: {0}")]
    Unreachable(String),
    #[error("its queue is full")]
    Busy,
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

#[derive(Clone)]
pub struct Transcript {
    pub text: Arc<str>,
    /// Of the part's decoded content, in hex, unless that was never at hand.
    pub sha256: Option<String>,
}

pub struct Transcoder {
    pub name: String,
    config: TranscoderConfig,
    backend: Backend,
    timeout: Duration,
    /// Room for the parts being worked on and those that wait.
    admitted: Semaphore,
    concurrency: usize,
    turns: Turns,
    cache: Cache,
}

enum Backend {
    Whisper(whisper::Whisper),
    Caption(caption::Caption),
    Ocr,
    Document,
    Json,
    OpenAi(Box<openai::OpenAi>),
    /// The proxy consults it, since that takes a policy.
    Specialist,
}

impl Transcoder {
    fn new(name: &str, config: &TranscoderConfig) -> anyhow::Result<Self> {
        // One model call already spreads over every core.
        let (backend, concurrency, timeout) = match config.kind() {
            TranscoderKind::Whisper => (Backend::Whisper(whisper::Whisper::new(config)), 1, 600),
            TranscoderKind::Caption => (Backend::Caption(caption::Caption::new(config)), 1, 600),
            TranscoderKind::Ocr => (Backend::Ocr, 2, 60),
            TranscoderKind::Document => (Backend::Document, 2, 60),
            TranscoderKind::Json => (Backend::Json, 1, 60),
            TranscoderKind::OpenAi => {
                (Backend::OpenAi(openai::OpenAi::new(config)?.into()), 32, 120)
            }
            TranscoderKind::Agent => (Backend::Specialist, 32, 300),
        };
        let concurrency = usize::from(config.concurrency.unwrap_or(concurrency));
        Ok(Self {
            name: name.to_owned(),
            config: config.clone(),
            backend,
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

    /// The embedded model that this transcoder runs, if any.
    pub fn model(&self) -> Option<&ModelFiles> {
        match &self.backend {
            Backend::Whisper(whisper) => Some(whisper.files()),
            Backend::Caption(caption) => Some(caption.files()),
            _ => None,
        }
    }

    /// The agent or group that it consults, if any.
    pub fn specialist(&self) -> Option<&str> {
        self.config.agent.as_deref()
    }

    /// Loads its model now, if it has one, and not when the first part comes.
    pub async fn warm_up(&self) -> Result<(), Error> {
        match &self.backend {
            Backend::Whisper(whisper) => Ok(whisper.load().await?),
            Backend::Caption(caption) => Ok(caption.load().await?),
            _ => Ok(()),
        }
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

    /// The media types that it takes, as a card lists them.
    fn media_types(&self) -> impl Iterator<Item = &'static str> {
        let lists: [&[&str]; 2] = match self.backend {
            Backend::Whisper(_) => [&audio::MEDIA_TYPES, &[]],
            Backend::Caption(_) | Backend::Ocr => [&picture::MEDIA_TYPES, &[]],
            Backend::Document => [&document::MEDIA_TYPES, &[]],
            Backend::Json => [&["application/json"], &[]],
            Backend::Specialist => [&[], &[]],
            Backend::OpenAi(_) => [&audio::MEDIA_TYPES, &picture::MEDIA_TYPES],
        };
        lists.into_iter().flatten().copied()
    }

    fn takes(&self, part: &Part) -> bool {
        match (&self.backend, part.modality) {
            (Backend::Specialist, modality) => modality != Modality::Text,
            (Backend::Json, modality) => modality == Modality::Data,
            (_, Modality::Text | Modality::Data) => false,
            (Backend::Document, _) => document::takes(&part.media_type),
            _ => self.media_types().any(|media_type| media_type == part.media_type),
        }
    }

    async fn transcode(
        &self,
        part: &Part,
        scope: &[u8],
        fetcher: &Fetcher,
        limits: &Limits,
    ) -> Result<Transcript, Error> {
        let work = async {
            let (content, digest) = read(part, fetcher).await?;
            let convert = self.convert(part, content, limits);
            let text = self
                .cache
                .get_or_make([&digest, part.media_type.as_bytes(), scope], convert)
                .await?;
            Ok(Transcript { text, sha256: Some(hex::encode(digest)) })
        };
        self.admit(work).await?
    }

    async fn convert(&self, part: &Part, content: Bytes, limits: &Limits) -> Result<String, Error> {
        let (turns, language) = (&self.turns, self.config.language.as_deref());
        match &self.backend {
            Backend::Whisper(whisper) => whisper.transcribe(content, limits.audio, turns).await,
            Backend::Caption(caption) => {
                caption.describe(content, limits.image_pixels, language, turns).await
            }
            Backend::Ocr => ocr::transcode(content, limits.image_pixels, language, turns).await,
            Backend::Document => {
                document::read(content, &part.media_type, limits.body, turns).await
            }
            Backend::Specialist => {
                Err(Error::Failed("a specialist cannot be consulted here".into()))
            }
            Backend::Json => Ok(String::from_utf8_lossy(&content).into_owned()),
            Backend::OpenAi(server) => {
                let _turn = turns.turn().await;
                server.transcode(content, &part.media_type, limits).await
            }
        }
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
            work::decode(move |_| Ok(hashed(payload.read(0, usize::MAX).into()))).await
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
