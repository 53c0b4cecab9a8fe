//! Finds every word of a clip with its time, for masking. It hears all sound, whatever the voice detector makes of it.

use std::ops::Range;

use anyhow::{Context, Result};

use super::alignment::{self, Said};
use super::attempt::Attempt;
use super::gaps;
use super::model::{Hearing, Model};
use super::windows::{self, WINDOW};
use crate::transcode::work::Wanted;

/// How often speech that was skipped is heard again, each time in a shorter piece.
const REHEARINGS: usize = 3;

impl Model {
    /// What is said in a window of the `clip`.
    pub fn words(
        &self,
        clip: &[f32],
        window: Range<usize>,
        hearing: &mut Hearing,
        wanted: &Wanted,
    ) -> Result<Vec<Said>> {
        let words = self.transcribe(clip, window.clone(), hearing, wanted)?;
        // A word with no letters stands for a piece in which nothing was heard.
        let or_blank = |words: Vec<Said>, samples| match words.is_empty() {
            true => vec![Said { text: String::new(), samples, is_joined: false }],
            false => words,
        };
        let length = |words: &[Said]| words.iter().map(|it| it.text.len()).sum::<usize>();
        let threshold = gaps::threshold(&clip[window.clone()]);
        let hides_speech = |word: &Said| gaps::hides_speech(word, clip, threshold);
        let mut words = or_blank(words, window);
        for round in 0..REHEARINGS {
            let mut filled = Vec::new();
            for stretch in words.chunk_by(|one, next| {
                hides_speech(one) && hides_speech(next) && !one.text.is_empty()
            }) {
                let (start, end) =
                    (stretch[0].samples.start, stretch[stretch.len() - 1].samples.end);
                let ends = match gaps::longest_pause(clip, start..end, threshold) {
                    _ if !hides_speech(&stretch[0]) => Vec::new(),
                    _ if round == 0 && length(stretch) > 0 => vec![start, end],
                    pause => pause.map_or(Vec::new(), |at| vec![start, at, end]),
                };
                let mut again = Vec::new();
                for piece in ends.windows(2).map(|it| it[0]..it[1]) {
                    // What cannot be followed by itself is no speech.
                    let heard =
                        self.transcribe(clip, piece.clone(), hearing, wanted).unwrap_or_default();
                    again.extend(or_blank(heard, piece));
                }
                wanted.check()?;
                let is_better =
                    !again.is_empty() && (length(&again) > length(stretch) || length(stretch) == 0);
                filled.extend_from_slice(if is_better { &again } else { stretch });
            }
            words = filled;
        }
        words.retain(|it| !it.text.is_empty());
        Ok(words)
    }

    fn transcribe(
        &self,
        clip: &[f32],
        window: Range<usize>,
        hearing: &mut Hearing,
        wanted: &Wanted,
    ) -> Result<Vec<Said>> {
        let samples = &clip[window.clone()];
        let short = windows::shortened(samples).filter(|_| hearing.short_windows);
        let short = short.map(|it| self.attempt(samples, it, hearing, wanted));
        let attempt = match short.transpose()?.filter(Attempt::is_sure) {
            Some(attempt) => attempt,
            None => self.attempt(samples, WINDOW, hearing, wanted)?,
        };
        match attempt {
            attempt if attempt.is_invented() => Ok(Vec::new()),
            Attempt { tokens, attention, language, ended: true, .. } => {
                // A few digits that are heard again are too little to detect a language from.
                hearing.language = language;
                alignment::words(&tokens, &attention, window, &self.tokenizer)
            }
            // Out of tokens: the speech is very fast, or the model is repeating itself.
            _ => {
                let middle = window.start
                    + windows::middle(samples).context("the model cannot follow this audio")?;
                let mut said = self.transcribe(clip, window.start..middle, hearing, wanted)?;
                said.extend(self.transcribe(clip, middle..window.end, hearing, wanted)?);
                Ok(said)
            }
        }
    }
}
