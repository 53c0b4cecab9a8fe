//! The transformer that Whisper, BLIP and BERT are made of.

use std::ops::Range;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use super::layers::{LayerNorm, Linear};
use super::matrix::Matrix;
use super::weights::Weights;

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
    pub epsilon: f32,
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

/// What attention looks at.
#[derive(Default)]
struct KvCache {
    keys: Matrix,
    values: Matrix,
}

/// A decoder that is part of the way through a text. It projects nothing twice.
pub struct Decoding<'a> {
    /// Each block, with its keys and values for the encoder's output and for the tokens so far.
    blocks: Vec<(&'a Block, Option<KvCache>, KvCache)>,
    pub position: usize,
    /// By block and head, those whose attention to the encoder's output is kept.
    pub watched: &'a [(usize, usize)],
    /// For each token so far and each of those heads, a weight for each row of that output.
    pub attention: Vec<Vec<Vec<f32>>>,
}

impl Transformer {
    pub fn load(weights: &Weights, layout: &Layout, shape: &Shape) -> Result<Self> {
        let block = |index: usize| {
            let (weights, [up, down, last]) = (weights.under(index), layout.feed);
            let attention = |names| Attention::load(&weights, names, shape);
            Ok(Block {
                own: attention(layout.own)?,
                cross: layout.cross.map(attention).transpose()?,
                up: Linear::load(&weights.under(up))?,
                down: Linear::load(&weights.under(down))?,
                norm: LayerNorm::load(&weights.under(last), shape.epsilon)?,
                norms_first: layout.norms_first,
            })
        };
        (0..shape.blocks).into_par_iter().map(block).collect::<Result<_>>().map(Self)
    }

    pub fn encode(&self, input: Matrix) -> Result<Matrix> {
        let all = 0..input.height();
        self.encode_each(input, &[all])
    }

    /// For several sequences at once, each of which is one of the `spans` of rows.
    pub fn encode_each(&self, input: Matrix, spans: &[Range<usize>]) -> Result<Matrix> {
        self.0.iter().try_fold(input, |input, block| {
            let attend = |it: &Matrix| block.own.attend_within(it, spans);
            block.feed(block.residual(input, &block.own.norm, attend)?)
        })
    }

    pub fn decoding(&self, encoded: &Matrix) -> Result<Decoding<'_>> {
        let blocks = self.0.iter().map(|block| {
            let encoded = block.cross.as_ref().map(|it| it.project(encoded)).transpose()?;
            Ok((block, encoded, KvCache::default()))
        });
        Ok(Decoding {
            blocks: blocks.collect::<Result<_>>()?,
            position: 0,
            watched: &[],
            attention: Vec::new(),
        })
    }
}

impl Decoding<'_> {
    /// Takes one token's embedding. Since tokens come one at a time, none can see a later one.
    pub fn step(&mut self, token: Matrix) -> Result<Matrix> {
        self.position += 1;
        let mut attention = Vec::new();
        let output = self.blocks.iter_mut().enumerate().try_fold(
            token,
            |token, (index, (block, encoded, earlier))| {
                let mut hidden = block.residual(token, &block.own.norm, |input| {
                    let KvCache { keys, values } = block.own.project(input)?;
                    earlier.keys.append(&keys);
                    earlier.values.append(&values);
                    Ok(block.own.attend(input, earlier, &[])?.0)
                })?;
                if let Some((cross, encoded)) = block.cross.as_ref().zip(encoded.as_ref()) {
                    hidden = block.residual(hidden, &cross.norm, |input| {
                        let heads = self.watched.iter().filter(|it| it.0 == index).map(|it| it.1);
                        let (output, weights) =
                            cross.attend(input, encoded, &Vec::from_iter(heads))?;
                        attention.extend(weights);
                        Ok(output)
                    })?;
                }
                block.feed(hidden)
            },
        );
        self.attention.push(attention);
        output
    }
}

impl Block {
    fn feed(&self, input: Matrix) -> Result<Matrix> {
        self.residual(input, &self.norm, |it| self.down.apply(&self.up.apply(it)?.gelu()))
    }

    fn residual(
        &self,
        input: Matrix,
        norm: &LayerNorm,
        layer: impl FnOnce(&Matrix) -> Result<Matrix>,
    ) -> Result<Matrix> {
        Ok(match self.norms_first {
            true => layer(&norm.apply(input.clone()))?.plus(&input.values),
            false => norm.apply(layer(&input)?.plus(&input.values)),
        })
    }
}

impl Attention {
    fn load(weights: &Weights, names: AttentionNames, shape: &Shape) -> Result<Self> {
        let projection = |index: usize| {
            let weights = weights.under(names[index]);
            if names[0] != names[1] {
                return Linear::load(&weights);
            }
            let (stacked, bias) = (weights.get("weight")?, weights.get("bias")?.values);
            ensure!(bias.len() == stacked.height(), "a bias does not fit its weights");
            let third = index * bias.len() / 3..(index + 1) * bias.len() / 3;
            Linear::new(&stacked.select(third.clone()), Some(bias[third].into()), weights.precision)
        };
        Ok(Self {
            query: projection(0)?,
            key: projection(1)?,
            value: projection(2)?,
            output: Linear::load(&weights.under(names[3]))?,
            norm: LayerNorm::load(&weights.under(names[4]), shape.epsilon)?,
            heads: shape.heads,
        })
    }

    fn project(&self, input: &Matrix) -> Result<KvCache> {
        Ok(KvCache { keys: self.key.apply(input)?, values: self.value.apply(input)? })
    }

    fn attend(
        &self,
        input: &Matrix,
        to: &KvCache,
        watched: &[usize],
    ) -> Result<(Matrix, Vec<Vec<f32>>)> {
        let queries = self.query.apply(input)?;
        let (mixed, weights) =
            self.mix(&queries, 0..queries.height(), to, 0..to.keys.height(), watched)?;
        Ok((self.output.apply(&mixed)?, weights))
    }

    /// Each row attends only to those in its own span.
    fn attend_within(&self, input: &Matrix, spans: &[Range<usize>]) -> Result<Matrix> {
        let (queries, to) = (self.query.apply(input)?, self.project(input)?);
        let mut mixed = Matrix::default();
        for span in spans {
            mixed.append(&self.mix(&queries, span.clone(), &to, span.clone(), &[])?.0);
        }
        self.output.apply(&mixed)
    }

    /// Scaled dot-product attention of the rows `asking` to the rows `seen`. Each head has its own
    /// columns, in the result too. The weights of the `watched` heads come with it.
    fn mix(
        &self,
        queries: &Matrix,
        asking: Range<usize>,
        KvCache { keys, values }: &KvCache,
        seen: Range<usize>,
        watched: &[usize],
    ) -> Result<(Matrix, Vec<Vec<f32>>)> {
        let width = queries.width / self.heads;
        let head = |head: usize| {
            let (columns, gemm) = (head * width..(head + 1) * width, GemmExecutor::<f32>::new());
            let mut scores = Matrix::zeros(asking.len(), seen.len());
            gemm.gemm(
                &mut scores.values,
                GemmInputA::Unpacked(queries.view().slice((asking.clone(), columns.clone()))),
                GemmInputB::Unpacked(
                    keys.view().slice((seen.clone(), columns.clone())).transposed(),
                ),
                GemmOptions { alpha: (width as f32).sqrt().recip(), ..Default::default() },
            )?;
            for row in scores.values.chunks_mut(seen.len()) {
                Softmax::new_mut(row).dispatch();
            }
            let mut mixed = Matrix::zeros(asking.len(), width);
            gemm.gemm(
                &mut mixed.values,
                GemmInputA::Unpacked(scores.view()),
                GemmInputB::Unpacked(values.view().slice((seen.clone(), columns))),
                GemmOptions::default(),
            )?;
            Ok((mixed, watched.contains(&head).then_some(scores.values)))
        };
        let heads = (0..self.heads).into_par_iter().map(head).collect::<Result<Vec<_>>>()?;
        let mut values = Vec::with_capacity(asking.len() * queries.width);
        for row in 0..asking.len() {
            heads.iter().for_each(|head| values.extend(head.0.rows(row..row + 1)));
        }
        let weights = heads.into_iter().filter_map(|it| it.1).collect();
        Ok((Matrix { width: queries.width, values }, weights))
    }
}
