//! Cuts a clip into the stretches of at most 30 s that Whisper can hear at once.

use std::ops::Range;

use crate::transcode::audio::{SAMPLE_RATE, SILENCE, loudness};

pub const WINDOW: usize = 30 * SAMPLE_RATE;

/// A cut falls on the quietest moment after this much of a window, so that no word is halved.
const EARLIEST_CUT: usize = 20 * SAMPLE_RATE;

/// In a window of less than 30 s, the silence that tells Whisper that the speech has ended, and
/// the least length of the whole.
pub const TAIL: usize = 3 * SAMPLE_RATE;
const SHORTEST_HEARING: usize = 10 * SAMPLE_RATE;

const MOMENT: usize = SAMPLE_RATE / 5;

/// The windows that hold any sound. Each starts just before its first.
pub fn audible(samples: &[f32]) -> Vec<Range<usize>> {
    let mut windows = Vec::new();
    let mut done = 0;
    while let Some(moments) = samples[done..].chunks(MOMENT).position(|it| loudness(it) > SILENCE) {
        let start = done + moments.saturating_sub(1) * MOMENT;
        done = if samples.len() - start <= WINDOW {
            samples.len()
        } else {
            start + quietest(&samples[start..], EARLIEST_CUT..WINDOW - MOMENT)
        };
        windows.push(start..done);
    }
    windows
}

/// The length of a shorter window that the clip may be tried in, if that would save much.
pub fn shortened(samples: &[f32]) -> Option<usize> {
    let length = (samples.len() + TAIL).next_multiple_of(SAMPLE_RATE).max(SHORTEST_HEARING);
    (length <= WINDOW * 2 / 3).then_some(length)
}

/// Where to cut a window in two, unless it is too short for that.
pub fn middle(samples: &[f32]) -> Option<usize> {
    (samples.len() >= 4 * SAMPLE_RATE)
        .then(|| quietest(samples, samples.len() / 3..samples.len() * 2 / 3))
}

/// The quietest places `within` a clip, the deepest first, and no two in one pause.
pub fn pauses(clip: &[f32], within: Range<usize>) -> impl Iterator<Item = usize> {
    let level =
        |at: usize| clip[at - MOMENT..at + MOMENT].chunks(MOMENT / 20).map(loudness).sum::<f32>();
    let mut places = Vec::from_iter(within.step_by(MOMENT / 4).map(|at| (at, level(at))));
    std::iter::from_fn(move || {
        let (deepest, _) = *places.iter().min_by(|one, other| one.1.total_cmp(&other.1))?;
        places.retain(|(at, _)| at.abs_diff(deepest) > 3 * MOMENT);
        Some(deepest)
    })
}

pub fn quietest(samples: &[f32], within: Range<usize>) -> usize {
    let level = |at: usize| loudness(&samples[at - MOMENT / 2..at + MOMENT / 2]);
    let candidates = within.clone().step_by(MOMENT / 4).rev();
    candidates.min_by(|&a, &b| level(a).total_cmp(&level(b))).unwrap_or(within.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clip(stretches: &[(usize, f32)]) -> Vec<f32> {
        stretches.iter().flat_map(|&(seconds, level)| vec![level; seconds * SAMPLE_RATE]).collect()
    }

    #[test]
    fn silence_has_no_window() {
        assert!(audible(&clip(&[(70, 0.0)])).is_empty());
    }

    #[test]
    fn a_long_clip_is_cut_in_a_pause_and_loses_no_sound() {
        let samples = clip(&[(24, 0.1), (1, 0.0), (40, 0.1)]);
        let windows = audible(&samples);
        assert!((24 * SAMPLE_RATE..25 * SAMPLE_RATE).contains(&windows[0].end));
        assert!(windows.iter().all(|window| window.len() <= WINDOW));
        let heard = windows.into_iter().flat_map(|window| &samples[window]).filter(|it| **it > 0.0);
        assert_eq!(heard.count(), 64 * SAMPLE_RATE);
    }
}
