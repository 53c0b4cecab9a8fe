//! Runs Whisper on one window: is there speech, in which language, and what is said.

use anyhow::{Context, Result};
use rten_simd::SimdOp;
use rten_vecmath::{LogSoftmax, Softmax};
use tokenizers::Tokenizer;

use super::attempt::{Attempt, is_stuck};
use super::mel::Filters;
use super::network::{Config, Network};
use super::windows::TAIL;
use crate::inference::{Decoding, Local, Matrix, Precision, argmax};
use crate::transcode::work::Wanted;

/// The vocabulary of English-only models, whose prompt has no language or task, is smaller.
const MULTILINGUAL_VOCABULARY: usize = 51_865;

pub struct Model {
    network: Network,
    config: Config,
    pub(super) tokenizer: Tokenizer,
    filters: Filters,
    /// The tokens that are never part of a transcript.
    banned: Vec<usize>,
    tokens: Tokens,
    /// The decoder's blocks and heads whose attention follows the speech.
    timing_heads: Vec<(usize, usize)>,
}

/// Languages are given by their tokens.
#[derive(Clone, Copy, Default)]
pub struct Hearing {
    /// Without one, the model picks it.
    pub language: Option<u32>,
    /// The one that it picks when in doubt.
    pub expected: Option<u32>,
    /// Whether to write nothing for a sound that is in no language in particular.
    pub needs_plain_language: bool,
    pub short_windows: bool,
}

struct Tokens {
    start: u32,
    end: u32,
    transcribe: u32,
    translate: u32,
    no_speech: u32,
    no_timestamps: u32,
}

impl Model {
    pub fn load(files: &Local, precision: Precision) -> Result<Self> {
        let config: Config = files.config()?;
        let tokenizer = files.tokenizer()?;
        let id = |name: &str| {
            tokenizer.token_to_id(name).with_context(|| format!("it has no token {name}"))
        };
        let tokens = Tokens {
            start: id("<|startoftranscript|>")?,
            end: id("<|endoftext|>")?,
            transcribe: id("<|transcribe|>")?,
            translate: id("<|translate|>")?,
            no_speech: id("<|nocaptions|>").or(id("<|nospeech|>"))?,
            no_timestamps: id("<|notimestamps|>")?,
        };
        let suppressed = config.suppress_tokens.clone().filter(|it| !it.is_empty());
        let suppressed = suppressed.or_else(|| {
            serde_json::from_value(files.generation_config()["suppress_tokens"].take()).ok()
        });
        let is_banned = |token: &usize| {
            *token > tokens.end as usize
                || suppressed.iter().flatten().any(|it| *it == *token as i64)
        };
        Ok(Self {
            timing_heads: config.upper_heads(),
            banned: (0..config.vocab_size).filter(is_banned).collect(),
            filters: Filters::new(config.num_mel_bins),
            network: Network::load(&files.weights(precision)?, &config)?,
            config,
            tokenizer,
            tokens,
        })
    }

    /// The token of a language's `code`, unless the model knows only English.
    pub fn token_of(&self, code: &str) -> Result<Option<u32>> {
        let token = || {
            self.tokenizer.token_to_id(&format!("<|{code}|>")).with_context(|| {
                format!("the model has no language {code:?}; give a code such as \"en\" or \"de\"")
            })
        };
        self.is_multilingual().then(token).transpose()
    }

    /// The probability of each language, in the order of their tokens.
    pub fn languages(&self, samples: &[f32]) -> Result<Vec<f32>> {
        Ok(self.languages_in(&self.open(samples, samples.len() + TAIL)?.1))
    }

    /// The model hears `length` samples: the clip, and then silence.
    pub fn attempt(
        &self,
        samples: &[f32],
        length: usize,
        hearing: &Hearing,
        wanted: &Wanted,
    ) -> Result<Attempt> {
        wanted.check()?;
        let (decoding, opening) = self.open(samples, length)?;
        let no_speech = opening[self.tokens.no_speech as usize];
        let mut attempt =
            Attempt { no_speech: no_speech.into(), clarity: 1.0 - no_speech, ..Attempt::default() };
        if self.is_multilingual() {
            let languages = self.languages_in(&opening);
            let best = argmax(&languages);
            attempt.clarity = languages[best];
            let expected = hearing.expected.filter(|_| attempt.clarity < 0.5);
            attempt.language =
                hearing.language.or(expected).or(Some(self.tokens.start + 1 + best as u32));
        }
        if attempt.is_plain() || !hearing.needs_plain_language {
            self.decode(&mut attempt, decoding, wanted)?;
        }
        tracing::debug!(length, no_speech, attempt.clarity, attempt.confidence, "window decoded");
        Ok(attempt)
    }

    fn decode(
        &self,
        attempt: &mut Attempt,
        mut decoding: Decoding<'_>,
        wanted: &Wanted,
    ) -> Result<()> {
        let Tokens { start, end, transcribe, no_timestamps, .. } = self.tokens;
        let mut tokens = match attempt.language {
            Some(language) => vec![start, language, transcribe, no_timestamps],
            None => vec![start, no_timestamps],
        };
        let (prompt, mut log_probability) = (tokens.len(), 0.0);
        while !attempt.ended
            && !is_stuck(&tokens)
            && tokens.len() < prompt + self.config.max_target_positions / 2
        {
            wanted.check()?;
            let mut logits = self.network.next(&mut decoding, &tokens)?;
            self.banned.iter().for_each(|token| logits[*token] = f32::MIN);
            let token = argmax(&logits);
            log_probability += f64::from(LogSoftmax::new_mut(&mut logits).dispatch()[token]);
            attempt.ended = token as u32 == end;
            tokens.push(token as u32);
        }
        let text =
            self.tokenizer.decode(&tokens[prompt..], true).map_err(anyhow::Error::from_boxed)?;
        attempt.text = text.trim().into();
        attempt.confidence = log_probability / (tokens.len() - prompt) as f64;
        attempt.tokens = tokens[prompt..tokens.len() - usize::from(attempt.ended)].to_vec();
        // The last token of the prompt leads to the first of the text.
        attempt.attention = decoding.attention.into_iter().skip(prompt - 1).collect();
        Ok(())
    }

    /// Encodes the sound, and gives the probabilities of the first token, which names its language.
    fn open(&self, samples: &[f32], length: usize) -> Result<(Decoding<'_>, Vec<f32>)> {
        let (levels, bands) = (self.filters.spectrogram(samples, length), self.config.num_mel_bins);
        let mut decoding = self.network.hear(Matrix { width: bands, values: levels })?;
        decoding.watched = &self.timing_heads;
        let mut opening = self.network.next(&mut decoding, &[self.tokens.start])?;
        Softmax::new_mut(&mut opening).dispatch();
        Ok((decoding, opening))
    }

    fn languages_in(&self, opening: &[f32]) -> Vec<f32> {
        // The languages' tokens lie between these two.
        let languages = &opening[self.tokens.start as usize + 1..self.tokens.translate as usize];
        let sum: f32 = languages.iter().sum();
        languages.iter().map(|it| it / sum).collect()
    }

    fn is_multilingual(&self) -> bool {
        self.config.vocab_size >= MULTILINGUAL_VOCABULARY
    }
}
