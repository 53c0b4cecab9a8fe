//! Picks the reader and the writer for a kind of file, and keeps what they made last.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::request::{Masked, Request};
use crate::a2a::media::{Mask, Modality};
use crate::net::cache::Cache;
use crate::transcode::bounds::Bounds;
#[cfg(feature = "media")]
use crate::transcode::document::child;
use crate::transcode::error::Error;
use crate::transcode::file::File;
#[cfg(feature = "media")]
use crate::transcode::legibility;
use crate::transcode::media_types;
#[cfg(feature = "media")]
use crate::transcode::program::TESSERACT;
use crate::transcode::queue::Queue;
use crate::transcode::text;
use crate::transcode::transcoder::Transcoder;
use crate::transcode::words::Words;
use crate::transcode::work;

const TIMEOUT: Duration = Duration::from_secs(600);

/// Every reply with a history, and every `GetTask`, brings the same files again.
const CACHE_BYTES: usize = 32 << 20;

pub struct Masker {
    queue: Queue,
    words: Cache<Arc<Words>>,
    results: Cache<Masked>,
}

/// A file that is held from its reading to its masking, since a second download could differ.
pub struct Source {
    pub file: File,
    /// Stands for its content, its type, its readers and whose it is.
    pub key: [u8; 32],
    pub readers: Readers,
}

/// The route's settings for one file.
#[derive(Clone)]
pub struct Readers {
    /// The usual transcoder for its modality.
    pub transcoder: Option<Arc<Transcoder>>,
    pub bounds: Bounds,
}

enum Kind {
    Text,
    #[cfg(feature = "media")]
    Picture,
    #[cfg(feature = "media")]
    Pdf,
    #[cfg(feature = "media")]
    Sound,
}

impl Kind {
    fn of(media_type: &str) -> Option<Self> {
        match Modality::of_file(media_type) {
            Modality::File if media_types::is_text(media_type) => Some(Self::Text),
            #[cfg(feature = "media")]
            Modality::File if media_type == media_types::PDF => Some(Self::Pdf),
            #[cfg(feature = "media")]
            Modality::Image if media_types::is_decoded(media_type) => Some(Self::Picture),
            #[cfg(feature = "media")]
            Modality::Audio if media_types::is_decoded(media_type) => Some(Self::Sound),
            _ => None,
        }
    }
}

impl Default for Masker {
    fn default() -> Self {
        let (words, results) = (Cache::new(CACHE_BYTES), Cache::new(CACHE_BYTES));
        Self { queue: Queue::new(TIMEOUT), words, results }
    }
}

impl Masker {
    /// Whether a file of this type can stay one.
    pub fn takes(media_type: &str) -> bool {
        Kind::of(media_type).is_some()
    }

    /// None if the places of its words cannot be found here.
    pub async fn read(&self, source: &Source) -> Result<Option<Arc<Words>>, Error> {
        if let Some(words) = self.words.get(&source.key) {
            return Ok(Some(words));
        }
        let words = self.queue.admit(self.find_words(source)).await?.map(Arc::new);
        if let Some(words) = words.as_ref().filter(|it| it.bytes() < CACHE_BYTES / 4) {
            self.words.put(source.key, words.clone(), words.bytes());
        }
        Ok(words)
    }

    async fn find_words(&self, source: &Source) -> Result<Option<Words>, Error> {
        let file = source.file.clone();
        #[cfg(feature = "media")]
        let (bounds, language, turns) =
            (source.readers.bounds, source.readers.language(), &self.queue.turns);
        match Kind::of(&file.media_type) {
            // Its control words may stand in the middle of a value.
            Some(Kind::Text) if text::is_rtf(&file) => Ok(None),
            Some(Kind::Text) => {
                work::decode(move |_| Ok(Some(Words::without_places(text::read(&file)?)))).await
            }
            #[cfg(feature = "media")]
            Some(Kind::Picture) if TESSERACT.is_installed() => {
                turns
                    .run(move |wanted| {
                        super::picture::read(&file.content, &bounds, language.as_deref(), wanted)
                    })
                    .await
            }
            #[cfg(feature = "media")]
            Some(Kind::Pdf) if TESSERACT.is_installed() => {
                child::words(file, bounds, language, turns).await
            }
            #[cfg(feature = "media")]
            Some(Kind::Sound) => source.readers.hear(file).await,
            _ => Ok(None),
        }
    }

    /// An error, unless it is [`Error::Busy`], says why the file cannot go as one.
    pub async fn mask(
        &self,
        source: &Source,
        words: Arc<Words>,
        masks: Vec<Mask>,
        other_type: Option<&'static str>,
    ) -> Result<Masked, Error> {
        let asked = serde_json::to_vec(&(&masks, other_type)).expect("it is plain data");
        let key = Sha256::new().chain_update(source.key).chain_update(asked).finalize().into();
        if let Some(masked) = self.results.get(&key) {
            return Ok(masked);
        }
        let (bounds, language) = (source.readers.bounds, source.readers.language());
        let request =
            Request { file: source.file.clone(), words, masks, other_type, bounds, language };
        let masked = self.queue.admit(self.write(request, &source.readers)).await?;
        let bytes = if let Masked::File(content, _) = &masked { content.len() } else { 0 };
        if bytes < CACHE_BYTES / 4 {
            self.results.put(key, masked.clone(), bytes);
        }
        Ok(masked)
    }

    async fn write(
        &self,
        request: Request,
        #[cfg_attr(not(feature = "media"), expect(unused_variables))] readers: &Readers,
    ) -> Result<Masked, Error> {
        match Kind::of(&request.file.media_type).expect("it is one that is taken") {
            Kind::Text if request.masks.is_empty() => Ok(Masked::Unchanged),
            Kind::Text => {
                let Request { file, words, masks, .. } = request;
                let (content, media_type) =
                    work::decode(move |_| Ok(text::write(&words.masked_text(&masks), &file)))
                        .await?;
                Ok(Masked::File(content.into(), media_type))
            }
            #[cfg(feature = "media")]
            Kind::Picture => {
                self.queue.turns.run(move |wanted| super::picture::mask(&request, wanted)).await
            }
            #[cfg(feature = "media")]
            Kind::Pdf => {
                let Request { file, words, masks, bounds, language, .. } = request;
                let masked =
                    child::mask(file, words, masks, bounds, language, &self.queue.turns).await?;
                Ok(masked.map_or(Masked::Unchanged, |it| Masked::File(it, media_types::PDF.into())))
            }
            #[cfg(feature = "media")]
            Kind::Sound => {
                let (words, masks) = (request.words.clone(), request.masks.clone());
                let masked = self
                    .queue
                    .turns
                    .run(move |wanted| super::sound::mask(&request, wanted))
                    .await?;
                if let Masked::File(content, media_type) = &masked
                    && !masks.is_empty()
                {
                    let again = readers.hear(File::new(content.clone(), media_type, None)).await?;
                    legibility::check(&words.text, &masks, &again.unwrap_or_default().text)?;
                }
                Ok(masked)
            }
        }
    }
}

impl Readers {
    /// Tesseract's, which only these kinds of transcoder name.
    pub fn language(&self) -> Option<String> {
        use crate::config::TranscoderKind::{Caption, Document, Ocr};
        let config = &self.transcoder.as_ref()?.config;
        config.language.clone().filter(|_| matches!(config.kind(), Caption | Ocr | Document))
    }

    #[cfg(feature = "media")]
    async fn hear(&self, clip: File) -> Result<Option<Words>, Error> {
        match &self.transcoder {
            Some(transcoder) => transcoder.timed_words(clip, self.bounds).await,
            None => Ok(None),
        }
    }
}
