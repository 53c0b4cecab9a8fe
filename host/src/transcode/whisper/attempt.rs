//! What Whisper has made of one window, and how far that can be believed.

use std::collections::HashSet;

/// The detector's [certainty](super::voice::Utterance) that it gives nearly all speech and hardly any other sound,
/// and the lower one that it gives nearly every single word.
pub const SURE: f32 = 0.975;
pub const PROBABLE: f32 = 0.95;

/// From this probability on, speech is plainly in a language.
pub const PLAIN: f32 = 0.8;

#[derive(Default)]
pub struct Attempt {
    pub text: String,
    /// Those of the text.
    pub tokens: Vec<u32>,
    /// Where the decoder looked for each of those, and for the end.
    pub attention: Vec<Vec<Vec<f32>>>,
    /// The token of its language. None for a model that knows only English.
    pub language: Option<u32>,
    /// The probability of the likeliest language.
    pub clarity: f32,
    /// The mean log probability of its tokens.
    pub confidence: f64,
    /// The probability that nobody speaks.
    pub no_speech: f64,
    pub ended: bool,
}

#[derive(PartialEq)]
pub enum Verdict {
    Words,
    /// Somebody speaks, but these are not the words.
    Unclear,
    NoSpeech,
}

impl Attempt {
    /// Whether it is plainly in one language, as other sounds than speech are not.
    pub fn is_plain(&self) -> bool {
        self.clarity >= PLAIN
    }

    /// The less `certainty` the detector has, the more Whisper needs. A `brief` sound has room for a word or two.
    pub fn verdict(&self, certainty: Option<f32>, is_brief: bool) -> Verdict {
        let certainty = certainty.unwrap_or(if self.is_invented() { 0.0 } else { 1.0 });
        let (is_plain, is_voiced) = (self.is_plain(), self.no_speech < 0.6);
        let least = match certainty {
            // So Whisper writes down a bark or a cry. A word that a person repeats is in a clearer language.
            SURE.. if self.is_chant() && self.clarity >= 0.6 => -0.9,
            _ if self.is_chant() => f64::INFINITY,
            SURE.. if is_plain => -2.0,
            SURE.. if is_voiced => -1.5,
            SURE.. => -1.0,
            PROBABLE.. if is_plain => -1.5,
            PROBABLE.. if is_voiced && !self.repeats() => -1.0,
            _ if is_plain && is_voiced => -1.0,
            _ => f64::INFINITY,
        };
        match self.ended && self.has_words() && self.confidence > least {
            true => Verdict::Words,
            false if certainty >= if is_brief { PROBABLE } else { SURE } => Verdict::Unclear,
            false => Verdict::NoSpeech,
        }
    }

    /// Whisper answers noise with a stock word, such as "you", that it is unsure of, or with a loop.
    pub fn is_invented(&self) -> bool {
        !self.has_words()
            || (self.no_speech > 0.6 && (self.confidence < -0.5 || is_stuck(&self.tokens)))
    }

    /// Whisper was trained on full windows, so what it makes of a shorter one is held to more.
    /// Its usual mistake there is to say the same thing again.
    pub fn is_sure(&self) -> bool {
        let is_sound = self.ended && !self.repeats() && !self.is_invented();
        is_sound && self.no_speech < 0.3 && self.confidence > -0.35
    }

    /// A word or two are heard better in a short window than in a full one, unless they come out twice.
    pub fn has_each_word_once(&self) -> bool {
        let mut seen = HashSet::new();
        self.ended && self.has_words() && words_in(&self.text).into_iter().all(|it| seen.insert(it))
    }

    fn has_words(&self) -> bool {
        self.text.contains(char::is_alphanumeric)
    }

    /// Whether it is one word that is no number, three times or more.
    fn is_chant(&self) -> bool {
        let words = words_in(&self.text);
        words.len() >= 3 && words.iter().all(|it| *it == words[0] && !it.contains(char::is_numeric))
    }

    /// Whether any four tokens come twice.
    fn repeats(&self) -> bool {
        let mut runs = HashSet::new();
        !self.tokens.windows(4).all(|run| runs.insert(run))
    }
}

/// In lower case, and without punctuation.
pub fn words_in(text: &str) -> Vec<String> {
    let words = text.split(|it: char| !it.is_alphanumeric());
    words.filter(|it| !it.is_empty()).map(str::to_lowercase).collect()
}

/// Whether the last 40 tokens are a few repeated over and over.
pub fn is_stuck(tokens: &[u32]) -> bool {
    tokens
        .last_chunk::<40>()
        .is_some_and(|last| (1..=8).any(|period| last[period..] == last[..40 - period]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_word_counts_only_in_a_plain_voice() {
        let is_words = |text: &str, certainty, clarity| {
            let attempt = Attempt {
                text: text.into(),
                clarity,
                confidence: -0.4,
                ended: true,
                ..Attempt::default()
            };
            attempt.verdict(Some(certainty), false) == Verdict::Words
        };
        assert!(is_words("Stop! Stop! Stop!", 0.997, 0.8) && is_words("9, 9, 9.", 0.995, 0.4));
        assert!(!is_words("Stop! Stop! Stop!", 0.957, 0.8) && !is_words("Ah! Ah! Ah!", 0.995, 0.4));
    }
}
