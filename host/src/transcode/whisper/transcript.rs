//! Writes down one side's speech, each passage in the language in which it was spoken.

use std::ops::Range;

use anyhow::Result;

use super::attempt::{Attempt, PROBABLE, Verdict};
use super::languages::Finder;
use super::model::{Hearing, Model};
use super::voice::Utterance;
use super::windows::{self, WINDOW};
use super::{alignment, gaps};
use crate::transcode::audio::SAMPLE_RATE;
use crate::transcode::work::Wanted;

pub const UNCLEAR: &str = "(unclear speech)";

/// The length of a word or two, with some quiet around them.
const BRIEF: usize = 3 * SAMPLE_RATE / 2;

/// How often one stretch of a clip is heard again for speech that was skipped.
const REHEARINGS: usize = 2;

pub struct Transcriber<'a> {
    pub model: &'a Model,
    pub clip: &'a [f32],
    /// All that the detector has found in the clip.
    pub utterances: &'a [Utterance],
    pub hearing: Hearing,
    pub wanted: &'a Wanted,
}

/// An utterance's text so far.
struct Draft {
    texts: Vec<String>,
    certainty: Option<f32>,
    rehearings_left: usize,
}

impl Transcriber<'_> {
    /// Empty if it is no speech after all.
    pub fn text(&mut self, Utterance { samples, certainty }: &Utterance) -> Result<String> {
        let mut draft =
            Draft { texts: Vec::new(), certainty: *certainty, rehearings_left: REHEARINGS };
        for window in windows::audible(&self.clip[samples.clone()]) {
            let window = samples.start + window.start..samples.start + window.end;
            self.write_languages(self.attempt(window.clone(), *certainty)?, window, &mut draft)?;
        }
        draft.texts.dedup_by(|one, last| one == UNCLEAR && last == UNCLEAR);
        Ok(draft.texts.join(" "))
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

    /// Writes the attempt at the `whole` window, or else each of its languages by itself.
    fn write_languages(
        &mut self,
        whole: Attempt,
        window: Range<usize>,
        draft: &mut Draft,
    ) -> Result<()> {
        let may_be_mixed = self.hearing.language.is_none()
            && whole.language.is_some()
            && draft.certainty.is_none_or(|it| it >= PROBABLE);
        let finder = Finder { model: self.model, clip: self.clip, wanted: self.wanted };
        let passages = may_be_mixed.then(|| finder.passages(window.clone(), whole.clarity));
        match passages.transpose()?.filter(|it| it.len() > 1) {
            Some(passages) => self.write_each(passages, draft),
            None => self.write(whole, window, draft),
        }
    }

    fn write_each(&mut self, pieces: Vec<Range<usize>>, draft: &mut Draft) -> Result<()> {
        pieces
            .into_iter()
            .try_for_each(|it| self.write(self.attempt(it.clone(), draft.certainty)?, it, draft))
    }

    fn write(&mut self, attempt: Attempt, window: Range<usize>, draft: &mut Draft) -> Result<()> {
        let middle = windows::middle(&self.clip[window.clone()]).map(|it| window.start + it);
        match (attempt.verdict(draft.certainty, window.len() <= BRIEF), middle) {
            (Verdict::Words, _) => self.write_words(attempt, window, draft)?,
            // Out of tokens: the speech is very fast, or the model is repeating itself.
            (Verdict::Unclear, Some(middle)) if !attempt.ended => {
                self.write_each(vec![window.start..middle, middle..window.end], draft)?;
            }
            (Verdict::Unclear, _) => draft.texts.push(UNCLEAR.into()),
            (Verdict::NoSpeech, _) => {}
        }
        Ok(())
    }

    /// If the attempt has skipped any speech, that is heard by itself, and so is what lies around it.
    fn write_words(
        &mut self,
        attempt: Attempt,
        window: Range<usize>,
        draft: &mut Draft,
    ) -> Result<()> {
        let Attempt { tokens, attention, language, text, .. } = attempt;
        let words = alignment::words(&tokens, &attention, window.clone(), &self.model.tokenizer)?;
        let gaps = gaps::skipped(&words, &window, self.clip, self.utterances);
        self.hearing.expected = language;
        if gaps.is_empty() || gaps.contains(&window) || draft.rehearings_left == 0 {
            draft.texts.push(text);
            draft.texts.extend(gaps.first().map(|_| UNCLEAR.into()));
            return Ok(());
        }
        let cuts = gaps.iter().flat_map(|it| [it.start, it.end]);
        let cuts = Vec::from_iter([window.start].into_iter().chain(cuts).chain([window.end]));
        draft.rehearings_left -= 1;
        for piece in cuts.windows(2).map(|it| it[0]..it[1]).filter(|it| !it.is_empty()) {
            let attempt = self.attempt(piece.clone(), draft.certainty)?;
            // Whisper has passed over it once, so a guess at its language is not believed.
            if gaps.contains(&piece) && !attempt.is_plain() {
                draft.texts.push(UNCLEAR.into());
            } else {
                self.write_languages(attempt, piece, draft)?;
            }
        }
        draft.rehearings_left += 1;
        Ok(())
    }
}
