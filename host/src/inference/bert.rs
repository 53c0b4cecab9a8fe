//! A BERT encoder, which gives a vector for each token.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::files::Local;
use super::layers::LayerNorm;
use super::matrix::Matrix;
use super::transformer::{BERT, Shape, Transformer};
use super::weights::Weights;

pub struct Encoder {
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

impl Encoder {
    pub fn load(files: &Local, weights: &Weights) -> Result<Self> {
        let config: Config = files.config()?;
        ensure!(
            config.model_type == "bert",
            "it is a {} model, not a BERT model",
            config.model_type
        );
        let has_head = weights.has("bert.embeddings.word_embeddings.weight");
        let weights = if has_head { weights.under("bert") } else { weights.clone() };
        let table = |name: &str| weights.get(&format!("embeddings.{name}_embeddings.weight"));
        let positions = table("position")?;
        let first_type = table("token_type")?.rows(0..1).repeat(positions.height());
        let shape = Shape {
            blocks: config.num_hidden_layers,
            heads: config.num_attention_heads,
            epsilon: config.layer_norm_eps,
        };
        Ok(Self {
            words: table("word")?,
            positions: positions.plus(&first_type),
            norm: LayerNorm::load(&weights.under("embeddings.LayerNorm"), shape.epsilon)?,
            transformer: Transformer::load(&weights.under("encoder.layer"), &BERT, &shape)?,
        })
    }

    pub fn most_tokens(&self) -> usize {
        self.positions.height()
    }

    /// The texts go through as one matrix, with no padding. Gives its rows, and which of them are each text's.
    pub fn encode(&self, texts: &[Vec<u32>]) -> Result<(Matrix, Vec<Range<usize>>)> {
        let (mut tokens, mut positions, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for text in texts {
            spans.push(tokens.len()..tokens.len() + text.len());
            tokens.extend(text.iter().map(|id| *id as usize));
            positions.extend(0..text.len());
        }
        let input = self.words.select(tokens).plus(&self.positions.select(positions).values);
        Ok((self.transformer.encode_each(self.norm.apply(input), &spans)?, spans))
    }
}
