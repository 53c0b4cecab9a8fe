//! Sentence embeddings from an embedded BERT model: the mean of its tokens' last states.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

use crate::config::EmbedderConfig;
use crate::inference::{
    BERT, LayerNorm, Lazy, Local, Matrix, ModelFiles, Precision, Shape, Transformer,
};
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
    words: Matrix,
    /// With the embedding of the first token type added to each.
    positions: Matrix,
    norm: LayerNorm,
    transformer: Transformer,
}

#[derive(Deserialize)]
struct Config {
    model_type: String,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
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
        let config: Config = files.config()?;
        ensure!(
            config.model_type == "bert",
            "it is a {} model, not a BERT model",
            config.model_type
        );
        let mut weights = files.weights(precision)?;
        if weights.has("bert.embeddings.word_embeddings.weight") {
            weights = weights.under("bert");
        }
        let table = |name: &str| weights.get(&format!("embeddings.{name}_embeddings.weight"));
        let positions = table("position")?;
        let first_type = table("token_type")?.rows(0..1).repeat(positions.height());
        let positions = positions.plus(&first_type);

        let (mut tokenizer, max_length) = (files.tokenizer()?, MAX_TOKENS.min(positions.height()));
        let truncation = TruncationParams { max_length, ..TruncationParams::default() };
        tokenizer
            .with_padding(None)
            .with_truncation(Some(truncation))
            .map_err(anyhow::Error::from_boxed)?;
        let shape = Shape {
            blocks: config.num_hidden_layers,
            heads: config.num_attention_heads,
            epsilon: config.layer_norm_eps,
        };
        Ok(Self {
            tokenizer,
            words: table("word")?,
            positions,
            norm: LayerNorm::load(&weights.under("embeddings.LayerNorm"), shape.epsilon)?,
            transformer: Transformer::load(&weights.under("encoder.layer"), &BERT, &shape)?,
        })
    }

    /// The texts' tokens go through as one matrix, with no padding.
    fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let (mut tokens, mut positions, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for text in texts {
            let encoded =
                self.tokenizer.encode_fast(&**text, true).map_err(anyhow::Error::from_boxed)?;
            spans.push(tokens.len()..tokens.len() + encoded.len());
            tokens.extend(encoded.get_ids().iter().map(|id| *id as usize));
            positions.extend(0..encoded.len());
        }
        if tokens.is_empty() {
            return Ok(Vec::new());
        }
        let input = self.words.select(tokens).plus(&self.positions.select(positions).values);
        let states = self.transformer.encode_each(self.norm.apply(input), &spans)?;
        let mean = |span: Range<usize>| {
            let rows = states.rows(span.clone()).chunks(states.width);
            let sum = rows.fold(Matrix::zeros(1, states.width), Matrix::plus);
            sum.values.into_iter().map(|value| value / span.len() as f32).collect()
        };
        Ok(spans.into_iter().map(mean).collect())
    }
}
