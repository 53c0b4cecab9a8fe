//! Runs Whisper on one window: is there speech, in which language, and what is said.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Context, Result};
use rten_simd::SimdOp;
use rten_vecmath::{LogSoftmax, Softmax};
use tokenizers::Tokenizer;

use super::alignment::{self, Said};
use super::gaps;
use super::mel::Filters;
use super::network::{Config, Network};
use super::windows::{self, WINDOW};
use crate::inference::{Local, Matrix, Precision, argmax};
use crate::transcode::work::Wanted;

/// The vocabulary of English-only models, whose prompt has no language or task, is smaller.
const MULTILINGUAL_VOCABULARY: usize = 51_865;

/// How often speech that was skipped is heard again, each time in a shorter piece.
const REHEARINGS: usize = 3;

pub struct Model {
    network: Network,
    config: Config,
    tokenizer: Tokenizer,
    filters: Filters,
    /// The tokens that are never part of a transcript.
    banned: Vec<usize>,
    tokens: Tokens,
    /// The decoder's blocks and heads whose attention follows the speech.
    timing_heads: Vec<(usize, usize)>,
}

#[derive(Clone)]
pub struct Hearing {
    /// Without one, the model picks it, and it then holds for the rest of the clip.
    pub language: Option<String>,
    pub short_windows: bool,
    /// Whether each word's time is wanted.
    pub is_timed: bool,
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
    /// Those of the text.
    tokens: Vec<u32>,
    /// If times are wanted, where the decoder looked for each of those, and for the end.
    attention: Vec<Vec<Vec<f32>>>,
    /// None for a model that knows only English.
    language: Option<String>,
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

    /// What is said in a window of the `clip`.
    pub fn words(
        &self,
        clip: &[f32],
        window: Range<usize>,
        hearing: &mut Hearing,
        wanted: &Wanted,
    ) -> Result<Vec<Said>> {
        let words = self.transcribe(clip, window.clone(), hearing, wanted)?;
        if !hearing.is_timed {
            return Ok(words);
        }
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
            Attempt { text, tokens, attention, language, ended: true, .. } => {
                hearing.language = language;
                match hearing.is_timed {
                    true => alignment::words(&tokens, &attention, window, &self.tokenizer),
                    false => Ok(vec![Said { text, samples: window, is_joined: false }]),
                }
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

    /// The model hears `length` samples: the clip, and then silence.
    fn attempt(
        &self,
        samples: &[f32],
        length: usize,
        hearing: &Hearing,
        wanted: &Wanted,
    ) -> Result<Attempt> {
        wanted.check()?;
        let (levels, bands) = (self.filters.spectrogram(samples, length), self.config.num_mel_bins);
        let mut decoding = self.network.hear(Matrix { width: bands, values: levels })?;
        decoding.watched = if hearing.is_timed { &self.timing_heads } else { &[] };
        let mut next = |tokens: &[u32]| {
            wanted.check()?;
            self.network.next(&mut decoding, tokens)
        };

        let mut opening = next(&[self.tokens.start])?;
        Softmax::new_mut(&mut opening).dispatch();
        let no_speech = f64::from(opening[self.tokens.no_speech as usize]);
        let prompt = self.prompt(&opening, hearing.language.as_deref())?;
        // The last token of the prompt leads to the first of the text.
        let first = prompt.len() - 1;
        let mut attempt = self.decode(prompt, no_speech, &mut next)?;
        attempt.attention.extend(decoding.attention.into_iter().skip(first));
        tracing::debug!(length, no_speech, confidence = attempt.confidence, "window decoded");
        Ok(attempt)
    }

    fn prompt(&self, opening: &[f32], language: Option<&str>) -> Result<Vec<u32>> {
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
            None => start + 1 + argmax(&opening[start as usize + 1..translate as usize]) as u32,
        };
        Ok(vec![start, language, transcribe, no_timestamps])
    }

    fn decode(
        &self,
        mut tokens: Vec<u32>,
        no_speech: f64,
        next: &mut impl FnMut(&[u32]) -> Result<Vec<f32>>,
    ) -> Result<Attempt> {
        let prompt = tokens.len();
        let language = (prompt > 2).then(|| self.tokenizer.id_to_token(tokens[1])).flatten();
        let (mut log_probability, mut ended) = (0.0, false);
        while !ended
            && !is_stuck(&tokens)
            && tokens.len() < self.config.max_target_positions / 2 + prompt
        {
            let mut logits = next(&tokens)?;
            self.banned.iter().for_each(|token| logits[*token] = f32::MIN);
            let token = argmax(&logits) as u32;
            log_probability +=
                f64::from(LogSoftmax::new_mut(&mut logits).dispatch()[token as usize]);
            ended = token == self.tokens.end;
            tokens.push(token);
        }
        let text =
            self.tokenizer.decode(&tokens[prompt..], true).map_err(anyhow::Error::from_boxed)?;
        let mut runs = HashSet::new();
        let confidence = log_probability / (tokens.len() - prompt) as f64;
        Ok(Attempt {
            text: text.trim().to_owned(),
            tokens: tokens[prompt..tokens.len() - usize::from(ended)].to_vec(),
            attention: Vec::new(),
            language: language.map(|token| token.trim_matches(['<', '|', '>']).to_owned()),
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
