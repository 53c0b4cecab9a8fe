//! A stretch of decoded sound.

use std::fmt::Display;

use crate::transcode::error::Error;

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub rate: usize,
    pub channels: usize,
    /// Interleaved; 1 is full scale.
    pub samples: &'a [f32],
}

pub type Sink<'a> = dyn FnMut(Block<'_>) -> Result<(), Error> + 'a;

impl Block<'_> {
    pub fn frames(&self) -> usize {
        self.samples.len() / self.channels
    }

    /// The channels' mean, or the first alone where they cancel out, as a miswired microphone's do.
    pub fn mixed(&self) -> Vec<f32> {
        let mean = |frame: &[f32]| frame.iter().sum::<f32>() / self.channels as f32;
        let mixed: Vec<f32> = self.samples.chunks_exact(self.channels).map(mean).collect();
        let first: Vec<f32> = self.samples.iter().step_by(self.channels).copied().collect();
        if loudness(&mixed) * 10.0 < loudness(&first) { first } else { mixed }
    }
}

/// The root mean square of the samples; 1 is full scale.
pub fn loudness(samples: &[f32]) -> f32 {
    (samples.iter().map(|sample| sample * sample).sum::<f32>() / samples.len().max(1) as f32).sqrt()
}

pub fn corrupt(cause: impl Display) -> Error {
    Error::Unreadable(format!("cannot decode the audio: {cause}"))
}

pub fn unsupported(cause: impl Display) -> Error {
    corrupt(format!("{cause}; convert it to WAV, FLAC or MP3"))
}
