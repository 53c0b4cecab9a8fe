//! Speech to text with an embedded Whisper model.

mod alignment;
mod gaps;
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
use super::words::{Place, Role, Words};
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
        Self {
            model,
            hearing: Hearing { language: config.language.clone(), short_windows, is_timed: false },
        }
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
        let text = self.words(clip, bounds, false, turns).await?.text;
        Ok(if text.is_empty() { NO_SPEECH.into() } else { text })
    }

    /// Without `is_timed`, each stretch of speech counts as one word.
    pub async fn words(
        &self,
        clip: File,
        bounds: Bounds,
        is_timed: bool,
        turns: &Turns,
    ) -> Result<Words, Error> {
        // Decoded once to refuse a bad clip at once, and again on its turn: a queue of decoded clips
        // could take a thousand times the memory.
        let check = clip.clone();
        let (seconds, peak) =
            work::decode(move |wanted| audio::measure(&check, bounds.audio, wanted)).await?;
        if peak <= windows::SILENCE {
            return Ok(Words::default());
        }
        let (model, mut hearing) =
            (self.model.get().await?, Hearing { is_timed, ..self.hearing.clone() });
        let transcribe = move |wanted: &Wanted| {
            let _reservation = bounds.reserve((seconds * SAMPLE_RATE as f64) as u64 * 4, wanted)?;
            // What is drowned out in the mix would not be masked.
            let is_split = is_timed && audio::has_two_sides(&clip, bounds.audio, wanted)?;
            let mut words = Words::default();
            for &channel in if is_split { &[Some(0), Some(1)][..] } else { &[None] } {
                let (samples, mut gap) =
                    (audio::mono(&clip, channel, seconds, bounds.audio, wanted)?, Some("\n"));
                for window in windows::audible(&samples) {
                    for said in model.run(|it| it.words(&samples, window, &mut hearing, wanted))? {
                        let [start, end] = [said.samples.start, said.samples.end]
                            .map(|at| at as f32 / SAMPLE_RATE as f32);
                        let gap = gap.take().unwrap_or(if said.is_joined { "" } else { " " });
                        words.push(gap, &said.text, Place::Time(start..end), Role::Plain);
                    }
                }
            }
            Ok(words)
        };
        turns.run(transcribe).await
    }
}
