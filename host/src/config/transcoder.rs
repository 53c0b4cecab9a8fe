//! `[transcoders.NAME]`: a back end that turns parts into text.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::secret::Secret;
use super::url::HttpUrl;
use crate::a2a::media::Modality;

/// The transcoders that exist without being configured, each named after its modality.
const BUILT_IN: [(&str, TranscoderKind); 4] = [
    ("audio", TranscoderKind::Whisper),
    ("image", TranscoderKind::Caption),
    ("file", TranscoderKind::Document),
    ("data", TranscoderKind::Json),
];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TranscoderKind {
    Whisper,
    Caption,
    Ocr,
    Document,
    Json,
    OpenAi,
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

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TranscoderConfig {
    kind: Option<TranscoderKind>,
    /// A name on the hub or at the server, or the absolute path of a folder.
    pub model: Option<String>,
    pub language: Option<String>,
    /// Whether Whisper tries a short clip in a window of less than 30 s.
    pub short_windows: Option<bool>,
    /// Whether an embedded model runs with 8-bit weights.
    pub quantize: Option<bool>,
    /// The agent or group that is consulted.
    pub agent: Option<String>,
    pub url: Option<HttpUrl>,
    pub token: Option<Secret>,
    pub prompt: Option<String>,
    pub retries: Option<u8>,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    pub concurrency: Option<u16>,
    pub queue: Option<u16>,
}

impl TranscoderConfig {
    pub fn kind(&self) -> TranscoderKind {
        self.kind.expect("every transcoder has a kind once the configuration has loaded")
    }

    fn resolve(&mut self, base: &Path) -> Result<()> {
        use TranscoderKind::{Agent, Caption, Document, Ocr, OpenAi, Whisper};
        let kind = self.kind.context(
            "`kind` is missing; it is whisper, caption, ocr, document, json, openai or agent",
        )?;
        let keys: [(&str, bool, &[TranscoderKind]); 9] = [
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
