//! Speech to text with an embedded Whisper model.

mod alignment;
mod attempt;
mod dialogue;
mod gaps;
mod languages;
mod mel;
mod model;
mod network;
mod timed;
mod transcript;
mod voice;
mod windows;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::dialogue::Side;
use self::model::{Hearing, Model};
use self::transcript::Transcriber;
use self::voice::{Detector, Utterance};
use super::audio::{self, SAMPLE_RATE};
use super::bounds::Bounds;
use super::error::Error;
use super::file::File;
use super::media_types::NO_SPEECH;
use super::words::{Place, Role, Words};
use super::work::{self, Turns, Wanted};
use crate::config::TranscoderConfig;
use crate::inference::{Lazy, Loaded, ModelFiles, Precision};

const DEFAULT_MODEL: &str = "openai/whisper-base";
const DEFAULT_VOICE_MODEL: &str = "onnx-community/pyannote-segmentation-3.0";

/// A voice detector that could not be had is not asked for again sooner, since a hub may be slow to fail.
const DETECTOR_PAUSE: Duration = Duration::from_secs(300);

pub struct Whisper {
    model: Lazy<Model>,
    detector: Lazy<Detector>,
    detector_failed_at: Mutex<Option<Instant>>,
    language: Option<String>,
    short_windows: bool,
}

impl Whisper {
    pub fn new(config: &TranscoderConfig) -> Self {
        let name = config.model.as_deref().unwrap_or(DEFAULT_MODEL);
        let detector = config.voice_model.as_deref().unwrap_or(DEFAULT_VOICE_MODEL);
        Self {
            model: Lazy::new(name, Precision::of(config.quantize), Model::load),
            detector: Lazy::new(detector, Precision::Float32, Detector::load),
            detector_failed_at: Mutex::default(),
            language: config.language.clone(),
            short_windows: config.short_windows.unwrap_or(true),
        }
    }

    pub fn files(&self) -> [&ModelFiles; 2] {
        [&self.model.files, &self.detector.files]
    }

    pub async fn load(&self) -> anyhow::Result<()> {
        self.detector().await;
        self.model.get().await.map(drop)
    }

    pub async fn transcribe(
        &self,
        clip: File,
        bounds: Bounds,
        turns: &Turns,
    ) -> Result<String, Error> {
        let (seconds, channels) = survey(&clip, bounds).await?;
        if channels.is_empty() {
            return Ok(NO_SPEECH.into());
        }
        let ((model, hearing), detector) = (self.model().await?, self.detector().await);
        let transcribe = move |wanted: &Wanted| {
            let _reservation = bounds.reserve(bytes_of(seconds) * channels.len() as u64, wanted)?;
            let mut sides = Vec::new();
            for channel in channels {
                let clip = audio::mono(&clip, channel, seconds, bounds.audio, wanted)?;
                let utterances = match &detector {
                    Some(detector) => detector.run(|it| it.utterances(&clip, wanted))?,
                    None => vec![Utterance { samples: 0..clip.len(), certainty: None }],
                };
                sides.push(Side { channel, clip, utterances });
            }
            let mut turns = dialogue::turns(&sides);
            model.run(|model| {
                sides.iter().enumerate().try_for_each(|(side, Side { clip, utterances, .. })| {
                    let mut transcriber = Transcriber { model, clip, utterances, hearing, wanted };
                    let mut own = turns.iter_mut().filter(|it| it.side == side);
                    own.try_for_each(|it| transcriber.text(&it.speech).map(|text| it.text = text))
                })
            })?;
            Ok(dialogue::script(&sides, &turns))
        };
        let text = turns.run(transcribe).await?;
        Ok(if text.is_empty() { NO_SPEECH.into() } else { text })
    }

    /// Each side's words with their times, one side after the other.
    pub async fn words(&self, clip: File, bounds: Bounds, turns: &Turns) -> Result<Words, Error> {
        let (seconds, channels) = survey(&clip, bounds).await?;
        if channels.is_empty() {
            return Ok(Words::default());
        }
        let (model, mut hearing) = self.model().await?;
        let transcribe = move |wanted: &Wanted| {
            let _reservation = bounds.reserve(bytes_of(seconds), wanted)?;
            let mut words = Words::default();
            for channel in channels {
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

    async fn model(&self) -> Result<(Arc<Loaded<Model>>, Hearing), Error> {
        let model = self.model.get().await?;
        let language = self.language.as_deref().map(|code| model.token_of(code)).transpose()?;
        let (language, short_windows) = (language.flatten(), self.short_windows);
        Ok((model, Hearing { language, short_windows, ..Hearing::default() }))
    }

    /// A proxy with no access to the hub may have Whisper alone.
    async fn detector(&self) -> Option<Arc<Loaded<Detector>>> {
        let failed_at = || self.detector_failed_at.lock().expect("nothing panics with it");
        if failed_at().is_some_and(|it| it.elapsed() < DETECTOR_PAUSE) {
            return None;
        }
        let loaded = self.detector.get().await.inspect_err(|error| {
            *failed_at() = Some(Instant::now());
            let error = format!("{error:#}");
            tracing::error!(
                error,
                "without its `voice_model`, Whisper may write words for other sounds"
            );
        });
        loaded.ok()
    }
}

/// A clip is decoded once to refuse a bad one at once, and again on its turn. A queue of decoded clips could take a
/// thousand times the memory.
async fn survey(clip: &File, bounds: Bounds) -> Result<(f64, Vec<Option<usize>>), Error> {
    let clip = clip.clone();
    work::decode(move |wanted| audio::sides(&clip, bounds.audio, wanted)).await
}

fn bytes_of(seconds: f64) -> u64 {
    (seconds * SAMPLE_RATE as f64) as u64 * size_of::<f32>() as u64
}
