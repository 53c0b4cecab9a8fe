//! Finds where somebody speaks, with pyannote's segmentation model. Whisper alone writes words for any sound.

use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, NdTensorView};

use crate::inference::{Local, Precision};
use crate::transcode::audio::{SAMPLE_RATE, SILENCE};
use crate::transcode::work::Wanted;

/// The model was trained on pieces of this length, and cannot take one much shorter than the other.
const PIECE: usize = 10 * SAMPLE_RATE;
const SHORTEST_PIECE: usize = SAMPLE_RATE / 8;

/// A voice is there while the model gives it this probability, if the probability ever reaches the higher one.
const FAINT: f32 = 0.3;
const LIKELY: f32 = 0.75;

/// A shorter pause does not end an utterance.
const PAUSE: usize = SAMPLE_RATE / 5;

pub struct Detector(rten::Model);

/// A stretch of sound that may be speech. A baby's cry or a dog's bark often counts.
#[derive(Clone)]
pub struct Utterance {
    pub samples: Range<usize>,
    /// The highest probability that it is. None where there is no detector.
    pub certainty: Option<f32>,
}

impl Detector {
    pub fn load(files: &Local, _: Precision) -> Result<Self> {
        Ok(Self(rten::Model::load_file(files.graph())?))
    }

    pub fn utterances(&self, clip: &[f32], wanted: &Wanted) -> Result<Vec<Utterance>> {
        let length = clip.len().div_ceil(clip.len().div_ceil(PIECE).max(1)).max(1);
        let mut found = Vec::<Utterance>::new();
        for (start, piece) in (0..).step_by(length).zip(clip.chunks(length)) {
            wanted.check()?;
            let probabilities = self.probabilities(piece)?;
            let at = |frame: usize| start + frame * piece.len() / probabilities.len();
            for (frame, &certainty) in probabilities.iter().enumerate().filter(|it| *it.1 > FAINT) {
                match found.last_mut().filter(|last| at(frame) < last.samples.end + PAUSE) {
                    Some(last) => {
                        last.samples.end = at(frame + 1);
                        last.certainty = last.certainty.map(|it| it.max(certainty));
                    }
                    None => found.push(Utterance {
                        samples: at(frame)..at(frame + 1),
                        certainty: Some(certainty),
                    }),
                }
            }
        }
        found.retain(|it| it.certainty > Some(LIKELY));
        Ok(found)
    }

    /// That of a voice, for each frame of about 17 ms.
    fn probabilities(&self, piece: &[f32]) -> Result<Vec<f32>> {
        // The model brings every piece to one loudness.
        if piece.iter().all(|it| it.abs() <= SILENCE) {
            return Ok(Vec::new());
        }
        let mut piece = piece.to_vec();
        piece.resize(piece.len().max(SHORTEST_PIECE), 0.0);
        let input = NdTensorView::from_data([1, 1, piece.len()], &piece[..]);
        let output = self.0.run_one(input.into(), None).map_err(|it| anyhow!("{it}"))?;
        let output = NdTensor::<f32, 3>::try_from(output).context("it does not segment speech")?;
        // The first class is that nobody speaks.
        Ok(output.slice((0, .., 0)).iter().map(|it| 1.0 - it.exp()).collect())
    }
}
