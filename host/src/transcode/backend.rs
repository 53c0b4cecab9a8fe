//! What does a transcoder's work. This is where a build's features leave back ends out.

use super::bounds::Bounds;
#[cfg(feature = "media")]
use super::document;
use super::error::{Error, Missing};
use super::file::File;
use super::media_types::{self, PDF};
use super::openai::OpenAi;
use super::text;
use super::work::{self, Turns};
use crate::config::{TranscoderConfig, TranscoderKind};

pub enum Backend {
    #[cfg(feature = "models")]
    Whisper(super::whisper::Whisper),
    #[cfg(feature = "models")]
    Caption(super::caption::Caption),
    #[cfg(feature = "media")]
    Ocr,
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
            TranscoderKind::Caption => Self::Caption(super::caption::Caption::new(config)),
            #[cfg(not(feature = "models"))]
            TranscoderKind::Whisper | TranscoderKind::Caption => Self::Missing(Missing::Models),
            #[cfg(feature = "media")]
            TranscoderKind::Ocr => Self::Ocr,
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

    /// The embedded models that it runs.
    #[cfg(feature = "models")]
    pub fn models(&self) -> Vec<&crate::inference::ModelFiles> {
        match self {
            Self::Whisper(whisper) => whisper.files().into(),
            Self::Caption(caption) => vec![caption.files()],
            _ => Vec::new(),
        }
    }

    /// Loads its model now, if it has one, and not when the first part comes.
    pub async fn warm_up(&self) -> Result<(), Error> {
        match self {
            #[cfg(feature = "models")]
            Self::Whisper(whisper) => Ok(whisper.load().await?),
            #[cfg(feature = "models")]
            Self::Caption(caption) => Ok(caption.load().await?),
            #[cfg(not(feature = "models"))]
            Self::Missing(feature) => Err((*feature).into()),
            _ => Ok(()),
        }
    }

    /// What it lacks in this build or in the models' cache, for the transcoder `name`.
    pub fn warnings(&self, name: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(feature) = self.missing(PDF) {
            let parts = if matches!(self, Self::Document) { "PDFs" } else { "its parts" };
            warnings.push(format!("transcoder {name} cannot read {parts}: {feature}"));
        }
        #[cfg(feature = "models")]
        for model in self.models().into_iter().filter(|model| !model.is_present()) {
            let model = &model.0;
            warnings.push(format!(
                "transcoder {name} has yet to get {model}; run `modalgate models pull {name}`"
            ));
        }
        warnings
    }

    /// What it cannot read for want of a program, for the transcoder `name`.
    #[cfg(feature = "media")]
    pub fn missing_programs(&self, name: &str) -> Vec<String> {
        use super::program::{FFMPEG, HEIF_CONVERT, TESSERACT};
        let heif = (HEIF_CONVERT, "HEIC and AVIF pictures");
        let pictures = [(TESSERACT, "text in images"), heif, (FFMPEG, "some kinds of TIFF")];
        let needs: &[_] = match self {
            #[cfg(feature = "models")]
            Self::Whisper(_) => &[(FFMPEG, "GSM and AMR sound")],
            #[cfg(feature = "models")]
            Self::Caption(_) => &pictures,
            Self::Ocr => &pictures,
            Self::Document => &[(TESSERACT, "scans")],
            Self::OpenAi(_) => &[heif, (FFMPEG, "AMR sound")],
            _ => &[],
        };
        let missing = needs.iter().filter(|(program, _)| !program.is_installed());
        let warning = |(program, what): &(super::program::Program, &str)| {
            format!("transcoder {name} cannot read {what} until {}", program.until_installed())
        };
        missing.map(warning).collect()
    }

    #[cfg(not(feature = "media"))]
    pub fn missing_programs(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    /// `language` is that of the text in pictures.
    pub(super) async fn transcode(
        &self,
        file: File,
        bounds: Bounds,
        #[cfg_attr(not(feature = "media"), expect(unused_variables))] language: Option<String>,
        turns: &Turns,
    ) -> Result<String, Error> {
        match self {
            #[cfg(feature = "models")]
            Self::Whisper(whisper) => whisper.transcribe(file, bounds, turns).await,
            #[cfg(feature = "models")]
            Self::Caption(caption) => caption.describe(file, bounds, language, turns).await,
            #[cfg(not(feature = "models"))]
            Self::Missing(feature) => Err((*feature).into()),
            #[cfg(feature = "media")]
            Self::Ocr => super::ocr::transcode(file, bounds, language, turns).await,
            Self::Document if media_types::is_text(&file.media_type) && !text::is_rtf(&file) => {
                work::decode(move |_| text::read(&file)).await
            }
            #[cfg(feature = "media")]
            Self::Document => document::child::read(file, bounds, language, turns).await,
            #[cfg(not(feature = "media"))]
            Self::Document => Err(Missing::Media.into()),
            Self::Json => Ok(String::from_utf8_lossy(&file.content).into_owned()),
            Self::OpenAi(server) => {
                let _turn = turns.turn().await;
                server.transcode(file, bounds).await
            }
            Self::Specialist => Err(Error::Failed("a specialist cannot be consulted here".into())),
        }
    }
}
