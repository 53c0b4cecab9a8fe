//! Finds names with an embedded BERT model that labels each token.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use rten_simd::SimdOp;
use rten_vecmath::Softmax;
use serde::Deserialize;
use tokenizers::{Encoding, Tokenizer};

use crate::inference::{Encoder, Lazy, Linear, Local, ModelFiles, Precision, argmax};
use crate::policy::Entity;
use crate::transcode::Error;
use crate::transcode::work::Turns;

const DEFAULT_MODEL: &str = "dslim/bert-base-NER";

/// A long paragraph is read this many tokens at a time, with `CONTEXT` more on either side.
const WINDOW: usize = 192;
const CONTEXT: usize = 24;

/// How many paragraphs, or how many bytes of them, have the model for one turn.
const BATCH: usize = 32;
const BATCH_BYTES: usize = 2048;

pub struct Tagger {
    model: Lazy<Model>,
    turns: Turns,
}

struct Model {
    tokenizer: Tokenizer,
    /// The tokens that open and close a text.
    ends: [u32; 2],
    encoder: Encoder,
    classifier: Linear,
    /// The first is for a token that is part of no name.
    kinds: Vec<String>,
    /// For each label, the index of its kind, and whether it begins a name.
    labels: Vec<(usize, bool)>,
}

#[derive(Deserialize)]
struct Config {
    id2label: BTreeMap<usize, String>,
}

impl Tagger {
    pub fn new(model: Option<&str>) -> Self {
        // One call already spreads over every core.
        Self {
            model: Lazy::new(model.unwrap_or(DEFAULT_MODEL), Precision::Int8, Model::load),
            turns: Turns::new(1),
        }
    }

    pub fn files(&self) -> &ModelFiles {
        &self.model.files
    }

    /// Paragraphs are read apart, and a few at a time, so that a long text does not keep a short one waiting.
    pub async fn entities(&self, text: &str) -> Result<Vec<Entity>, Error> {
        let (model, mut found) = (self.model.get().await?, Vec::new());
        let mut paragraphs = paragraphs(text).peekable();
        while paragraphs.peek().is_some() {
            let mut bytes = 0;
            let next =
                || paragraphs.next_if(|_| bytes < BATCH_BYTES).inspect(|it| bytes += it.1.len());
            let batch = Vec::from_iter(
                std::iter::from_fn(next).take(BATCH).map(|(at, it)| (at, it.to_owned())),
            );
            let model = model.clone();
            found.extend(self.turns.run(move |_| Ok(model.run(|it| it.entities(&batch))?)).await?);
        }
        Ok(found)
    }
}

/// Each with its offset. A long one is cut at the end of a line or a sentence.
fn paragraphs(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    let pieces = std::iter::from_fn(move || {
        let rest = Some(&text[start..]).filter(|it| !it.is_empty())?;
        let most = &rest[..rest.floor_char_boundary(4 * BATCH_BYTES)];
        let cut = || {
            ["\n", ". ", " "]
                .iter()
                .find_map(|it| most.rfind(it))
                .filter(|_| most.len() < rest.len())
        };
        let length = most.find("\n\n").or_else(cut).map_or(most.len(), |at| at + 1);
        start += length;
        Some((start - length, &rest[..length]))
    });
    pieces.filter(|(_, it)| it.contains(char::is_alphabetic))
}

impl Model {
    fn load(files: &Local, precision: Precision) -> Result<Self> {
        let (Config { id2label }, mut weights) = (files.config()?, files.weights(precision)?);
        let (mut kinds, mut labels) = (vec!["o".to_owned()], Vec::new());
        for label in id2label.values() {
            let kind = match label.split_once('-').map_or(&**label, |it| it.1) {
                "PER" => "person".into(),
                "LOC" => "location".into(),
                "ORG" => "organization".into(),
                other => other.to_lowercase(),
            };
            let index = kinds.iter().position(|it| *it == kind).unwrap_or(kinds.len());
            kinds.extend((index == kinds.len()).then_some(kind));
            labels.push((index, label.starts_with("B-")));
        }
        let mut tokenizer = files.tokenizer()?;
        tokenizer.with_padding(None).with_truncation(None).map_err(anyhow::Error::from_boxed)?;
        let id = |name: &str| {
            tokenizer.token_to_id(name).with_context(|| format!("it has no token {name}"))
        };
        let (ends, encoder) = ([id("[CLS]")?, id("[SEP]")?], Encoder::load(files, &weights)?);
        weights.precision = Precision::Float32;
        Ok(Self {
            classifier: Linear::load(&weights.under("classifier"))?,
            tokenizer,
            ends,
            encoder,
            kinds,
            labels,
        })
    }

    fn entities(&self, paragraphs: &[(usize, String)]) -> Result<Vec<Entity>> {
        let encode = |(_, text): &(usize, String)| {
            self.tokenizer.encode(&**text, false).map_err(anyhow::Error::from_boxed)
        };
        let encodings = paragraphs.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let (mut windows, mut own) = (Vec::new(), Vec::<Range<usize>>::new());
        for ids in encodings.iter().map(Encoding::get_ids) {
            for start in (0..ids.len()).step_by(WINDOW) {
                let (first, end) = (start.saturating_sub(CONTEXT), (start + WINDOW).min(ids.len()));
                windows.push(
                    [&self.ends[..1], &ids[first..(end + CONTEXT).min(ids.len())], &self.ends[1..]]
                        .concat(),
                );
                own.push(1 + start - first..1 + end - first);
            }
        }
        if windows.is_empty() {
            return Ok(Vec::new());
        }
        let (states, spans) = self.encoder.encode(&windows)?;
        let mut scores = self.classifier.apply(&states)?;
        scores.values.chunks_mut(scores.width).for_each(|row| _ = Softmax::new_mut(row).dispatch());
        let rows = spans
            .iter()
            .zip(own)
            .flat_map(|(span, own)| span.start + own.start..span.start + own.end);
        let mut rows = rows.map(|row| scores.rows(row..row + 1));
        let mut found = Vec::new();
        for ((offset, _), encoding) in paragraphs.iter().zip(&encodings) {
            found.extend(self.names(
                *offset,
                encoding,
                &Vec::from_iter(rows.by_ref().take(encoding.len())),
            ));
        }
        Ok(found)
    }

    /// A word has the kind that its tokens favour together. `scores` are each token's, for every label.
    fn names(&self, offset: usize, encoding: &Encoding, scores: &[&[f32]]) -> Vec<Entity> {
        let (mut names, mut first, mut last_kind) = (Vec::<Entity>::new(), 0, 0);
        for word in encoding.get_word_ids().chunk_by(PartialEq::eq) {
            let (tokens, mut sums) = (first..first + word.len(), vec![0.0; self.kinds.len()]);
            for (score, (kind, _)) in
                scores[tokens.clone()].iter().flat_map(|it| it.iter().zip(&self.labels))
            {
                sums[*kind] += score / word.len() as f32;
            }
            let (kind, begins) = (argmax(&sums), self.labels[argmax(scores[first])].1);
            let (start, end) = (
                offset + encoding.get_offsets()[first].0,
                offset + encoding.get_offsets()[tokens.end - 1].1,
            );
            match names.last_mut().filter(|_| kind == last_kind && !begins) {
                _ if kind == 0 => {}
                Some(name) => (name.end, name.score) = (end as u32, name.score.max(sums[kind])),
                None => names.push(Entity {
                    kind: self.kinds[kind].clone(),
                    start: start as u32,
                    end: end as u32,
                    score: sums[kind],
                }),
            }
            (first, last_kind) = (tokens.end, kind);
        }
        names
    }
}
