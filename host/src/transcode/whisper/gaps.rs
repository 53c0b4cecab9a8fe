//! Finds the speech that a transcript has left out. Whisper may skip a whole passage, above all a list of
//! digits or a second voice, and what is not heard would not be masked.

use std::ops::Range;

use super::alignment::Said;
use crate::transcode::audio::{SAMPLE_RATE, SILENCE, loudness};

const MOMENT: usize = SAMPLE_RATE / 20;

/// In seconds, the most that a slow speaker takes for any word, and for each of its letters and digits.
const WORD: f32 = 0.6;
const LETTER: f32 = 0.08;
const DIGIT: f32 = 0.5;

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
    let needed: f32 = word
        .text
        .chars()
        .map(|it| if it.is_numeric() || !it.is_ascii() { DIGIT } else { LETTER })
        .sum();
    (moments.count() * MOMENT) as f32 / SAMPLE_RATE as f32 > WORD + needed
}

/// The middle of the longest pause that has a voice on both sides.
pub fn longest_pause(clip: &[f32], within: Range<usize>, threshold: f32) -> Option<usize> {
    let moments = clip[within.clone()].chunks(MOMENT).enumerate();
    let voiced =
        Vec::from_iter(moments.filter(|(_, it)| loudness(it) > threshold).map(|(at, _)| at));
    let pause = voiced.windows(2).max_by_key(|it| it[1] - it[0]).filter(|it| it[1] - it[0] > 2)?;
    Some(within.start + (pause[0] + 1 + pause[1]) * MOMENT / 2)
}
