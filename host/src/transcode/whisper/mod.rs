//! Speech to text with an embedded Whisper model.

mod mel;
mod model;
mod network;
mod windows;

use std::time::Duration;

use bytes::Bytes;

use super::audio;
use super::error::Error;
use super::hub::{Lazy, ModelFiles};
use super::media_types::NO_SPEECH;
use super::work::{self, Turns};
use crate::config::TranscoderConfig;
use model::{Hearing, Model};

const DEFAULT_MODEL: &str = "openai/whisper-base";

pub struct Whisper {
    model: Lazy<Model>,
    hearing: Hearing,
}

impl Whisper {
    pub fn new(config: &TranscoderConfig) -> Self {
        let model = Lazy::new(config.model.as_deref().unwrap_or(DEFAULT_MODEL), Model::load);
        let short_windows = config.short_windows.unwrap_or(true);
        Self { model, hearing: Hearing { language: config.language.clone(), short_windows } }
    }

    pub fn files(&self) -> &ModelFiles {
        &self.model.files
    }

    pub async fn load(&self) -> anyhow::Result<()> {
        self.model.get().await.map(drop)
    }

    pub async fn transcribe(
        &self,
        clip: Bytes,
        longest: Duration,
        turns: &Turns,
    ) -> Result<String, Error> {
        // Decoded once to refuse a bad clip at once, and again on its turn: a queue of decoded clips
        // could take a thousand times the memory.
        let decode = move || audio::decode(clip.clone(), longest);
        let check = decode.clone();
        let windows = work::decode(move |_| Ok(windows::audible(&check()?))).await?;
        if windows.is_empty() {
            return Ok(NO_SPEECH.into());
        }
        let (model, hearing) = (self.model.get().await?, self.hearing.clone());
        let transcribe = move |wanted: &work::Wanted| {
            let (samples, mut said) = (decode()?, Vec::new());
            for window in windows {
                said.extend(model.transcribe(&samples[window], &hearing, wanted)?);
            }
            Ok(if said.is_empty() { NO_SPEECH.into() } else { said.join(" ") })
        };
        turns.run(transcribe).await
    }
}
