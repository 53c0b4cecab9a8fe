//! Changes the sample rate of a stream.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Indexing, Resampler as _};

use super::block::corrupt;
use crate::transcode::error::Error;

const CHUNK_FRAMES: usize = 1024;

/// Samples are interleaved.
pub struct Resampler {
    /// None where the two rates are the same.
    filter: Option<Fft<f32>>,
    ratio: f64,
    channels: usize,
    waiting: Vec<f32>,
    chunk: Vec<f32>,
    frames_in: usize,
    /// It includes the filter's delay, which is left out of the output.
    frames_out: usize,
}

impl Resampler {
    pub fn new(from: usize, to: usize, channels: usize) -> Result<Self, Error> {
        let filter =
            (from != to).then(|| Fft::new(from, to, CHUNK_FRAMES, channels, FixedSync::Input));
        let filter = filter.transpose().map_err(corrupt)?;
        let chunk = vec![0.0; filter.as_ref().map_or(0, |it| it.output_frames_max() * channels)];
        let (ratio, waiting) = (to as f64 / from as f64, Vec::new());
        Ok(Self { filter, ratio, channels, waiting, chunk, frames_in: 0, frames_out: 0 })
    }

    pub fn push(&mut self, samples: &[f32], output: &mut Vec<f32>) -> Result<(), Error> {
        if self.filter.is_none() {
            output.extend(samples);
            return Ok(());
        }
        self.frames_in += samples.len() / self.channels;
        self.waiting.extend(samples);
        while self.waiting.len() >= CHUNK_FRAMES * self.channels {
            self.step(output)?;
        }
        Ok(())
    }

    pub fn finish(mut self, output: &mut Vec<f32>) -> Result<(), Error> {
        while self
            .filter
            .as_ref()
            .is_some_and(|it| self.frames_out < self.due() + it.output_delay())
        {
            self.step(output)?;
        }
        Ok(())
    }

    fn due(&self) -> usize {
        (self.frames_in as f64 * self.ratio).ceil() as usize
    }

    /// Takes one chunk, which silence fills up.
    fn step(&mut self, output: &mut Vec<f32>) -> Result<(), Error> {
        let (channels, due) = (self.channels, self.due());
        let Some(filter) = &mut self.filter else { return Ok(()) };
        let (frames, room) =
            ((self.waiting.len() / channels).min(CHUNK_FRAMES), self.chunk.len() / channels);
        let input = InterleavedSlice::new(&self.waiting, channels, frames).map_err(corrupt)?;
        let mut chunk =
            InterleavedSlice::new_mut(&mut self.chunk, channels, room).map_err(corrupt)?;
        let partial = Indexing {
            input_offset: 0,
            output_offset: 0,
            partial_len: Some(frames),
            active_channels_mask: None,
        };
        let (_, made) =
            filter.process_into_buffer(&input, &mut chunk, Some(&partial)).map_err(corrupt)?;
        let within = |frame: usize| frame.saturating_sub(self.frames_out).min(made) * channels;
        let delay = filter.output_delay();
        output.extend(&self.chunk[within(delay)..within(delay + due)]);
        self.frames_out += made;
        self.waiting.drain(..frames * channels);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tone_keeps_its_length_and_its_phase_however_it_is_cut_up() {
        let tone = |rate: usize| {
            Vec::from_iter((0..rate).map(|at| (at as f32 * 600.0 / rate as f32).sin()))
        };
        for (from, piece) in [(8_000, 7), (44_100, 1152), (384_000, 65_535), (16_000, 100)] {
            let (mut resampler, mut output) =
                (Resampler::new(from, 16_000, 1).unwrap(), Vec::new());
            tone(from).chunks(piece).for_each(|it| resampler.push(it, &mut output).unwrap());
            resampler.finish(&mut output).unwrap();
            assert_eq!(output.len(), 16_000, "from {from}");
            let errors = output.iter().zip(tone(16_000)).map(|(a, b)| (a - b).abs());
            assert!(errors.skip(500).take(15_000).all(|error| error < 0.05), "from {from}");
        }
    }
}
