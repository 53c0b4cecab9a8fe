//! BLIP's image encoder and text decoder.

use anyhow::Result;
use serde::Deserialize;

use crate::inference::{
    BERT, Decoding, LayerNorm, Layout, Linear, Matrix, OnDisk, Precision, Shape, Transformer,
    Weights,
};

const VISION: Layout = Layout {
    own: ["self_attn.qkv", "self_attn.qkv", "self_attn.qkv", "self_attn.projection", "layer_norm1"],
    cross: None,
    feed: ["mlp.fc1", "mlp.fc2", "layer_norm2"],
    norms_first: true,
};

const TEXT: Layout = Layout {
    cross: Some([
        "crossattention.self.query",
        "crossattention.self.key",
        "crossattention.self.value",
        "crossattention.output.dense",
        "crossattention.output.LayerNorm",
    ]),
    ..BERT
};

/// The side of a patch, in pixels.
const PATCH: usize = 16;

#[derive(Deserialize)]
pub struct Config {
    vision_config: HalfConfig,
    text_config: HalfConfig,
}

#[derive(Deserialize)]
struct HalfConfig {
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
}

impl HalfConfig {
    fn shape(&self) -> Shape {
        let (blocks, heads) = (self.num_hidden_layers, self.num_attention_heads);
        Shape { blocks, heads, epsilon: self.layer_norm_eps }
    }
}

pub struct Network {
    patches: Linear,
    /// A row that goes before the patches.
    class: Matrix,
    patch_positions: Matrix,
    encoder: Transformer,
    encoder_norm: LayerNorm,
    words: OnDisk,
    word_positions: Matrix,
    word_norm: LayerNorm,
    decoder: Transformer,
    head: (Linear, LayerNorm, Linear),
}

impl Network {
    pub fn load(weights: &Weights, config: &Config) -> Result<Self> {
        let (seeing, saying) = (config.vision_config.shape(), config.text_config.shape());
        let [vision, text, head] =
            ["vision_model", "text_decoder.bert", "text_decoder.cls.predictions"]
                .map(|name| weights.under(name));
        let mut patches = vision.under("embeddings.patch_embedding");
        patches.precision = Precision::Float32;
        let (scores, bias) = (head.get("decoder.weight")?, head.get("bias")?.values);
        Ok(Self {
            patches: Linear::load(&patches)?,
            class: vision.get("embeddings.class_embedding")?,
            patch_positions: vision.get("embeddings.position_embedding")?,
            encoder: Transformer::load(&vision.under("encoder.layers"), &VISION, &seeing)?,
            encoder_norm: LayerNorm::load(&vision.under("post_layernorm"), seeing.epsilon)?,
            words: text.on_disk("embeddings.word_embeddings.weight")?,
            word_positions: text.get("embeddings.position_embeddings.weight")?,
            word_norm: LayerNorm::load(&text.under("embeddings.LayerNorm"), saying.epsilon)?,
            decoder: Transformer::load(&text.under("encoder.layer"), &TEXT, &saying)?,
            head: (
                Linear::load(&head.under("transform.dense"))?,
                LayerNorm::load(&head.under("transform.LayerNorm"), saying.epsilon)?,
                Linear::new(&scores, Some(bias), weights.precision)?,
            ),
        })
    }

    /// Takes a square with this `side`, and its value at each column, row and channel.
    pub fn see(
        &self,
        side: usize,
        pixel: impl Fn(usize, usize, usize) -> f32,
    ) -> Result<Decoding<'_>> {
        let (across, width) = (side / PATCH, 3 * PATCH * PATCH);
        let value = |index: usize| {
            let (patch, channel, at) =
                (index / width, index % width / PATCH / PATCH, index / PATCH);
            let (x, y) =
                (patch % across * PATCH + index % PATCH, patch / across * PATCH + at % PATCH);
            pixel(x, y, channel)
        };
        let patches = Matrix { width, values: (0..across * across * width).map(value).collect() };
        let mut rows = self.class.clone();
        rows.append(&self.patches.apply(&patches)?);
        let encoded = self.encoder.encode(rows.plus(&self.patch_positions.values))?;
        self.decoder.decoding(&self.encoder_norm.apply(encoded))
    }

    /// Reads on, and gives the logits of the token that follows.
    pub fn next(&self, decoding: &mut Decoding<'_>, tokens: &[u32]) -> Result<Vec<f32>> {
        let mut hidden = Matrix::default();
        for (position, &token) in tokens.iter().enumerate().skip(decoding.position) {
            let place = self.word_positions.rows(position..position + 1);
            let word = self.words.row(token)?.plus(place);
            hidden = decoding.step(self.word_norm.apply(word))?;
        }
        let (dense, norm, scores) = &self.head;
        Ok(scores.apply(&norm.apply(dense.apply(&hidden)?.gelu()))?.values)
    }
}
