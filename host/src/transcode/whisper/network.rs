//! Whisper's encoder and decoder.

use anyhow::Result;
use serde::Deserialize;

use crate::inference::{
    Decoding, LayerNorm, Layout, Linear, Matrix, OnDisk, Precision, Shape, Transformer, Weights,
};

const EPSILON: f32 = 1e-5;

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

impl Config {
    /// By block and head, all those of the decoder's upper half, but of no more than four blocks.
    pub fn upper_heads(&self) -> Vec<(usize, usize)> {
        let blocks = (self.decoder_layers / 2..self.decoder_layers).take(4);
        blocks
            .flat_map(|block| (0..self.decoder_attention_heads).map(move |head| (block, head)))
            .collect()
    }
}

pub struct Network {
    convolutions: [Linear; 2],
    encoder: Half,
    decoder: Half,
    embeddings: OnDisk,
    /// The embeddings again, which also score the next token.
    scores: Linear,
}

struct Half {
    positions: Matrix,
    blocks: Transformer,
    norm: LayerNorm,
}

impl Network {
    pub fn load(weights: &Weights, config: &Config) -> Result<Self> {
        let (encoder, decoder) = (weights.under("model.encoder"), weights.under("model.decoder"));
        let half = |weights: &Weights, layout, blocks, heads| {
            let shape = Shape { blocks, heads, epsilon: EPSILON };
            anyhow::Ok(Half {
                positions: weights.get("embed_positions.weight")?,
                blocks: Transformer::load(&weights.under("layers"), layout, &shape)?,
                norm: LayerNorm::load(&weights.under("layer_norm"), EPSILON)?,
            })
        };
        // These take little of the time, and every layer after them would inherit their errors.
        let convolution = |name: &str| {
            let mut weights = encoder.under(name);
            weights.precision = Precision::Float32;
            Linear::load(&weights)
        };
        Ok(Self {
            convolutions: [convolution("conv1")?, convolution("conv2")?],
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
            scores: Linear::new(&decoder.get("embed_tokens.weight")?, None, weights.precision)?,
            embeddings: decoder.on_disk("embed_tokens.weight")?,
        })
    }

    /// Takes a spectrogram with a row for each frame, of 30 s or less.
    pub fn hear(&self, mut frames: Matrix) -> Result<Decoding<'_>> {
        for (convolution, stride) in self.convolutions.iter().zip([1, 2]) {
            frames = convolution.apply(&patches(&frames, stride))?.gelu();
        }
        let Half { positions, blocks, norm } = &self.encoder;
        self.decoder.blocks.decoding(&norm.apply(blocks.encode(frames.plus(&positions.values))?))
    }

    /// Reads on, and gives the logits of the token that follows.
    pub fn next(&self, decoding: &mut Decoding<'_>, tokens: &[u32]) -> Result<Vec<f32>> {
        let mut hidden = Matrix::default();
        for (position, &token) in tokens.iter().enumerate().skip(decoding.position) {
            let place = self.decoder.positions.rows(position..position + 1);
            hidden = decoding.step(self.embeddings.row(token)?.plus(place))?;
        }
        Ok(self.scores.apply(&self.decoder.norm.apply(hidden))?.values)
    }
}

/// For every `stride`th frame, each channel's value in the frame before, in it, and in the one after.
fn patches(frames: &Matrix, stride: usize) -> Matrix {
    let mut patches = Matrix::zeros(frames.height().div_ceil(stride), frames.width * 3);
    for (index, patch) in patches.values.chunks_mut(frames.width * 3).enumerate() {
        for tap in 0..3 {
            let row = (index * stride + tap).checked_sub(1).filter(|row| *row < frames.height());
            let frame = row.map_or(&[][..], |row| frames.rows(row..row + 1));
            patch[tap..].iter_mut().step_by(3).zip(frame).for_each(|(to, from)| *to = *from);
        }
    }
    patches
}
