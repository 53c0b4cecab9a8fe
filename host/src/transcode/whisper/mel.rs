//! The log-mel spectrogram that Whisper takes as input.

use std::f32::consts::TAU;

use realfft::RealFftPlanner;

use crate::transcode::audio::SAMPLE_RATE;

const FFT_SIZE: usize = 400;
const HOP: usize = 160;

/// The floor of the power in a band, as a power of ten.
const FLOOR: f32 = -10.0;

/// Triangular filters on Slaney's mel scale, each with a weight for every frequency bin.
pub struct Filters(Vec<Vec<f32>>);

impl Filters {
    pub fn new(bands: usize) -> Self {
        // The scale is linear up to 1 kHz, which is mel 15, and logarithmic above.
        let step = 6.4f32.ln() / 27.0;
        let top = 15.0 + (SAMPLE_RATE as f32 / 2000.0).ln() / step;
        let edge = |index: usize| match top * index as f32 / (bands + 1) as f32 {
            mel if mel < 15.0 => mel * 1000.0 / 15.0,
            mel => 1000.0 * ((mel - 15.0) * step).exp(),
        };
        let filter = |band: usize| {
            let (low, peak, high) = (edge(band), edge(band + 1), edge(band + 2));
            let weight = |bin: usize| {
                let hertz = (bin * SAMPLE_RATE) as f32 / FFT_SIZE as f32;
                let height = ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak));
                height.max(0.0) * 2.0 / (high - low)
            };
            (0..=FFT_SIZE / 2).map(weight).collect()
        };
        Self((0..bands).map(filter).collect())
    }

    /// Frame by frame, a value for each band. Silence follows the clip, up to `length` samples.
    pub fn spectrogram(&self, samples: &[f32], length: usize) -> Vec<f32> {
        let (bands, frames) = (self.0.len(), length / HOP);
        let fft = RealFftPlanner::<f32>::new().plan_fft_forward(FFT_SIZE);
        let (mut frame, mut spectrum) = (fft.make_input_vec(), fft.make_output_vec());
        let hann = |at: usize| 0.5 - 0.5 * (TAU * at as f32 / FFT_SIZE as f32).cos();
        let taper: Vec<f32> = (0..FFT_SIZE).map(hann).collect();

        let mut levels = vec![FLOOR; bands * frames];
        for index in 0..frames.min((samples.len() + FFT_SIZE) / HOP) {
            for (offset, value) in frame.iter_mut().enumerate() {
                // Frames are centred, and the clip is mirrored before its start.
                let at = (index * HOP + offset).abs_diff(FFT_SIZE / 2);
                *value = samples.get(at).unwrap_or(&0.0) * taper[offset];
            }
            fft.process(&mut frame, &mut spectrum).expect("the buffers come from the same plan");
            let power: Vec<f32> = spectrum.iter().map(|bin| bin.norm_sqr()).collect();
            for (band, weights) in self.0.iter().enumerate() {
                let sum: f32 =
                    weights.iter().zip(&power).map(|(weight, power)| weight * power).sum();
                levels[index * bands + band] = sum.log10().max(FLOOR);
            }
        }
        let quietest = levels.iter().copied().fold(FLOOR, f32::max) - 8.0;
        levels.into_iter().map(|level| (level.max(quietest) + 4.0) / 4.0).collect()
    }
}
