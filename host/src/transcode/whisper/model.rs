//! Runs Whisper on one window: is there speech, in which language, and what is said.

use std::collections::HashSet;

use anyhow::{Context, Result};
use candle_core::{D, Device, IndexOp, Tensor};

use tokenizers::Tokenizer;

use super::mel::Filters;
use super::network::{Config, Network};
use super::windows::{self, WINDOW};
use crate::transcode::hub::Local;
use crate::transcode::work::Wanted;

/// The vocabulary of English-only models, whose prompt has no language or task, is smaller.
const MULTILINGUAL_VOCABULARY: usize = 51_865;

pub struct Model {
    network: Network,
    config: Config,
    tokenizer: Tokenizer,
    filters: Filters,
    /// Added to the logits: minus infinity for the tokens that are never part of a transcript.
    banned: Tensor,
    tokens: Tokens,
}

#[derive(Clone)]
pub struct Hearing {
    /// Without one, the model picks it.
    pub language: Option<String>,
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

struct Attempt {
    text: String,
    /// The mean log probability of its tokens.
    confidence: f64,
    /// The probability that nobody speaks.
    no_speech: f64,
    ended: bool,
    stuck: bool,
    /// Whether any four tokens come twice.
    repeats: bool,
}

impl Model {
    pub fn load(files: &Local) -> Result<Self> {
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
        let is_banned = |token: u32| {
            token > tokens.end || suppressed.iter().flatten().any(|it| *it == i64::from(token))
        };
        let bias = |token| if is_banned(token) { f32::NEG_INFINITY } else { 0.0 };
        Ok(Self {
            banned: Tensor::from_iter((0..config.vocab_size as u32).map(bias), &Device::Cpu)?,
            filters: Filters::new(config.num_mel_bins),
            network: Network::load(&files.weights()?, &config)?,
            config,
            tokenizer,
            tokens,
        })
    }

    /// The stretches of speech in a window.
    pub fn transcribe(
        &self,
        samples: &[f32],
        hearing: &Hearing,
        wanted: &Wanted,
    ) -> Result<Vec<String>> {
        let language = hearing.language.as_deref();
        let short = windows::shortened(samples).filter(|_| hearing.short_windows);
        let short = short.map(|it| self.attempt(samples, it, language, wanted));
        let attempt = match short.transpose()?.filter(Attempt::is_sure) {
            Some(attempt) => attempt,
            None => self.attempt(samples, WINDOW, language, wanted)?,
        };
        match attempt {
            attempt if attempt.is_invented() => Ok(Vec::new()),
            Attempt { text, ended: true, .. } => Ok(vec![text]),
            // Out of tokens: the speech is very fast, or the model is repeating itself.
            _ => {
                let (first, second) =
                    windows::halves(samples).context("the model cannot follow this audio")?;
                Ok([
                    self.transcribe(first, hearing, wanted)?,
                    self.transcribe(second, hearing, wanted)?,
                ]
                .concat())
            }
        }
    }

    /// The model hears `length` samples: the clip, and then silence.
    fn attempt(
        &self,
        samples: &[f32],
        length: usize,
        language: Option<&str>,
        wanted: &Wanted,
    ) -> Result<Attempt> {
        wanted.check()?;
        let (levels, bands) = (self.filters.spectrogram(samples, length), self.config.num_mel_bins);
        let mut decoding =
            self.network.hear(Tensor::from_vec(levels, ((), bands), &Device::Cpu)?)?;
        let mut next = |tokens: &[u32]| {
            wanted.check()?;
            Ok(self.network.next(&mut decoding, tokens)?)
        };

        let opening = candle_nn::ops::softmax_last_dim(&next(&[self.tokens.start])?)?;
        let no_speech = f64::from(opening.i(self.tokens.no_speech as usize)?.to_scalar::<f32>()?);
        let attempt = self.decode(self.prompt(&opening, language)?, no_speech, &mut next)?;
        tracing::debug!(length, no_speech, confidence = attempt.confidence, "window decoded");
        Ok(attempt)
    }

    fn prompt(&self, opening: &Tensor, language: Option<&str>) -> Result<Vec<u32>> {
        let Tokens { start, transcribe, translate, no_timestamps, .. } = self.tokens;
        if self.config.vocab_size < MULTILINGUAL_VOCABULARY {
            return Ok(vec![start, no_timestamps]);
        }
        let language = match language {
            Some(code) => {
                self.tokenizer.token_to_id(&format!("<|{code}|>")).with_context(|| {
                    format!(
                        "the model has no language {code:?}; give a code such as \"en\" or \"de\""
                    )
                })?
            }
            // The languages' tokens lie between these two.
            None => {
                let languages = opening.i(start as usize + 1..translate as usize)?;
                start + 1 + languages.argmax(0)?.to_scalar::<u32>()?
            }
        };
        Ok(vec![start, language, transcribe, no_timestamps])
    }

    fn decode(
        &self,
        mut tokens: Vec<u32>,
        no_speech: f64,

        next: &mut impl FnMut(&[u32]) -> Result<Tensor>,
    ) -> Result<Attempt> {
        let prompt = tokens.len();

        let (mut log_probability, mut ended) = (0.0, false);
        while !ended
            && !is_stuck(&tokens)
            && tokens.len() < self.config.max_target_positions / 2 + prompt
        {
            let logits = (next(&tokens)? + &self.banned)?;
            let token = logits.argmax(0)?.to_scalar::<u32>()?;
            let chosen = candle_nn::ops::log_softmax(&logits, D::Minus1)?.i(token as usize)?;
            log_probability += f64::from(chosen.to_scalar::<f32>()?);
            ended = token == self.tokens.end;
            tokens.push(token);
        }
        let text =
            self.tokenizer.decode(&tokens[prompt..], true).map_err(anyhow::Error::from_boxed)?;
        let mut runs = HashSet::new();
        let confidence = log_probability / (tokens.len() - prompt) as f64;
        Ok(Attempt {
            text: text.trim().to_owned(),
            confidence,
            no_speech,
            ended,
            stuck: is_stuck(&tokens),
            repeats: !tokens.windows(4).all(|run| runs.insert(run)),
        })
    }
}

impl Attempt {
    /// Whisper answers noise with a stock word, such as "you", that it is unsure of, or with a loop.
    /// Real speech that it doubts still decodes with confidence.
    fn is_invented(&self) -> bool {
        !self.text.contains(char::is_alphanumeric)
            || (self.no_speech > 0.6 && (self.confidence < -0.5 || self.stuck))
    }

    /// Whisper was trained on full windows, so what it makes of a shorter one is held to more.
    /// Its usual mistake there is to say the same thing again.
    fn is_sure(&self) -> bool {
        let is_sound = self.ended && !self.repeats && !self.is_invented();
        is_sound && self.no_speech < 0.3 && self.confidence > -0.35
    }
}

/// Whether the last 40 tokens are a few repeated over and over.
fn is_stuck(tokens: &[u32]) -> bool {
    tokens
        .last_chunk::<40>()
        .is_some_and(|last| (1..=8).any(|period| last[period..] == last[..40 - period]))
}
