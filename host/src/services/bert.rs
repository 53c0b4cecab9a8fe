//! Sentence embeddings from an embedded BERT model: the mean of its tokens' last states, or the first token's.

use std::ops::Range;

use anyhow::{Result, bail};
use tokenizers::{Tokenizer, TruncationParams};

use crate::config::EmbedderConfig;
use crate::inference::{Encoder, Lazy, Local, Matrix, ModelFiles, Precision};
use crate::transcode::Error;
use crate::transcode::work::Turns;

const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// As its makers run the default model.
const MAX_TOKENS: usize = 256;

pub struct Bert {
    model: Lazy<Model>,
    turns: Turns,
}

struct Model {
    tokenizer: Tokenizer,
    encoder: Encoder,
    /// Whether the first token, `[CLS]`, stands for the whole text.
    takes_first: bool,
}

impl Bert {
    pub fn new(config: &EmbedderConfig) -> Self {
        // Policies compare its scores with thresholds, so they are not rounded.
        let name = config.model.as_deref().unwrap_or(DEFAULT_MODEL);
        let model = Lazy::new(name, Precision::Float32, Model::load);
        // Half of the cores, so that traffic keeps the others.
        let cores = std::thread::available_parallelism().map_or(1, std::num::NonZero::get);
        Self { model, turns: Turns::new(cores.div_ceil(2)) }
    }

    pub fn files(&self) -> &ModelFiles {
        &self.model.files
    }

    pub async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        let (model, texts) =
            (self.model.get().await?, Vec::from_iter(texts.iter().map(|it| it.to_string())));
        self.turns.run(move |_| Ok(model.run(|model| model.embed(&texts))?)).await
    }
}

impl Model {
    fn load(files: &Local, precision: Precision) -> Result<Self> {
        let encoder = Encoder::load(files, &files.weights(precision)?)?;
        let (mut tokenizer, max_length) =
            (files.tokenizer()?, MAX_TOKENS.min(encoder.most_tokens()));
        let truncation = TruncationParams { max_length, ..TruncationParams::default() };
        tokenizer
            .with_padding(None)
            .with_truncation(Some(truncation))
            .map_err(anyhow::Error::from_boxed)?;
        let pooling = files.pooling();
        let flags = pooling.as_object().into_iter().flatten().filter(|(_, it)| **it == true);
        let modes = flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
        let takes_first = match Vec::from_iter(modes.chain(pooling["pooling_mode"].as_str()))[..] {
            [] | ["mean" | "mean_tokens" | "mean_sqrt_len_tokens"] => false,
            ["cls" | "cls_token"] => true,
            ref other => bail!(
                "it pools by {}, and only mean and CLS pooling are built in",
                other.join(" and ")
            ),
        };
        Ok(Self { tokenizer, encoder, takes_first })
    }

    fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let tokens = |text: &String| {
            let encoded =
                self.tokenizer.encode_fast(&**text, true).map_err(anyhow::Error::from_boxed)?;
            Ok(encoded.get_ids().to_vec())
        };
        let (states, spans) =
            self.encoder.encode(&texts.iter().map(tokens).collect::<Result<Vec<_>>>()?)?;
        let mean = |span: Range<usize>| {
            let span = if self.takes_first { span.start..span.start + 1 } else { span };
            let rows = states.rows(span.clone()).chunks(states.width);
            let sum = rows.fold(Matrix::zeros(1, states.width), Matrix::plus);
            sum.values.into_iter().map(|value| value / span.len() as f32).collect()
        };
        Ok(spans.into_iter().map(mean).collect())
    }
}
