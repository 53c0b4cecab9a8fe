//! The transformer that Whisper, BLIP and BERT are made of. A tensor has a row for each position.

use std::ops::Range;

use candle_core::{Module, Result, Tensor};
use candle_nn::{LayerNorm, Linear, VarBuilder};

/// What a model calls the weights of one block.
pub struct Layout {
    pub own: AttentionNames,
    /// In a decoder, the attention to what the encoder made.
    pub cross: Option<AttentionNames>,
    /// The feed-forward layers, up and down, and their norm.
    pub feed: [&'static str; 3],
    /// Whether each norm comes before its layer, or after the residual sum.
    pub norms_first: bool,
}

/// The query, key, value, output and norm. One name for the first three means that they are stacked.
pub type AttentionNames = [&'static str; 5];

/// BLIP's text decoder is this, with attention to the picture.
pub const BERT: Layout = Layout {
    own: [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "attention.output.LayerNorm",
    ],
    cross: None,
    feed: ["intermediate.dense", "output.dense", "output.LayerNorm"],
    norms_first: false,
};

pub struct Shape {
    pub blocks: usize,
    pub heads: usize,
    pub epsilon: f64,
}

pub struct Transformer(Vec<Block>);

struct Block {
    own: Attention,
    cross: Option<Attention>,
    up: Linear,
    down: Linear,
    norm: LayerNorm,
    norms_first: bool,
}

struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    norm: LayerNorm,
    heads: usize,
}

/// What attention looks at, head by head.
struct Memory {
    keys: Tensor,
    values: Tensor,
}

/// A decoder that is part of the way through a text. It projects nothing twice.
pub struct Decoding<'a> {
    /// Each block, with its memory of the encoder's output and of the tokens so far.
    blocks: Vec<(&'a Block, Option<Memory>, Option<Memory>)>,
    pub position: usize,
}

impl Transformer {
    pub fn load(weights: &VarBuilder<'_>, layout: &Layout, shape: &Shape) -> Result<Self> {
        let block = |index: usize| {
            let (weights, [up, down, last]) = (weights.pp(index), layout.feed);
            let attention = |names| Attention::load(&weights, names, shape);
            Ok(Block {
                own: attention(layout.own)?,
                cross: layout.cross.map(attention).transpose()?,
                up: linear(&weights.pp(up))?,
                down: linear(&weights.pp(down))?,
                norm: norm(&weights.pp(last), shape.epsilon)?,
                norms_first: layout.norms_first,
            })
        };
        (0..shape.blocks).map(block).collect::<Result<_>>().map(Self)
    }

    pub fn encode(&self, input: Tensor) -> Result<Tensor> {
        self.0.iter().try_fold(input, |input, block| block.forward(&input, None, &mut None))
    }

    /// For several sequences at once, each of which is one of the `spans` of rows.
    pub fn encode_each(&self, input: Tensor, spans: &[Range<usize>]) -> Result<Tensor> {
        self.0.iter().try_fold(input, |input, block| {
            block.feed(
                &block
                    .residual(&input, &block.own.norm, |it| block.own.attend_within(it, spans))?,
            )
        })
    }

    pub fn decoding(&self, encoded: &Tensor) -> Result<Decoding<'_>> {
        let blocks = self.0.iter().map(|block| {
            Ok((block, block.cross.as_ref().map(|it| it.memory(encoded)).transpose()?, None))
        });
        Ok(Decoding { blocks: blocks.collect::<Result<_>>()?, position: 0 })
    }
}

impl Decoding<'_> {
    /// Takes one token's embedding. Since tokens come one at a time, none can see a later one.
    pub fn step(&mut self, token: Tensor) -> Result<Tensor> {
        self.position += 1;
        self.blocks.iter_mut().try_fold(token, |token, (block, encoded, earlier)| {
            block.forward(&token, encoded.as_ref(), earlier)
        })
    }
}

impl Block {
    fn forward(
        &self,
        input: &Tensor,
        encoded: Option<&Memory>,
        earlier: &mut Option<Memory>,
    ) -> Result<Tensor> {
        let mut hidden = self.residual(input, &self.own.norm, |input| {
            let memory = self.own.memory(input)?.after(earlier.take())?;
            self.own.attend(input, earlier.insert(memory))
        })?;
        if let Some((cross, encoded)) = self.cross.as_ref().zip(encoded) {
            hidden = self.residual(&hidden, &cross.norm, |input| cross.attend(input, encoded))?;
        }
        self.feed(&hidden)
    }

    fn feed(&self, input: &Tensor) -> Result<Tensor> {
        self.residual(input, &self.norm, |it| it.apply(&self.up)?.gelu_erf()?.apply(&self.down))
    }

    fn residual(
        &self,
        input: &Tensor,
        norm: &LayerNorm,
        layer: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        match self.norms_first {
            true => input + layer(&norm.forward(input)?)?,
            false => norm.forward(&(input + layer(input)?)?),
        }
    }
}

impl Attention {
    fn load(weights: &VarBuilder<'_>, names: AttentionNames, shape: &Shape) -> Result<Self> {
        let projection = |index: usize| {
            let whole = linear(&weights.pp(names[index]))?;
            if names[0] != names[1] {
                return Ok(whole);
            }
            let third = |stacked: &Tensor| stacked.chunk(3, 0)?[index].force_contiguous();
            Ok::<_, candle_core::Error>(Linear::new(
                third(whole.weight())?,
                whole.bias().map(third).transpose()?,
            ))
        };
        Ok(Self {
            query: projection(0)?,
            key: projection(1)?,
            value: projection(2)?,
            output: linear(&weights.pp(names[3]))?,
            norm: norm(&weights.pp(names[4]), shape.epsilon)?,
            heads: shape.heads,
        })
    }

    fn by_head(&self, input: &Tensor, projection: &Linear) -> Result<Tensor> {
        let rows = input.dim(0)?;
        input.apply(projection)?.reshape((rows, self.heads, ()))?.transpose(0, 1)?.contiguous()
    }

    fn memory(&self, of: &Tensor) -> Result<Memory> {
        Ok(Memory { keys: self.by_head(of, &self.key)?, values: self.by_head(of, &self.value)? })
    }

    fn attend(&self, input: &Tensor, Memory { keys, values }: &Memory) -> Result<Tensor> {
        mix(&self.by_head(input, &self.query)?, keys, values)?.apply(&self.output)
    }

    /// Each row attends only to those in its own span.
    fn attend_within(&self, input: &Tensor, spans: &[Range<usize>]) -> Result<Tensor> {
        let (queries, Memory { keys, values }) =
            (self.by_head(input, &self.query)?, self.memory(input)?);
        let mixed = spans.iter().map(|span| {
            let rows = |all: &Tensor| all.narrow(1, span.start, span.len())?.contiguous();
            mix(&rows(&queries)?, &rows(&keys)?, &rows(&values)?)
        });
        Tensor::cat(&mixed.collect::<Result<Vec<_>>>()?, 0)?.apply(&self.output)
    }
}

/// Scaled dot-product attention, with its heads side by side again.
fn mix(queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
    let queries = (queries / (keys.dim(2)? as f64).sqrt())?;
    let weights = candle_nn::ops::softmax_last_dim(&queries.matmul(&keys.t()?)?)?;
    weights.matmul(values)?.transpose(0, 1)?.flatten_from(1)
}

impl Memory {
    fn after(self, earlier: Option<Self>) -> Result<Self> {
        let Some(Self { keys, values }) = earlier else { return Ok(self) };
        Ok(Self {
            keys: Tensor::cat(&[keys, self.keys], 1)?,
            values: Tensor::cat(&[values, self.values], 1)?,
        })
    }
}

/// A convolution's kernel is flattened, so that it applies to a row of patches.
pub fn linear(weights: &VarBuilder<'_>) -> Result<Linear> {
    let bias = weights.contains_tensor("bias").then(|| weights.get_unchecked("bias"));
    Ok(Linear::new(weights.get_unchecked("weight")?.flatten_from(1)?, bias.transpose()?))
}

pub fn norm(weights: &VarBuilder<'_>, epsilon: f64) -> Result<LayerNorm> {
    Ok(LayerNorm::new(weights.get_unchecked("weight")?, weights.get_unchecked("bias")?, epsilon))
}
