//! Runs Whisper on one window: is there speech, in which language, and what is said.

use anyhow::{Context, Result};
use candle_core::{D, Device, IndexOp, Tensor};

use candle_transformers::models::whisper::{self, Config};
use tokenizers::Tokenizer;

use super::mel::{FRAMES, Filters};
use super::windows;
use crate::transcode::hub::Local;
use crate::transcode::work::Wanted;

/// The vocabulary of English-only models, whose prompt has no language or task, is smaller.
const MULTILINGUAL_VOCABULARY: usize = 51_865;

pub struct Model {
    network: whisper::model::Whisper,
    tokenizer: Tokenizer,
    filters: Filters,
    /// Added to the logits: minus infinity for the tokens that are never part of a transcript.
    banned: Tensor,
    tokens: Tokens,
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
    mean_log_probability: f64,
    ended: bool,
    stuck: bool,
}

impl Model {
    pub fn load(files: &Local) -> Result<Self> {
        let config: Config = files.config()?;
        let tokenizer = files.tokenizer()?;
        let id = |name: &str| {
            tokenizer.token_to_id(name).with_context(|| format!("it has no token {name}"))
        };
        let tokens = Tokens {
            start: id(whisper::SOT_TOKEN)?,
            end: id(whisper::EOT_TOKEN)?,
            transcribe: id(whisper::TRANSCRIBE_TOKEN)?,
            translate: id(whisper::TRANSLATE_TOKEN)?,
            no_speech: id(whisper::NO_SPEECH_TOKENS[0]).or(id(whisper::NO_SPEECH_TOKENS[1]))?,
            no_timestamps: id(whisper::NO_TIMESTAMPS_TOKEN)?,
        };
        let is_banned = |token: u32| token > tokens.end || config.suppress_tokens.contains(&token);
        let bias = |token| if is_banned(token) { f32::NEG_INFINITY } else { 0.0 };
        Ok(Self {
            banned: Tensor::from_iter((0..config.vocab_size as u32).map(bias), &Device::Cpu)?,
            filters: Filters::new(config.num_mel_bins),
            network: whisper::model::Whisper::load(&files.weights()?, config)?,
            tokenizer,
            tokens,
        })
    }

    /// The stretches of speech in a window. Without a `language`, the model picks one.
    pub fn transcribe(
        &self,
        samples: &[f32],
        language: Option<&str>,
        wanted: &Wanted,
    ) -> Result<Vec<String>> {
        match self.attempt(samples, language, wanted)? {
            None => Ok(Vec::new()),
            Some(Attempt { text, ended: true, .. }) => Ok(vec![text]),
            // Out of tokens: the speech is very fast, or the model is repeating itself.
            Some(_) => {
                let (first, second) =
                    windows::halves(samples).context("the model cannot follow this audio")?;
                Ok([
                    self.transcribe(first, language, wanted)?,
                    self.transcribe(second, language, wanted)?,
                ]
                .concat())
            }
        }
    }

    /// Gives none when nobody speaks.
    fn attempt(
        &self,
        samples: &[f32],
        language: Option<&str>,
        wanted: &Wanted,
    ) -> Result<Option<Attempt>> {
        wanted.check()?;
        // The clone shares the weights and has its own attention cache.
        let mut network = self.network.clone();
        let shape = (1, network.config.num_mel_bins, FRAMES);
        let spectrogram = Tensor::from_vec(self.filters.spectrogram(samples), shape, &Device::Cpu)?;
        let heard = network.encoder.forward(&spectrogram, true)?;
        let mut next = |tokens: &[u32]| -> Result<Tensor> {
            wanted.check()?;
            let input = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
            let hidden = network.decoder.forward(&input, &heard, false)?;
            Ok(network.decoder.final_linear(&hidden.i((.., tokens.len() - 1..))?)?.flatten_all()?)
        };

        let opening = candle_nn::ops::softmax_last_dim(&next(&[self.tokens.start])?)?;
        let no_speech = f64::from(opening.i(self.tokens.no_speech as usize)?.to_scalar::<f32>()?);
        let attempt = self.decode(self.prompt(&opening, language)?, &mut next)?;
        Ok(Some(attempt).filter(|attempt| !is_invented(no_speech, attempt)))
    }

    fn prompt(&self, opening: &Tensor, language: Option<&str>) -> Result<Vec<u32>> {
        let Tokens { start, transcribe, translate, no_timestamps, .. } = self.tokens;
        if self.network.config.vocab_size < MULTILINGUAL_VOCABULARY {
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

        next: &mut impl FnMut(&[u32]) -> Result<Tensor>,
    ) -> Result<Attempt> {
        let prompt = tokens.len();

        let (mut log_probability, mut ended) = (0.0, false);
        while !ended
            && !is_stuck(&tokens)
            && tokens.len() < self.network.config.max_target_positions / 2 + prompt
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
        let mean_log_probability = log_probability / (tokens.len() - prompt) as f64;
        Ok(Attempt {
            text: text.trim().to_owned(),
            mean_log_probability,
            ended,
            stuck: is_stuck(&tokens),
        })
    }
}

/// Whisper answers noise with a stock word, such as "you", that it is unsure of, or with a loop.
/// Real speech that it doubts still decodes with confidence.
fn is_invented(no_speech: f64, attempt: &Attempt) -> bool {
    tracing::debug!(no_speech, confidence = attempt.mean_log_probability, "window decoded");
    !attempt.text.contains(char::is_alphanumeric)
        || (no_speech > whisper::NO_SPEECH_THRESHOLD
            && (attempt.mean_log_probability < -0.5 || attempt.stuck))
}

/// Whether the last 40 tokens are a few repeated over and over.
fn is_stuck(tokens: &[u32]) -> bool {
    tokens
        .last_chunk::<40>()
        .is_some_and(|last| (1..=8).any(|period| last[period..] == last[..40 - period]))
}
