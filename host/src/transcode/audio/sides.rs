//! Finds the channels of a clip that must be heard apart, such as the two sides of a call. In their mix, people who
//! talk at once are garbled, and a faint side is lost.

use std::time::Duration;

use super::stream::decode;
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::work::Wanted;

/// About -66 dB of full scale. Whisper invents words for anything quieter.
pub const SILENCE: f32 = 0.0005;

const MAX_CHANNELS: usize = 8;
const MOMENTS_A_SECOND: usize = 5;

/// For each pair of channels, the mean product of their samples. The second index is the lower one.
type Moment = [[f32; MAX_CHANNELS]; MAX_CHANNELS];

/// The clip's length in seconds, and its sides, where `None` is the mix. A silent clip has none.
pub fn sides(
    file: &File,
    longest: Duration,
    wanted: &Wanted,
) -> Result<(f64, Vec<Option<usize>>), Error> {
    let (mut moments, mut frames, mut channels) = (Vec::<Moment>::new(), 0, 0);
    let seconds = decode(file, longest, wanted, &mut |block| {
        channels = channels.max(block.channels);
        let length = block.rate / MOMENTS_A_SECOND;
        let mut rest = block.samples;
        while rest.len() >= block.channels {
            let now;
            (now, rest) =
                rest.split_at(rest.len().min((length - frames % length) * block.channels));
            moments.resize(frames / length + 1, Moment::default());
            let products = moments[frames / length].iter_mut().enumerate().take(block.channels);
            for (one, products) in products {
                for (other, mean) in products[..=one].iter_mut().enumerate() {
                    let sum: f32 =
                        now.chunks_exact(block.channels).map(|it| it[one] * it[other]).sum();
                    *mean += sum / length as f32;
                }
            }
            frames += now.len() / block.channels;
        }
        Ok(())
    })?;
    let mut sides = Vec::new();
    for channel in 0..channels.min(MAX_CHANNELS) {
        let loudest = moments.iter().map(|it| it[channel][channel]).fold(0.0, f32::max);
        let least = (loudest / 100.0).max(SILENCE.powi(2));
        let audible = Vec::from_iter(moments.iter().filter(|it| it[channel][channel] > least));
        // Moment by moment, since one side may also hear an echo of the other.
        let differs_from = |&other: &usize| {
            let is_own = |it: &Moment| {
                it[channel][other].powi(2) <= it[channel][channel] * it[other][other] / 2.0
            };
            audible.iter().filter(|it| is_own(it)).count() * 10 >= audible.len()
        };
        if !audible.is_empty() && sides.iter().all(differs_from) {
            sides.push(channel);
        }
    }
    let is_mixed = sides.len() == 1 || channels > MAX_CHANNELS;
    Ok((seconds, if is_mixed { vec![None] } else { sides.into_iter().map(Some).collect() }))
}
