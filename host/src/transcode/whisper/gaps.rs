//! Finds the speech that a transcript has left out. Whisper may skip a whole passage, above all a list of
//! digits, a second voice or another language.

use std::ops::Range;

use super::alignment::Said;
use super::attempt::SURE;
use super::voice::Utterance;
use super::windows::quietest;
use crate::transcode::audio::{SAMPLE_RATE, SILENCE, loudness};

const MOMENT: usize = SAMPLE_RATE / 20;

/// In seconds, the most that a slow speaker takes for any word, and for each of its letters and digits.
const WORD: f32 = 0.6;
const LETTER: f32 = 0.08;
const DIGIT: f32 = 0.5;

/// In seconds. Less voice than this beyond what its words account for may be a drawl or a hesitation.
const SHORTEST_GAP: f32 = 0.5;

/// A gap's end is sought this far within the time of the words that hide it, and this far outside.
const INSIDE: usize = SAMPLE_RATE / 2;
const OUTSIDE: usize = SAMPLE_RATE / 5;

/// Less than this beside a gap is heard with it.
const SHORTEST_REST: usize = SAMPLE_RATE / 2;

/// The level above which a moment in these samples is taken for a voice.
pub fn threshold(samples: &[f32]) -> f32 {
    let mut levels = Vec::from_iter(samples.chunks(MOMENT).map(loudness));
    levels.sort_unstable_by(f32::total_cmp);
    let (noise, peak) = (levels[levels.len() / 10], levels[levels.len() - 1]);
    (3.0 * noise).max(0.02 * peak).max(SILENCE)
}

/// Whether there is more voice in a word's time than the word accounts for.
pub fn hides_speech(word: &Said, clip: &[f32], threshold: f32) -> bool {
    let moments = clip[word.samples.clone()].chunks(MOMENT).filter(|it| loudness(it) > threshold);
    unexplained(word, moments.count() * MOMENT) > 0.0
}

/// By how many seconds this many samples of voice are more than the `word` can take.
fn unexplained(word: &Said, voice: usize) -> f32 {
    let time = |it: char| if it.is_numeric() || !it.is_ascii() { DIGIT } else { LETTER };
    voice as f32 / SAMPLE_RATE as f32 - WORD - word.text.chars().map(time).sum::<f32>()
}

/// A stretch in which the detector is sure of more voice than there are words for.
pub struct Gap {
    pub samples: Range<usize>,
    /// The indices of the words whose time it falls in.
    pub words: Range<usize>,
}

impl Gap {
    /// How many of the `words` come before it. Their times are stretched over it, so punctuation tells best.
    pub fn place(&self, words: &[Said]) -> usize {
        let is_break = |at: usize| at == 0 || !words[at - 1].text.ends_with(char::is_alphanumeric);
        let places = self.words.start.saturating_sub(1)..=self.words.end;
        places.rev().find(|at| is_break(*at)).unwrap_or(self.words.end)
    }
}

pub fn skipped(
    words: &[Said],
    window: &Range<usize>,
    clip: &[f32],
    utterances: &[Utterance],
) -> Vec<Gap> {
    let excess = |word: &Said| {
        let Range { start, end } = word.samples;
        let later = &utterances[utterances.partition_point(|it| it.samples.end <= start)..];
        let sure = later.iter().take_while(|it| it.samples.start < end);
        let sure = sure.filter(|it| it.certainty >= Some(SURE));
        let shared = |it: &Utterance| it.samples.end.min(end) - it.samples.start.max(start);
        unexplained(word, sure.map(shared).sum())
    };
    let runs = words.chunk_by(|one, next| excess(one) > 0.0 && excess(next) > 0.0);
    let (first, last) = (window.start + SHORTEST_REST, window.end.saturating_sub(SHORTEST_REST));
    let (mut gaps, mut done) = (Vec::new(), 0);
    for run in runs {
        done += run.len();
        if run.iter().map(excess).sum::<f32>() <= SHORTEST_GAP {
            continue;
        }
        let (start, end) = (run[0].samples.start, run[run.len() - 1].samples.end);
        let start = if start < first {
            window.start
        } else {
            quietest(clip, start - OUTSIDE..start + INSIDE)
        };
        let end = if end > last { window.end } else { quietest(clip, end - INSIDE..end + OUTSIDE) };
        gaps.push(Gap { samples: start..end, words: done - run.len()..done });
    }
    gaps
}

/// The middle of the longest pause that has a voice on both sides.
pub fn longest_pause(clip: &[f32], within: Range<usize>, threshold: f32) -> Option<usize> {
    let moments = clip[within.clone()].chunks(MOMENT).enumerate();
    let voiced =
        Vec::from_iter(moments.filter(|(_, it)| loudness(it) > threshold).map(|(at, _)| at));
    let pause = voiced.windows(2).max_by_key(|it| it[1] - it[0]).filter(|it| it[1] - it[0] > 2)?;
    Some(within.start + (pause[0] + 1 + pause[1]) * MOMENT / 2)
}
