//! Speech to text with an embedded Whisper model.

mod mel;
mod model;
mod network;
mod windows;

use self::model::{Hearing, Model};
use super::audio::{self, SAMPLE_RATE};
use super::bounds::Bounds;
use super::error::Error;
use super::file::File;
use super::media_types::NO_SPEECH;
use super::work::{self, Turns, Wanted};
use crate::config::TranscoderConfig;
use crate::inference::{Lazy, ModelFiles, Precision};

const DEFAULT_MODEL: &str = "openai/whisper-base";

pub struct Whisper {
    model: Lazy<Model>,
    hearing: Hearing,
}

impl Whisper {
    pub fn new(config: &TranscoderConfig) -> Self {
        let name = config.model.as_deref().unwrap_or(DEFAULT_MODEL);
        let model = Lazy::new(name, Precision::of(config.quantize), Model::load);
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
        clip: File,
        bounds: Bounds,
        turns: &Turns,
    ) -> Result<String, Error> {
        // Decoded once to refuse a bad clip at once, and again on its turn: a queue of decoded clips
        // could take a thousand times the memory.
        let check = clip.clone();
        let (seconds, peak) =
            work::decode(move |wanted| audio::measure(&check, bounds.audio, wanted)).await?;
        if peak <= windows::SILENCE {
            return Ok(NO_SPEECH.into());
        }
        let (model, mut hearing) = (self.model.get().await?, self.hearing.clone());
        let transcribe = move |wanted: &Wanted| {
            let _reservation = bounds.reserve((seconds * SAMPLE_RATE as f64) as u64 * 4, wanted)?;
            let (samples, mut said) =
                (audio::mono(&clip, seconds, bounds.audio, wanted)?, Vec::new());
            for window in windows::audible(&samples) {
                said.extend(model.run(|it| it.transcribe(&samples[window], &mut hearing, wanted))?);
            }
            Ok(if said.is_empty() { NO_SPEECH.into() } else { said.join(" ") })
        };
        turns.run(transcribe).await
    }
}
