//! BLIP's image encoder and text decoder.

use candle_core::{Result, Tensor};
use candle_nn::{LayerNorm, Linear, VarBuilder};
use serde::Deserialize;

use crate::transcode::transformer::{BERT, Decoding, Layout, Shape, Transformer, linear, norm};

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
    layer_norm_eps: f64,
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
    class: Tensor,
    patch_positions: Tensor,
    encoder: Transformer,
    encoder_norm: LayerNorm,
    words: Tensor,
    word_positions: Tensor,
    word_norm: LayerNorm,
    decoder: Transformer,
    head: (Linear, LayerNorm, Linear),
}

impl Network {
    pub fn load(weights: &VarBuilder<'_>, config: &Config) -> Result<Self> {
        let (seeing, saying) = (config.vision_config.shape(), config.text_config.shape());
        let [vision, text, head] =
            ["vision_model", "text_decoder.bert", "text_decoder.cls.predictions"]
                .map(|name| weights.pp(name));
        let scores =
            Linear::new(head.get_unchecked("decoder.weight")?, Some(head.get_unchecked("bias")?));
        Ok(Self {
            patches: linear(&vision.pp("embeddings.patch_embedding"))?,
            class: vision.get_unchecked("embeddings.class_embedding")?.squeeze(0)?,
            patch_positions: vision.get_unchecked("embeddings.position_embedding")?.squeeze(0)?,
            encoder: Transformer::load(&vision.pp("encoder.layers"), &VISION, &seeing)?,
            encoder_norm: norm(&vision.pp("post_layernorm"), seeing.epsilon)?,
            words: text.get_unchecked("embeddings.word_embeddings.weight")?,
            word_positions: text.get_unchecked("embeddings.position_embeddings.weight")?,
            word_norm: norm(&text.pp("embeddings.LayerNorm"), saying.epsilon)?,
            decoder: Transformer::load(&text.pp("encoder.layer"), &TEXT, &saying)?,
            head: (
                linear(&head.pp("transform.dense"))?,
                norm(&head.pp("transform.LayerNorm"), saying.epsilon)?,
                scores,
            ),
        })
    }

    /// Takes a square of pixels by row, column and channel.
    pub fn see(&self, pixels: &Tensor) -> Result<Decoding<'_>> {
        let across = pixels.dim(0)? / PATCH;
        let patches =
            pixels.reshape((across, PATCH, across, PATCH, 3))?.permute((0, 2, 4, 1, 3))?;
        let patches = patches.reshape((across * across, ()))?.apply(&self.patches)?;
        let placed = (Tensor::cat(&[&self.class, &patches], 0)? + &self.patch_positions)?;
        self.decoder.decoding(&self.encoder.encode(placed)?.apply(&self.encoder_norm)?)
    }

    /// Reads one token, and gives the likeliest to follow it.
    pub fn next(&self, decoding: &mut Decoding<'_>, token: u32) -> Result<u32> {
        let place = self.word_positions.narrow(0, decoding.position, 1)?;
        let word = (self.words.narrow(0, token as usize, 1)? + place)?.apply(&self.word_norm)?;
        let (dense, norm, scores) = &self.head;
        let logits = decoding.step(word)?.apply(dense)?.gelu_erf()?.apply(norm)?.apply(scores)?;
        logits.squeeze(0)?.argmax(0)?.to_scalar()
    }
}
