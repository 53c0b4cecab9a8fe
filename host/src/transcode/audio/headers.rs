//! Gives bare samples a header, and mends the sizes in a header that was written before its sound.

use bytes::Bytes;

use super::block::corrupt;
use crate::a2a::media;
use crate::transcode::error::Error;
use crate::transcode::file::File;

pub const PCM: u16 = 1;
const MU_LAW: u16 = 7;

/// A recorder that streams writes 0, or about 2 or 4 GiB, in place of a size.
const UNKNOWN_SIZE: usize = 0x7F00_0000;

/// The clip as a demuxer can read it.
pub fn completed(file: &File) -> Result<Bytes, Error> {
    let clip = &file.content;
    match file.media_type.as_str() {
        _ if media::signature(clip) == Some("audio/wav") => with_true_sizes(clip),
        _ if clip.starts_with(b".snd") => sun(clip),
        // Bare samples may start as an MP3 frame does, but not with a format's name.
        _ if media::signature(clip).is_some() && clip[0] != 0xFF => Ok(clip.clone()),
        "audio/l16" => linear(file),
        // RFC 2046: one channel of µ-law at 8 kHz.
        "audio/basic" => {
            Ok([&wav_header(MU_LAW, 8, 8000, 1, clip.len()), &clip[..]].concat().into())
        }
        _ => Ok(clip.clone()),
    }
}

pub fn wav_header(codec: u16, bits: u16, rate: u32, channels: u16, bytes: usize) -> Vec<u8> {
    let (frame, bytes) = (channels * bits / 8, bytes as u32);
    // Any codec but PCM states the size of its further settings.
    let further: &[u8] = if codec == PCM { &[] } else { &[0, 0] };
    let fields: [&[u8]; 13] = [
        b"RIFF",
        &bytes.saturating_add(36 + further.len() as u32).to_le_bytes(),
        b"WAVEfmt ",
        &(16 + further.len() as u32).to_le_bytes(),
        &codec.to_le_bytes(),
        &channels.to_le_bytes(),
        &rate.to_le_bytes(),
        &rate.saturating_mul(frame.into()).to_le_bytes(),
        &frame.to_le_bytes(),
        &bits.to_le_bytes(),
        further,
        b"data",
        &bytes.to_le_bytes(),
    ];
    fields.concat()
}

/// RFC 2586: 16-bit samples with no header.
fn linear(file: &File) -> Result<Bytes, Error> {
    let rate = file.parameter("rate").and_then(|rate| rate.parse().ok()).ok_or_else(|| {
        corrupt("its media type must state its rate, as `audio/L16;rate=16000` does")
    })?;
    let channels = file.parameter("channels").unwrap_or("1").parse().ok();
    let channels: u16 = channels
        .filter(|channels| (1..=8).contains(channels))
        .ok_or_else(|| corrupt("its media type's `channels` is not a number from 1 to 8"))?;
    let samples = file.content.as_chunks::<2>().0;
    // The standard says big-endian, yet widely used speech services give this name to little-endian
    // samples. In the wrong order, sound is noise that leaps from one sample to the next.
    let leaps = |read: fn([u8; 2]) -> i16| {
        let pairs = samples.iter().zip(samples.iter().skip(channels.into()));
        pairs.map(|(a, b)| u64::from(read(*a).abs_diff(read(*b)))).sum::<u64>()
    };
    let is_little_endian = leaps(i16::from_le_bytes) * 4 < leaps(i16::from_be_bytes);
    let mut wav = wav_header(PCM, 16, rate, channels, samples.len() * 2);
    wav.extend(samples.iter().flat_map(|&[a, b]| if is_little_endian { [a, b] } else { [b, a] }));
    Ok(wav.into())
}

/// Files named `.au` have Sun's header. All but µ-law is left to ffmpeg.
fn sun(clip: &Bytes) -> Result<Bytes, Error> {
    let field = |index: usize| Some(u32::from_be_bytes(*clip.get(index * 4..)?.first_chunk()?));
    let samples = field(1).and_then(|start| clip.get(start as usize..)).unwrap_or_default();
    match [2, 3, 4, 5].map(field) {
        [Some(size), ..] if (samples.len() + 1..UNKNOWN_SIZE).contains(&(size as usize)) => {
            Err(corrupt("it is truncated"))
        }
        [_, Some(1), Some(rate), Some(channels @ 1..=8)] => {
            Ok([&wav_header(MU_LAW, 8, rate, channels as u16, samples.len()), samples]
                .concat()
                .into())
        }
        _ => Ok(clip.clone()),
    }
}

fn with_true_sizes(wav: &Bytes) -> Result<Bytes, Error> {
    let size_at = |at: usize| Some(u32::from_le_bytes(*wav.get(at..)?.first_chunk()?) as usize);
    let mut chunk = 12;
    let stated = loop {
        match size_at(chunk + 4) {
            Some(size) if wav[chunk..].starts_with(b"data") => break size,
            Some(size) => chunk += 8 + size.next_multiple_of(2),
            None => return Ok(wav.clone()),
        }
    };
    let (start, present) = (chunk + 8, wav.len() - chunk - 8);
    let size = if stated == 0 || stated >= UNKNOWN_SIZE { present } else { stated };
    // The demuxer notices this too, but not in the codecs that it leaves to ffmpeg.
    let bytes_in_a_second = if wav[12..].starts_with(b"fmt ") { size_at(28) } else { None };
    if let Some(second) = bytes_in_a_second.filter(|it| *it > 0 && size > present + it * 3 / 10) {
        let seconds = present as f64 / second as f64;
        return Err(corrupt(format!(
            "it is truncated or damaged; only {seconds:.1} s of it can be read"
        )));
    }
    if size == stated && size_at(4).is_some_and(|it| (start + size - 8..UNKNOWN_SIZE).contains(&it))
    {
        return Ok(wav.clone());
    }
    let mut mended = wav.to_vec();
    mended[4..8].copy_from_slice(&((start + size - 8) as u32).to_le_bytes());
    mended[start - 4..start].copy_from_slice(&(size as u32).to_le_bytes());
    Ok(mended.into())
}
