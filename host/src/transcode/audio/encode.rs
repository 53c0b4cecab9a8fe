//! Writes a clip as 16-bit WAV or FLAC.

use std::ops::Range;

use anyhow::{Result, anyhow};
use flacenc::bitsink::ByteSink;
use flacenc::component::{BitRepr, Stream, StreamInfo};
use flacenc::error::{Verified, Verify};
use flacenc::source::{Fill, FrameBuf};

use super::block::{Block, corrupt};
use super::headers::{PCM, wav_header};
use super::resample::Resampler;
use super::stream;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::work::Wanted;

/// The FLAC encoder takes no more, and few agents do.
const MAX_RATE: usize = 96_000;
const BLOCK_FRAMES: usize = 4096;

/// Low and soft, since speech recognizers stop listening after a shrill one.
const TONE_HERTZ: f64 = 440.0;
const TONE_LEVEL: f64 = 0.05;

/// It keeps one or two channels, and mixes more down to one. A tone takes the place of the sound during
/// `tones`, which are in seconds and in order.
pub fn encode(
    file: &File,
    media_type: &str,
    tones: &[Range<f32>],
    bounds: &Bounds,
    wanted: &Wanted,
) -> Result<Vec<u8>, Error> {
    let shape =
        |block: &Block<'_>| (block.rate.min(MAX_RATE), 1 + usize::from(block.channels == 2));
    encode_as(file, media_type == "audio/flac", shape, tones, bounds, wanted)
}

/// As mono FLAC at no more than 16 kHz, which is all that speech models hear. Ten minutes take at most 20 MB.
pub fn encode_speech(file: &File, bounds: &Bounds, wanted: &Wanted) -> Result<Vec<u8>, Error> {
    encode_as(file, true, |block| (block.rate.min(16_000), 1), &[], bounds, wanted)
}

/// `shape` gives the rate and the number of channels.
fn encode_as(
    file: &File,
    is_flac: bool,
    shape: fn(&Block<'_>) -> (usize, usize),
    tones: &[Range<f32>],
    bounds: &Bounds,
    wanted: &Wanted,
) -> Result<Vec<u8>, Error> {
    let (mut writing, mut waiting) = (None, Vec::new());
    let mut frames = 0;
    stream::decode(file, bounds.audio, wanted, &mut |block: Block<'_>| {
        let toned = with_tones(block, frames, tones);
        let block = Block { samples: toned.as_deref().unwrap_or(block.samples), ..block };
        frames += block.frames();
        let (resampler, writer) = match &mut writing {
            Some(writing) => writing,
            None => {
                let (rate, channels) = shape(&block);
                let writer = Writer::new(is_flac, rate, channels)?;
                writing.insert((Resampler::new(block.rate, rate, channels)?, writer))
            }
        };
        if block.channels == writer.channels {
            resampler.push(block.samples, &mut waiting)?;
        } else {
            let channels = writer.channels;
            let copies = block.mixed().into_iter().flat_map(|it| std::iter::repeat_n(it, channels));
            resampler.push(&Vec::from_iter(copies), &mut waiting)?;
        }
        let whole = waiting.len() - waiting.len() % (BLOCK_FRAMES * writer.channels);
        writer.write(waiting.drain(..whole).as_slice())?;
        bounds.check_size("the converted clip", writer.body.len())
    })?;
    let (resampler, mut writer) = writing.ok_or_else(|| corrupt("it holds no samples"))?;
    resampler.finish(&mut waiting)?;
    writer.write(&waiting)?;
    let encoded = writer.finish()?;
    bounds.check_size("the converted clip", encoded.len())?;
    Ok(encoded)
}

/// None if no tone falls in the `block`, which starts at the frame `first`.
fn with_tones(block: Block<'_>, first: usize, tones: &[Range<f32>]) -> Option<Vec<f32>> {
    let (mut samples, rate) = (None, block.rate as f64);
    let offset = |seconds: f32| {
        ((f64::from(seconds) * rate) as usize).saturating_sub(first).min(block.frames())
    };
    for tone in tones
        .iter()
        .take_while(|it| offset(it.start) < block.frames())
        .filter(|it| offset(it.end) > 0)
    {
        let samples = samples.get_or_insert_with(|| block.samples.to_vec());
        for frame in offset(tone.start)..offset(tone.end) {
            let phase = std::f64::consts::TAU * TONE_HERTZ * (first + frame) as f64 / rate;
            samples[frame * block.channels..][..block.channels]
                .fill((TONE_LEVEL * phase.sin()) as f32);
        }
    }
    samples
}

struct Writer {
    rate: usize,
    channels: usize,
    frames: usize,
    /// All that follows the header.
    body: Vec<u8>,
    flac: Option<(Verified<flacenc::config::Encoder>, StreamInfo)>,
}

impl Writer {
    fn new(is_flac: bool, rate: usize, channels: usize) -> Result<Self> {
        let flac = || {
            let config =
                flacenc::config::Encoder::default().into_verified().map_err(|(_, it)| it)?;
            anyhow::Ok((config, StreamInfo::new(rate, channels, 16)?))
        };
        Ok(Self {
            rate,
            channels,
            frames: 0,
            body: Vec::new(),
            flac: is_flac.then(flac).transpose()?,
        })
    }

    /// Only the last call may end in part of a block.
    fn write(&mut self, samples: &[f32]) -> Result<()> {
        for block in samples.chunks(BLOCK_FRAMES * self.channels) {
            let samples = block.iter().map(|sample| (sample * 32_768.0).round() as i16);
            if let Some((config, info)) = &mut self.flac {
                let failed = |error: &dyn std::fmt::Display| anyhow!("cannot write FLAC: {error}");
                let mut buffer = FrameBuf::with_size(self.channels, BLOCK_FRAMES)?;
                buffer
                    .fill_interleaved(&Vec::from_iter(samples.map(i32::from)))
                    .map_err(|it| failed(&it))?;
                let number = self.frames / BLOCK_FRAMES;
                let frame = flacenc::encode_fixed_size_frame(config, &buffer, number, info);
                let frame = frame.map_err(|it| failed(&it))?;
                info.update_frame_info(&frame);
                self.body.extend(bytes(&frame)?);
            } else {
                self.body.extend(samples.flat_map(i16::to_le_bytes));
            }
            self.frames += block.len() / self.channels;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<u8>> {
        let header = match self.flac {
            Some((_, mut info)) => {
                info.set_block_sizes(BLOCK_FRAMES, BLOCK_FRAMES)?;
                info.set_total_samples(self.frames);
                bytes(&Stream::with_stream_info(info))?
            }
            None => wav_header(PCM, 16, self.rate as u32, self.channels as u16, self.body.len()),
        };
        self.body.splice(..0, header);
        Ok(self.body)
    }
}

fn bytes(component: &impl BitRepr) -> Result<Vec<u8>> {
    let mut sink = ByteSink::new();
    component.write(&mut sink).map_err(|error| anyhow!("cannot write FLAC: {error}"))?;
    Ok(sink.into_inner())
}
