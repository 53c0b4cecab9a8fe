//! Picks a clip's decoder, and checks what comes out of it.

use std::time::Duration;

use super::block::{Block, Sink, corrupt};
use super::demux::{Demuxer, Opened};
use super::{ffmpeg, headers};
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::work::Wanted;

/// How much shorter than its header says a whole clip can be, from encoders' padding.
const LENGTH_TOLERANCE_SECONDS: f64 = 0.3;

/// Gives the clip's length in seconds. Every block has the same rate.
pub fn decode(
    file: &File,
    longest: Duration,
    wanted: &Wanted,
    sink: &mut Sink<'_>,
) -> Result<f64, Error> {
    let check_length = |seconds: f64| {
        let limit = humantime::format_duration(longest);
        (seconds <= longest.as_secs_f64()).then_some(()).ok_or_else(|| {
            Error::OverLimit(format!("the clip is longer than the limit of {limit} (limits.audio)"))
        })
    };
    let (mut frames, mut rate) = (0, None);
    let mut checked = |block: Block<'_>| {
        wanted.check()?;
        if *rate.get_or_insert(block.rate) != block.rate {
            return Err(corrupt("its sample rate changes"));
        }
        if !(1_000..=384_000).contains(&block.rate) {
            return Err(corrupt(format!("its sample rate is {} Hz", block.rate)));
        }
        if !block.samples.iter().fold(true, |all, sample| all & sample.is_finite()) {
            return Err(corrupt("some samples are not numbers"));
        }
        frames += block.frames();
        check_length(frames as f64 / block.rate as f64)?;
        sink(block)
    };

    let clip = headers::completed(file)?;
    let declared = match Demuxer::open(clip.clone())? {
        Opened::Supported(demuxer) => {
            let declared = demuxer.declared_seconds;
            declared.map(|it| check_length(it - LENGTH_TOLERANCE_SECONDS)).transpose()?;
            demuxer.decode(&mut checked)?;
            declared
        }
        Opened::Unsupported(why) => {
            ffmpeg::decode(clip, &why, wanted, &mut checked)?;
            None
        }
    };
    let seconds = frames as f64 / rate.ok_or_else(|| corrupt("it holds no samples"))? as f64;
    if declared.is_some_and(|declared| seconds < declared - LENGTH_TOLERANCE_SECONDS) {
        return Err(corrupt(format!(
            "it is truncated or damaged; only {seconds:.1} s of it can be read"
        )));
    }
    Ok(seconds)
}

/// Decodes the clip and keeps none of it. Gives its length in seconds.
pub fn measure(file: &File, longest: Duration, wanted: &Wanted) -> Result<f64, Error> {
    decode(file, longest, wanted, &mut |_| Ok(()))
}

#[cfg(feature = "models")]
pub const SAMPLE_RATE: usize = 16_000;

/// One `channel`, or else all of them mixed, at 16 kHz. Room is made at once for a clip of `seconds`.
#[cfg(feature = "models")]
pub fn mono(
    file: &File,
    channel: Option<usize>,
    seconds: f64,
    longest: Duration,
    wanted: &Wanted,
) -> Result<Vec<f32>, Error> {
    let mut samples = Vec::with_capacity(((seconds + 1.0) * SAMPLE_RATE as f64) as usize);
    let mut resampler = None;
    decode(file, longest, wanted, &mut |block| {
        let resampler = match &mut resampler {
            Some(resampler) => resampler,
            None => resampler.insert(super::resample::Resampler::new(block.rate, SAMPLE_RATE, 1)?),
        };
        let own = |channel: usize| {
            block.samples.iter().skip(channel).step_by(block.channels).copied().collect()
        };
        resampler.push(&channel.map_or_else(|| block.mixed(), own), &mut samples)
    })?;
    resampler.map(|resampler| resampler.finish(&mut samples)).transpose()?;
    Ok(samples)
}
