//! Whisper's encoder and decoder.

use candle_core::{Result, Tensor};
use candle_nn::{LayerNorm, Linear, VarBuilder};
use serde::Deserialize;

use crate::transcode::transformer::{Decoding, Layout, Shape, Transformer, linear, norm};

const EPSILON: f64 = 1e-5;

const ENCODER: Layout = Layout {
    own: [
        "self_attn.q_proj",
        "self_attn.k_proj",
        "self_attn.v_proj",
        "self_attn.out_proj",
        "self_attn_layer_norm",
    ],
    cross: None,
    feed: ["fc1", "fc2", "final_layer_norm"],
    norms_first: true,
};

const DECODER: Layout = Layout {
    cross: Some([
        "encoder_attn.q_proj",
        "encoder_attn.k_proj",
        "encoder_attn.v_proj",
        "encoder_attn.out_proj",
        "encoder_attn_layer_norm",
    ]),
    ..ENCODER
};

#[derive(Deserialize)]
pub struct Config {
    pub num_mel_bins: usize,
    pub vocab_size: usize,
    pub max_target_positions: usize,
    pub suppress_tokens: Option<Vec<i64>>,
    encoder_layers: usize,
    encoder_attention_heads: usize,
    decoder_layers: usize,
    decoder_attention_heads: usize,
}

pub struct Network {
    convolutions: [Linear; 2],
    encoder: Half,
    decoder: Half,
    /// The tokens' embeddings, which also score the next token.
    vocabulary: Linear,
}

struct Half {
    positions: Tensor,
    blocks: Transformer,
    norm: LayerNorm,
}

impl Network {
    pub fn load(weights: &VarBuilder<'_>, config: &Config) -> Result<Self> {
        let (encoder, decoder) = (weights.pp("model.encoder"), weights.pp("model.decoder"));
        let half = |weights: &VarBuilder<'_>, layout, blocks, heads| {
            let shape = Shape { blocks, heads, epsilon: EPSILON };
            Ok::<_, candle_core::Error>(Half {
                positions: weights.get_unchecked("embed_positions.weight")?,
                blocks: Transformer::load(&weights.pp("layers"), layout, &shape)?,
                norm: norm(&weights.pp("layer_norm"), EPSILON)?,
            })
        };
        Ok(Self {
            convolutions: [linear(&encoder.pp("conv1"))?, linear(&encoder.pp("conv2"))?],
            encoder: half(
                &encoder,
                &ENCODER,
                config.encoder_layers,
                config.encoder_attention_heads,
            )?,
            decoder: half(
                &decoder,
                &DECODER,
                config.decoder_layers,
                config.decoder_attention_heads,
            )?,
            vocabulary: linear(&decoder.pp("embed_tokens"))?,
        })
    }

    /// Takes a spectrogram with a row for each frame, of 30 s or less.
    pub fn hear(&self, mut frames: Tensor) -> Result<Decoding<'_>> {
        for (convolution, stride) in self.convolutions.iter().zip([1, 2]) {
            let patches = frames.pad_with_zeros(0, 1, 1)?.unfold(0, 3, stride)?;
            frames = patches.flatten_from(1)?.apply(convolution)?.gelu_erf()?;
        }
        let Half { positions, blocks, norm } = &self.encoder;
        let placed = (positions.narrow(0, 0, frames.dim(0)?)? + frames)?;
        self.decoder.blocks.decoding(&blocks.encode(placed)?.apply(norm)?)
    }

    /// Reads on, and gives the logits of the token that follows.
    pub fn next(&self, decoding: &mut Decoding<'_>, tokens: &[u32]) -> Result<Tensor> {
        let mut hidden = Vec::new();
        for &token in &tokens[decoding.position..] {
            let place = self.decoder.positions.narrow(0, decoding.position, 1)?;
            let token = self.vocabulary.weight().narrow(0, token as usize, 1)?;
            hidden.push(decoding.step((token + place)?)?);
        }
        let last = hidden.pop().expect("there is a new token");
        last.apply(&self.decoder.norm)?.apply(&self.vocabulary)?.squeeze(0)
    }
}
