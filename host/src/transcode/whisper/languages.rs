//! Finds where the language changes within a window. Whisper writes a window in one language, and leaves out or
//! translates what is said in another.

use std::ops::Range;

use anyhow::Result;

use super::attempt::PLAIN;
use super::model::Model;
use super::windows;
use crate::inference::argmax;
use crate::transcode::audio::SAMPLE_RATE;
use crate::transcode::work::Wanted;

/// In a piece of up to this length, a second language keeps the probability of the first below this.
const LONGEST_PIECE: usize = 12 * SAMPLE_RATE;
const UNMIXED: f32 = 0.98;

/// Less than this is too little to detect a language from.
const SHORTEST_PIECE: usize = 3 * SAMPLE_RATE / 2;

/// How many of a piece's deepest pauses are tried as the place of the change.
const CUTS: usize = 3;

/// A language counts for a part of a piece only if the whole gives it this probability.
const PLAUSIBLE: f32 = 0.01;

pub struct Finder<'a> {
    pub model: &'a Model,
    pub clip: &'a [f32],
    pub wanted: &'a Wanted,
}

struct Piece {
    samples: Range<usize>,
    probabilities: Vec<f32>,
}

impl Finder<'_> {
    /// The parts of a window that are each in one language. `clarity` is the probability of its likeliest.
    pub fn passages(&self, window: Range<usize>, clarity: f32) -> Result<Vec<Range<usize>>> {
        if window.len() <= 2 * SHORTEST_PIECE
            || (window.len() <= LONGEST_PIECE && clarity >= UNMIXED)
        {
            return Ok(vec![window]);
        }
        let (mut passages, mut current) = (Vec::<Range<usize>>::new(), None);
        for piece in self.pieces(window)? {
            let has_changed = current.zip(piece.language()).is_some_and(|(was, is)| was != is);
            current = piece.language().or(current);
            match passages.last_mut().filter(|_| !has_changed) {
                Some(last) => last.end = piece.samples.end,
                None => passages.push(piece.samples),
            }
        }
        Ok(passages)
    }

    fn pieces(&self, within: Range<usize>) -> Result<Vec<Piece>> {
        let middle =
            windows::middle(&self.clip[within.clone()]).filter(|_| within.len() > LONGEST_PIECE);
        let Some(middle) = middle.map(|it| within.start + it) else {
            let piece = self.detect(within)?;
            return self.split(&piece.probabilities.clone(), piece);
        };
        let mut pieces = self.pieces(within.start..middle)?;
        pieces.extend(self.pieces(middle..within.end)?);
        Ok(pieces)
    }

    fn split(&self, whole: &[f32], piece: Piece) -> Result<Vec<Piece>> {
        let Range { start, end } = piece.samples;
        let is_mixed = piece.clarity() < UNMIXED;
        let within = start + SHORTEST_PIECE..end.saturating_sub(SHORTEST_PIECE);
        for cut in windows::pauses(self.clip, within).take(if is_mixed { CUTS } else { 0 }) {
            let halves = [self.detect(start..cut)?, self.detect(cut..end)?];
            if piece.changes_between(&halves, whole) {
                let [first, second] = halves.map(|half| self.split(whole, half));
                return Ok(first?.into_iter().chain(second?).collect());
            }
        }
        Ok(vec![piece])
    }

    fn detect(&self, samples: Range<usize>) -> Result<Piece> {
        self.wanted.check()?;
        Ok(Piece { probabilities: self.model.languages(&self.clip[samples.clone()])?, samples })
    }
}

impl Piece {
    fn language(&self) -> Option<usize> {
        Some(argmax(&self.probabilities)).filter(|it| self.probabilities[*it] > 0.5)
    }

    fn clarity(&self) -> f32 {
        self.probabilities[argmax(&self.probabilities)]
    }

    fn changes_between(&self, halves: &[Self; 2], whole: &[f32]) -> bool {
        let languages =
            halves.each_ref().map(|it| it.language().filter(|it| whole[*it] > PLAUSIBLE));
        matches!(languages, [Some(first), Some(second)] if first != second)
            && halves.iter().any(|it| it.is_clearer_than(self))
    }

    /// A half that is rid of a second language gets clearer. The halves of a sentence that is merely hard to hear
    /// do not, though each may sound like another language.
    fn is_clearer_than(&self, whole: &Self) -> bool {
        self.clarity() > whole.clarity().max(PLAIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_that_is_hard_to_hear_is_not_cut_into_two_languages() {
        let changes = |whole: [f32; 2], halves: [[f32; 2]; 2]| {
            let piece = |it: [f32; 2]| Piece { samples: 0..0, probabilities: it.into() };
            piece(whole).changes_between(&halves.map(piece), &whole)
        };
        assert!(changes([0.66, 0.31], [[0.99, 0.0], [0.04, 0.53]]));
        assert!(!changes([0.51, 0.02], [[0.62, 0.0], [0.34, 0.55]]));
        assert!(!changes([0.97, 0.02], [[0.87, 0.0], [0.01, 0.64]]));
    }
}
