//! Sentence embeddings from an embedded BERT model: the mean of its tokens' last states.

use anyhow::{Result, ensure};
use candle_core::{Device, Module, Tensor};
use candle_nn::LayerNorm;
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

use crate::config::EmbedderConfig;
use crate::transcode::Error;
use crate::transcode::hub::{Lazy, Local, ModelFiles};
use crate::transcode::transformer::{BERT, Shape, Transformer, norm};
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
    words: Tensor,
    /// With the embedding of the first token type added to each.
    positions: Tensor,
    norm: LayerNorm,
    transformer: Transformer,
}

#[derive(Deserialize)]
struct Config {
    model_type: String,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

impl Bert {
    pub fn new(config: &EmbedderConfig) -> Self {
        let model = Lazy::new(config.model.as_deref().unwrap_or(DEFAULT_MODEL), Model::load);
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
        self.turns.run(move |_| Ok(model.embed(&texts)?)).await
    }
}

impl Model {
    fn load(files: &Local) -> Result<Self> {
        let config: Config = files.config()?;
        ensure!(
            config.model_type == "bert",
            "it is a {} model, not a BERT model",
            config.model_type
        );
        let mut weights = files.weights()?;
        if weights.contains_tensor("bert.embeddings.word_embeddings.weight") {
            weights = weights.pp("bert");
        }
        let table =
            |name: &str| weights.get_unchecked(&format!("embeddings.{name}_embeddings.weight"));
        let positions = table("position")?.broadcast_add(&table("token_type")?.get(0)?)?;

        let (mut tokenizer, max_length) = (files.tokenizer()?, MAX_TOKENS.min(positions.dim(0)?));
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
            norm: norm(&weights.pp("embeddings.LayerNorm"), shape.epsilon)?,
            transformer: Transformer::load(&weights.pp("encoder.layer"), &BERT, &shape)?,
        })
    }

    /// The texts' tokens go through as one tensor, with no padding.
    fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let (mut tokens, mut positions, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for text in texts {
            let encoded =
                self.tokenizer.encode_fast(&**text, true).map_err(anyhow::Error::from_boxed)?;
            spans.push(tokens.len()..tokens.len() + encoded.len());
            tokens.extend_from_slice(encoded.get_ids());
            positions.extend(0..encoded.len() as u32);
        }
        let rows =
            |table: &Tensor, ids: &[u32]| table.index_select(&Tensor::new(ids, &Device::Cpu)?, 0);
        let input = self
            .norm
            .forward(&(rows(&self.words, &tokens)? + rows(&self.positions, &positions)?)?)?;
        let states = self.transformer.encode_each(input, &spans)?;
        spans
            .iter()
            .map(|span| Ok(states.narrow(0, span.start, span.len())?.mean(0)?.to_vec1()?))
            .collect()
    }
}
