//! Writes down one side's speech, each passage in the language in which it was spoken.

use std::ops::Range;

use anyhow::Result;

use super::attempt::{Attempt, PROBABLE, Verdict, words_in};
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
            let Self { model, clip, wanted, .. } = *self;
            let mut finder = Finder { model, clip, wanted, strange: Vec::new() };
            let passages = if may_be_mixed {
                finder.passages(window.clone(), whole.clarity)?
            } else {
                Vec::new()
            };
            // Without the detector, a strange stretch may be any sound.
            let strange = if certainty.is_some() { finder.strange } else { Vec::new() };
            if passages.len() < 2 {
                self.write_passage(whole, window, &strange, *certainty, &mut texts)?;
                continue;
            }
            for passage in passages {
                let attempt = self.attempt(passage.clone(), *certainty)?;
                self.write_passage(attempt, passage, &strange, *certainty, &mut texts)?;
            }
        }
        texts.dedup_by(|one, last| one == UNCLEAR && last == UNCLEAR);
        Ok(texts.join(" "))
    }

    /// If the attempt leaves out a `strange` stretch, a mark stands before or after its words.
    fn write_passage(
        &mut self,
        attempt: Attempt,
        passage: Range<usize>,
        strange: &[Range<usize>],
        certainty: Option<f32>,
        texts: &mut Vec<String>,
    ) -> Result<()> {
        let (before, after) = match strange.iter().find(|it| passage.contains(&it.start)) {
            Some(gap) if self.leaves_out(&attempt, &passage, gap)? => {
                (gap.start == passage.start, gap.start > passage.start)
            }
            _ => (false, false),
        };
        texts.extend(before.then(|| UNCLEAR.into()));
        self.write(attempt, passage, certainty, texts)?;
        texts.extend(after.then(|| UNCLEAR.into()));
        Ok(())
    }

    /// Whether the rest of the `passage` has as many words without this `stretch` of it.
    fn leaves_out(
        &self,
        attempt: &Attempt,
        passage: &Range<usize>,
        stretch: &Range<usize>,
    ) -> Result<bool> {
        let (mut words, count) = (0, |it: &Attempt| words_in(&it.text).len());
        for rest in [passage.start..stretch.start, stretch.end..passage.end] {
            if !rest.is_empty() {
                words += count(&self.attempt(rest, None)?);
            }
        }
        Ok(words >= count(attempt))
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
