//! One part of a case's message.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::to_json;

const MAX_PART_SIZE: ByteSize = ByteSize::mib(256);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenPart {
    text: Option<String>,
    data: Option<toml::Value>,
    raw: Option<String>,
    url: Option<String>,
    file: Option<String>,
    size: Option<ByteSize>,
    #[serde(rename = "mediaType", alias = "media_type")]
    media_type: Option<String>,
    filename: Option<String>,
    metadata: toml::Table,
    pub transcript: Option<String>,
    pub transcript_error: Option<String>,
}

impl WrittenPart {
    pub fn json(&self, folder: &Path) -> Result<Value> {
        let given = [
            self.text.is_some(),
            self.data.is_some(),
            self.raw.is_some(),
            self.url.is_some(),
            self.file.is_some(),
            self.size.is_some(),
        ];
        let contents = given.into_iter().filter(|given| *given).count();
        ensure!(
            contents == 1 || (contents == 0 && self.media_type.is_some()),
            "give one of `text`, `data`, `raw`, `url`, `file` and `size`, or a `mediaType` alone"
        );
        let content = match (&self.file, self.size.or((contents == 0).then_some(ByteSize::kib(1))))
        {
            (Some(path), _) => Some(
                std::fs::read(folder.join(path)).with_context(|| format!("cannot read {path}"))?,
            ),
            (_, Some(size)) if size > MAX_PART_SIZE => {
                bail!("`size` is above the limit of {MAX_PART_SIZE}")
            }
            (_, size) => size.map(|size| vec![0; size.0 as usize]),
        };
        let raw = content
            .map(|it| base64::engine::general_purpose::STANDARD.encode(it))
            .or(self.raw.clone());
        let filename = self
            .filename
            .as_deref()
            .or(self.file.as_ref().and_then(|path| path.rsplit('/').next()));
        let mut part = json!({
            "text": self.text, "raw": raw, "url": self.url, "mediaType": self.media_type, "filename": filename,
            "metadata": to_json(&self.metadata.clone().into()),
        });
        if let Some(data) = &self.data {
            part["data"] = to_json(data);
        }
        Ok(part)
    }
}
