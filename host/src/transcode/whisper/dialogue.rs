//! Puts the speech of a clip's sides in order of time, and says which side each turn is from.

use std::collections::HashSet;
use std::ops::Range;

use super::attempt::words_in;
use super::voice::Utterance;
use crate::transcode::audio::{SAMPLE_RATE, loudness};

/// A shorter pause does not end a turn, unless another side speaks in it.
const PAUSE: usize = 6 * SAMPLE_RATE;

/// This much is heard before and after a turn.
const MARGIN: usize = SAMPLE_RATE / 5;

pub struct Side {
    /// None for the mix of all.
    pub channel: Option<usize>,
    pub clip: Vec<f32>,
    pub utterances: Vec<Utterance>,
}

pub struct Turn {
    /// The index of its side.
    pub side: usize,
    pub speech: Utterance,
    pub text: String,
}

/// In the order in which they begin, and as yet with no text.
pub fn turns(sides: &[Side]) -> Vec<Turn> {
    let all = sides.iter().enumerate();
    let mut all =
        Vec::from_iter(all.flat_map(|(at, it)| it.utterances.iter().map(move |it| (at, it))));
    all.sort_by_key(|(_, it)| it.samples.start);
    let mut turns = Vec::<Turn>::new();
    for (side, Utterance { samples, certainty }) in all {
        let end = sides[side].clip.len().min(samples.end + MARGIN);
        // What was said beneath another side's turn may be its echo, and so stays apart.
        let is_beneath = matches!(&turns[..], [.., other, last] if last.is_during(other));
        let is_open = |last: &&mut Turn| {
            last.side == side && !is_beneath && samples.start < last.speech.samples.end + PAUSE
        };
        if let Some(Turn { speech, .. }) = turns.last_mut().filter(is_open) {
            speech.samples.end = end;
            speech.certainty = speech.certainty.zip(*certainty).map(|(a, b)| a.max(b));
        } else {
            let samples = samples.start.saturating_sub(MARGIN)..end;
            turns.push(Turn {
                side,
                speech: Utterance { samples, certainty: *certainty },
                text: String::new(),
            });
        }
    }
    turns
}

/// Where several sides speak, each turn has a line that names its channel.
pub fn script(sides: &[Side], turns: &[Turn]) -> String {
    let own = Vec::from_iter(turns.iter().filter(|turn| {
        !turn.text.is_empty() && !turns.iter().any(|other| turn.echoes(other, sides))
    }));
    let runs = Vec::from_iter(own.chunk_by(|one, next| one.side == next.side));
    let lines = runs.iter().map(|run| {
        let text = Vec::from_iter(run.iter().map(|it| it.text.as_str())).join(" ");
        match sides[run[0].side].channel.filter(|_| runs.len() > 1) {
            Some(channel) => format!("Channel {}: {text}", channel + 1),
            None => text,
        }
    });
    Vec::from_iter(lines).join("\n")
}

impl Turn {
    /// Whether it is the `other` as a second microphone has picked it up. Of two that are as loud, the first counts.
    fn echoes(&self, other: &Self, sides: &[Side]) -> bool {
        if !self.is_during(other) {
            return false;
        }
        let level = |turn: &Self| loudness(&sides[turn.side].clip[self.overlap(other)]);
        let is_fainter = match other.side < self.side {
            true => level(self) < level(other) * 1.5,
            false => level(self) * 1.5 <= level(other),
        };
        // A word or two may well be in the other's turn by chance.
        let (own, theirs) = (words_in(&self.text), words_in(&other.text));
        let pairs = HashSet::<_>::from_iter(theirs.windows(2));
        let shared = own.windows(2).filter(|it| pairs.contains(it)).count();
        is_fainter && (own == theirs || (shared >= 3 && shared * 2 >= own.len()))
    }

    fn is_during(&self, other: &Self) -> bool {
        self.side != other.side && self.overlap(other).len() * 2 > self.speech.samples.len()
    }

    fn overlap(&self, other: &Self) -> Range<usize> {
        let (own, theirs) = (&self.speech.samples, &other.speech.samples);
        own.start.max(theirs.start)..own.end.min(theirs.end)
    }
}
