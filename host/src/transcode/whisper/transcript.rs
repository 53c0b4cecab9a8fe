//! Writes down one side's speech, each passage in the language in which it was spoken.

use std::ops::Range;

use anyhow::Result;

use super::attempt::{Attempt, PROBABLE, Verdict};
use super::languages::Finder;
use super::model::{Hearing, Model};
use super::voice::Utterance;
use super::windows::{self, WINDOW};
use crate::transcode::audio::SAMPLE_RATE;
use crate::transcode::work::Wanted;

pub const UNCLEAR: &str = "(unclear speech)";

/// The length of a word or two, with some quiet around them.
const BRIEF: usize = 3 * SAMPLE_RATE / 2;

pub struct Transcriber<'a> {
    pub model: &'a Model,
    pub clip: &'a [f32],
    pub hearing: Hearing,
    pub wanted: &'a Wanted,
}

impl Transcriber<'_> {
    /// Empty if it is no speech after all.
    pub fn text(&mut self, Utterance { samples, certainty }: &Utterance) -> Result<String> {
        let mut texts = Vec::new();
        for window in windows::audible(&self.clip[samples.clone()]) {
            let window = samples.start + window.start..samples.start + window.end;
            let whole = self.attempt(window.clone(), *certainty)?;
            let may_be_mixed = self.hearing.language.is_none()
                && whole.language.is_some()
                && certainty.is_none_or(|it| it >= PROBABLE);
            let finder = Finder { model: self.model, clip: self.clip, wanted: self.wanted };
            let passages = if may_be_mixed {
                finder.passages(window.clone(), whole.clarity)?
            } else {
                Vec::new()
            };
            if passages.len() < 2 {
                self.write(whole, window, *certainty, &mut texts)?;
                continue;
            }
            for passage in passages {
                let attempt = self.attempt(passage.clone(), *certainty)?;
                self.write(attempt, passage, *certainty, &mut texts)?;
            }
        }
        texts.dedup_by(|one, last| one == UNCLEAR && last == UNCLEAR);
        Ok(texts.join(" "))
    }

    fn attempt(&self, window: Range<usize>, certainty: Option<f32>) -> Result<Attempt> {
        let (samples, is_doubtful) =
            (&self.clip[window], certainty.is_some_and(|it| it < PROBABLE));
        let mut hearing = Hearing { needs_plain_language: is_doubtful, ..self.hearing };
        // For one word in no clear language, Whisper's first guess is more often wrong than English is.
        if samples.len() <= BRIEF && hearing.expected.is_none() {
            hearing.expected = self.model.token_of("en")?;
        }
        if let Some(length) = windows::shortened(samples).filter(|_| hearing.short_windows) {
            let short = self.model.attempt(samples, length, &hearing, self.wanted)?;
            let is_heard = samples.len() <= BRIEF && short.has_each_word_once();
            if short.is_sure() || is_heard || (is_doubtful && !short.is_plain()) {
                return Ok(short);
            }
        }
        self.model.attempt(samples, WINDOW, &hearing, self.wanted)
    }

    fn write(
        &mut self,
        attempt: Attempt,
        window: Range<usize>,
        certainty: Option<f32>,
        texts: &mut Vec<String>,
    ) -> Result<()> {
        let middle = windows::middle(&self.clip[window.clone()]).map(|it| window.start + it);
        match (attempt.verdict(certainty, window.len() <= BRIEF), middle) {
            (Verdict::Words, _) => {
                self.hearing.expected = attempt.language;
                texts.push(attempt.text);
            }
            // Out of tokens: the speech is very fast, or the model is repeating itself.
            (Verdict::Unclear, Some(middle)) if !attempt.ended => {
                for half in [window.start..middle, middle..window.end] {
                    self.write(self.attempt(half.clone(), certainty)?, half, certainty, texts)?;
                }
            }
            (Verdict::Unclear, _) => texts.push(UNCLEAR.into()),
            (Verdict::NoSpeech, _) => {}
        }
        Ok(())
    }
}
