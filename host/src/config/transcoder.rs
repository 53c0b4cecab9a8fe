//! `[transcoders.NAME]`: a back end that turns parts into text.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;
use super::token::Token;
use super::url::HttpUrl;
use crate::a2a::media::Modality;

/// The transcoders that exist without being configured, each named after its modality.
const BUILT_IN: [(&str, TranscoderKind); 4] = [
    ("audio", TranscoderKind::Whisper),
    ("image", TranscoderKind::Caption),
    ("file", TranscoderKind::Document),
    ("data", TranscoderKind::Json),
];

/// What a transcoder uses to convert a part to text.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TranscoderKind {
    /// Transcribes audio and video with an embedded Whisper model, "openai/whisper-base" by default.
    Whisper,
    /// Describes images with an embedded BLIP model, "Salesforce/blip-image-captioning-large" by default.
    Caption,
    /// Reads the text in images with `tesseract`, which must be on the `PATH`.
    Ocr,
    /// Extracts the text of PDFs, Office files, e-mail and text files.
    Document,
    /// Gives a data part's JSON as text.
    Json,
    /// Transcribes audio and video, or describes images, at an OpenAI-compatible server. It needs `url` and `model`.
    OpenAi,
    /// Asks a specialist agent or group about the part. It needs `agent`.
    Agent,
}

impl TranscoderKind {
    fn modalities(self) -> &'static [Modality] {
        match self {
            Self::Whisper => &[Modality::Audio, Modality::Video],
            Self::Caption | Self::Ocr => &[Modality::Image],
            Self::Document => &[Modality::File],
            Self::Json => &[Modality::Data],
            Self::OpenAi => &[Modality::Audio, Modality::Video, Modality::Image],
            Self::Agent => &Modality::TRANSCODABLE,
        }
    }
}

/// Converts a part of a message to text. A key that does not apply to its `kind` is an error.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TranscoderConfig {
    /// What converts the part. Required unless the table modifies the built-in `audio`, `image`, `file` or `data`.
    kind: Option<TranscoderKind>,
    /// A directory or a Hugging Face `OWNER/NAME`; for "openai", the server's model. The default depends on `kind`.
    pub model: Option<String>,
    /// The language of speech, such as "de" (default: detected), or Tesseract's code for images, such as "deu".
    pub language: Option<String>,
    /// For "whisper": the model that finds where somebody speaks, as a name on the hub or a folder.
    pub voice_model: Option<String>,
    /// For "whisper": whether to try a short clip in a faster, short window first. Default: true.
    pub short_windows: Option<bool>,
    /// For "whisper" and "caption": whether the model runs with 8-bit weights. Default: true.
    pub quantize: Option<bool>,
    /// For "agent": the name of the agent or group that converts the part.
    pub agent: Option<String>,
    /// For "openai": the API's base URL, such as `"http://127.0.0.1:8000/v1"`.
    pub url: Option<HttpUrl>,
    /// For "openai": a secret or an OAuth client, whose bearer token is sent.
    pub token: Option<Token>,
    /// For "openai": the prompt sent with each part. For images, the default asks for a description and any text.
    pub prompt: Option<String>,
    /// For "openai": the number of retries after HTTP 429 or 5xx. Default: 2.
    pub retries: Option<u8>,
    /// The time limit for one part. Default: 600s for whisper and caption, 120s for openai, 60s for json, else 300s.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<schema::Duration>")]
    pub timeout: Option<Duration>,
    /// The number of parts processed at once. Default: 32 for openai and agent, 2 for ocr and document, else 1.
    pub concurrency: Option<u16>,
    /// The number of parts that may wait. Default: 256.
    pub queue: Option<u16>,
    /// What each part costs that is not in the cache.
    pub price: Option<f64>,
}

impl TranscoderConfig {
    pub fn kind(&self) -> TranscoderKind {
        self.kind.expect("every transcoder has a kind once the configuration has loaded")
    }

    pub fn without_price(&self) -> Self {
        Self { price: None, ..self.clone() }
    }

    fn resolve(&mut self, base: &Path) -> Result<()> {
        use TranscoderKind::{Agent, Caption, Document, Ocr, OpenAi, Whisper};
        let kind = self.kind.context(
            "`kind` is missing; it is whisper, caption, ocr, document, json, openai or agent",
        )?;
        let keys: [(&str, bool, &[TranscoderKind]); 10] = [
            ("voice_model", self.voice_model.is_some(), &[Whisper]),
            ("quantize", self.quantize.is_some(), &[Whisper, Caption]),
            ("short_windows", self.short_windows.is_some(), &[Whisper]),
            ("agent", self.agent.is_some(), &[Agent]),
            ("model", self.model.is_some(), &[Whisper, Caption, OpenAi]),
            ("language", self.language.is_some(), &[Whisper, Caption, Ocr, Document, OpenAi]),
            ("url", self.url.is_some(), &[OpenAi]),
            ("token", self.token.is_some(), &[OpenAi]),
            ("prompt", self.prompt.is_some(), &[OpenAi]),
            ("retries", self.retries.is_some(), &[OpenAi]),
        ];
        for (key, given, kinds) in keys {
            ensure!(
                !given || kinds.contains(&kind),
                "`{key}` does not apply to kind {}",
                serde_json::json!(kind)
            );
        }
        self.price.iter().try_for_each(super::price::check)?;
        ensure!(self.concurrency != Some(0), "`concurrency` must be more than zero");
        ensure!(self.timeout != Some(Duration::ZERO), "`timeout` must be more than zero");
        ensure!(kind != Agent || self.agent.is_some(), r#"kind "agent" needs `agent`"#);
        if kind == OpenAi {
            ensure!(
                self.url.is_some() && self.model.is_some(),
                r#"kind "openai" needs `url` and `model`"#
            );
        } else if let Some(model) = &mut self.model {
            resolve_model(model, base)?;
        }
        if let Some(model) = &mut self.voice_model {
            resolve_model(model, base).context("`voice_model`")?;
        }
        Ok(())
    }
}

/// Makes the path of a model's folder absolute, and leaves a name on the hub as it is.
pub(super) fn resolve_model(model: &mut String, base: &Path) -> Result<()> {
    let folder = base.join(&model);
    if folder.is_dir() {
        *model = folder.display().to_string();
    } else if model.starts_with(['.', '/']) || model.split('/').count() != 2 {
        bail!("`model` is {model:?}, which is neither a folder nor OWNER/NAME on the hub");
    }
    Ok(())
}

/// Where a specialist takes a built-in transcoder's name, that one goes by this: a consultation
/// may still need it.
pub fn embedded(name: &str) -> String {
    format!("embedded-{name}")
}

pub(super) fn resolve(
    transcoders: &mut BTreeMap<String, TranscoderConfig>,
    base: &Path,
) -> Result<()> {
    for (name, kind) in BUILT_IN {
        let chosen = *transcoders.entry(name.into()).or_default().kind.get_or_insert(kind);
        if chosen == TranscoderKind::Agent {
            transcoders.entry(embedded(name)).or_default().kind.get_or_insert(kind);
        }
    }
    for (name, transcoder) in transcoders.iter_mut() {
        let checked = super::names::check_name(name).and_then(|()| transcoder.resolve(base));
        checked.with_context(|| format!("transcoders.{name}"))?;
    }
    let usual = Modality::TRANSCODABLE
        .into_iter()
        .filter(|modality| transcoders.contains_key(modality.name()));
    check_choices(&usual.map(|modality| (modality, modality.to_string())).collect(), transcoders)
}

/// Checks a table of transcoders by modality.
pub(super) fn check_choices(
    choices: &BTreeMap<Modality, String>,
    transcoders: &BTreeMap<String, TranscoderConfig>,
) -> Result<()> {
    for (modality, name) in choices {
        let transcoder = transcoders.get(name);
        let kind = transcoder.with_context(|| format!("there is no [transcoders.{name}]"))?.kind();
        ensure!(
            kind.modalities().contains(modality),
            "transcoders.{name} is of kind {}, which cannot transcode {modality} parts",
            serde_json::json!(kind)
        );
    }
    Ok(())
}
