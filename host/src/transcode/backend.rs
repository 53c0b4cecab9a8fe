//! What does a transcoder's work. This is where a build's features leave back ends out.

use bytes::Bytes;

use super::document;
use super::error::{Error, Missing};
use super::media_types::PDF;
use super::openai::OpenAi;
use super::work::Turns;
use crate::config::{Limits, TranscoderConfig, TranscoderKind};

pub enum Backend {
    #[cfg(feature = "models")]
    Whisper(super::whisper::Whisper),
    /// Each of these two with the language of the text in images.
    #[cfg(feature = "models")]
    Caption(super::caption::Caption, Option<String>),
    #[cfg(feature = "media")]
    Ocr(Option<String>),
    Document,
    Json,
    OpenAi(Box<OpenAi>),
    /// The proxy consults it, since that takes a policy.
    Specialist,
    /// It fails its parts, so that they do not reach an agent in a form that it cannot read.
    #[cfg(not(feature = "models"))]
    Missing(Missing),
}

impl Backend {
    pub(super) fn new(config: &TranscoderConfig) -> anyhow::Result<Self> {
        Ok(match config.kind() {
            #[cfg(feature = "models")]
            TranscoderKind::Whisper => Self::Whisper(super::whisper::Whisper::new(config)),
            #[cfg(feature = "models")]
            TranscoderKind::Caption => {
                Self::Caption(super::caption::Caption::new(config), config.language.clone())
            }
            #[cfg(not(feature = "models"))]
            TranscoderKind::Whisper | TranscoderKind::Caption => Self::Missing(Missing::Models),
            #[cfg(feature = "media")]
            TranscoderKind::Ocr => Self::Ocr(config.language.clone()),
            #[cfg(not(feature = "media"))]
            TranscoderKind::Ocr => Self::Missing(Missing::Media),
            TranscoderKind::Document => Self::Document,
            TranscoderKind::Json => Self::Json,
            TranscoderKind::OpenAi => Self::OpenAi(OpenAi::new(config)?.into()),
            TranscoderKind::Agent => Self::Specialist,
        })
    }

    /// The feature that this build would need to read a file of this type.
    pub(super) fn missing(&self, media_type: &str) -> Option<Missing> {
        match self {
            #[cfg(not(feature = "models"))]
            Self::Missing(feature) => Some(*feature),
            Self::Document if media_type == PDF && !cfg!(feature = "media") => Some(Missing::Media),
            _ => None,
        }
    }

    /// The embedded model that it runs, if any.
    #[cfg(feature = "models")]
    pub fn model(&self) -> Option<&super::hub::ModelFiles> {
        match self {
            Self::Whisper(whisper) => Some(whisper.files()),
            Self::Caption(caption, _) => Some(caption.files()),
            _ => None,
        }
    }

    /// Loads its model now, if it has one, and not when the first part comes.
    pub async fn warm_up(&self) -> Result<(), Error> {
        match self {
            #[cfg(feature = "models")]
            Self::Whisper(whisper) => Ok(whisper.load().await?),
            #[cfg(feature = "models")]
            Self::Caption(caption, _) => Ok(caption.load().await?),
            #[cfg(not(feature = "models"))]
            Self::Missing(feature) => Err((*feature).into()),
            _ => Ok(()),
        }
    }

    /// What it lacks on this machine or in this build, for the transcoder `name`.
    pub async fn warnings(&self, name: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(feature) = self.missing(PDF) {
            let parts = if matches!(self, Self::Document) { "PDFs" } else { "its parts" };
            warnings.push(format!("transcoder {name} cannot read {parts}: {feature}"));
        }
        #[cfg(feature = "models")]
        if let Some(model) = self.model()
            && !model.is_present().await
        {
            let model = &model.0;
            warnings.push(format!(
                "transcoder {name} has yet to get {model}; run `modalgate models pull {name}`"
            ));
        }
        #[cfg(feature = "media")]
        if self.reads_text_in_images() && !super::ocr::is_installed() {
            warnings.push(format!(
                "transcoder {name} cannot read text in images until tesseract is installed"
            ));
        }
        warnings
    }

    #[cfg(feature = "media")]
    fn reads_text_in_images(&self) -> bool {
        match self {
            #[cfg(feature = "models")]
            Self::Caption(..) => true,
            other => matches!(other, Self::Ocr(_)),
        }
    }

    pub(super) async fn convert(
        &self,
        content: Bytes,
        media_type: &str,
        limits: &Limits,
        turns: &Turns,
    ) -> Result<String, Error> {
        match self {
            #[cfg(feature = "models")]
            Self::Whisper(whisper) => whisper.transcribe(content, limits.audio, turns).await,
            #[cfg(feature = "models")]
            Self::Caption(caption, language) => {
                caption.describe(content, limits.image_pixels, language.as_deref(), turns).await
            }
            #[cfg(not(feature = "models"))]
            Self::Missing(feature) => Err((*feature).into()),
            #[cfg(feature = "media")]
            Self::Ocr(language) => {
                super::ocr::transcode(content, limits.image_pixels, language.as_deref(), turns)
                    .await
            }
            #[cfg(feature = "media")]
            Self::Document if media_type == PDF => {
                super::pdf::read(content, limits.body, turns).await
            }
            #[cfg(not(feature = "media"))]
            Self::Document if media_type == PDF => Err(Missing::Media.into()),
            Self::Document => document::read(content).await,
            Self::Json => Ok(String::from_utf8_lossy(&content).into_owned()),
            Self::OpenAi(server) => {
                let _turn = turns.turn().await;
                server.transcode(content, media_type, limits).await
            }
            Self::Specialist => Err(Error::Failed("a specialist cannot be consulted here".into())),
        }
    }
}
