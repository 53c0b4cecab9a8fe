//! Writes down one side's speech, each passage in the language in which it was spoken.

use std::ops::Range;

use anyhow::Result;

use super::alignment::{self, text_of};
use super::attempt::{Attempt, PROBABLE, SURE, Verdict, words_in};
use super::gaps;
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
    /// All that the detector has found in the clip.
    pub utterances: &'a [Utterance],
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
            let passages = may_be_mixed.then(|| finder.passages(window.clone(), whole.clarity));
            let Some(passages) = passages.transpose()?.filter(|it| it.len() > 1) else {
                self.write(whole, window, *certainty, &mut texts)?;
                continue;
            };
            for passage in passages {
                let attempt = self.attempt(passage.clone(), *certainty)?;
                self.write(attempt, passage, *certainty, &mut texts)?;
            }
        }
        texts.retain(|it| !it.is_empty());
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
                texts.extend(self.completed(attempt, window)?);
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

    /// All of the attempt's words, and between them what it has skipped.
    fn completed(&self, attempt: Attempt, window: Range<usize>) -> Result<Vec<String>> {
        let Attempt { tokens, attention, text, .. } = attempt;
        let words = alignment::words(&tokens, &attention, window.clone(), &self.model.tokenizer)?;
        let (mut texts, mut done) = (Vec::new(), 0);
        for gap in gaps::skipped(&words, &window, self.clip, self.utterances) {
            let missing = match gap.samples == window {
                true => Some(UNCLEAR.into()),
                false => self.missing(gap.samples.clone(), &text_of(&words[gap.words.clone()]))?,
            };
            let Some(missing) = missing else { continue };
            let place = gap.place(&words).max(done);
            texts.extend([text_of(&words[std::mem::replace(&mut done, place)..place]), missing]);
        }
        texts.push(if texts.is_empty() { text } else { text_of(&words[done..]) });
        Ok(texts)
    }

    /// Hears a `gap` by itself. None if it holds no more than is `written` for its time, as in a drawl.
    fn missing(&self, gap: Range<usize>, written: &str) -> Result<Option<String>> {
        let attempt = self.attempt(gap, Some(SURE))?;
        // Whisper has passed over it once, so a guess at its language is not believed.
        if !attempt.is_plain() || attempt.verdict(Some(SURE), false) != Verdict::Words {
            return Ok(Some(UNCLEAR.into()));
        }
        let is_other_language = attempt.language != self.hearing.expected;
        Ok(addition(&attempt.text, written, is_other_language).map(String::from))
    }
}

/// What to add for a gap in which this is `heard`, so that nothing that is `written` comes twice.
fn addition<'a>(heard: &'a str, written: &str, is_other_language: bool) -> Option<&'a str> {
    let [new, old] = [heard, written].map(words_and_digits);
    let ends = || new.first().into_iter().chain(new.last());
    // A number has many spellings, so it cannot be compared.
    let has_number = ends().chain(&old).any(|it| it.contains(char::is_numeric));
    let may_repeat = ends().any(|it| old.contains(it)) || (has_number && !is_other_language);
    (new.len() > old.len() || is_other_language).then_some(if may_repeat { UNCLEAR } else { heard })
}

/// Each digit counts as a word.
fn words_and_digits(text: &str) -> Vec<String> {
    let words = words_in(text);
    words.iter().flat_map(|it| it.split_inclusive(char::is_numeric)).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_heard_in_a_gap_is_added_only_if_it_cannot_be_written_already() {
        assert_eq!(addition("Call me back.", "He", false), Some("Call me back."));
        assert_eq!(addition("El número es 47.", "He", true), Some("El número es 47."));
        assert_eq!(addition("Call me back, he", "He", false), Some(UNCLEAR));
        assert_eq!(addition("1 0", "one.", false), Some(UNCLEAR));
        assert_eq!(addition("four seven two", "472", false), None);
    }
}
