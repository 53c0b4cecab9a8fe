//! Decodes rarer codecs, such as GSM and AMR, with the `ffmpeg` program.

use std::io::Read;

use bytes::Bytes;

use super::block::{Block, Sink, corrupt, unsupported};
use crate::a2a::media;
use crate::transcode::error::Error;
use crate::transcode::program::{FFMPEG, Running, ffmpeg};
use crate::transcode::work::Wanted;

const MEMORY: u64 = 512 << 20;
const BLOCK_FRAMES: usize = 4096;
const MAX_CHANNELS: usize = 64;

/// `why` says what kept the proxy's own decoders from it.
pub fn decode(clip: Bytes, why: &str, wanted: &Wanted, sink: &mut Sink<'_>) -> Result<(), Error> {
    let format = format(&clip).ok_or_else(|| unsupported(why))?;
    if !FFMPEG.is_installed() {
        return Err(unsupported(format!(
            "{why}, which is not read until {}",
            FFMPEG.until_installed()
        )));
    }
    let mut command = ffmpeg(MEMORY)?;
    // With the format fixed and no other protocol, the clip cannot have a file or a URL opened.
    // `cache` lets it seek, which a film with its index at the end needs.
    command.args(["-protocol_whitelist", "cache,pipe", "-read_ahead_limit", "-1"]);
    command.args(["-f", format, "-i", "cache:pipe:0", "-map", "0:a:0", "-map_metadata", "-1"]);
    command.args(["-c:a", "pcm_f32be", "-f", "au", "pipe:1"]);
    let mut running = Running::start(&mut command, clip, wanted)?;
    read_sun_audio(&mut running, sink)?;
    running.finish(0)?.map(drop).map_err(|failure| corrupt(failure.cause(FFMPEG)))
}

/// The name of ffmpeg's demuxer.
fn format(clip: &[u8]) -> Option<&'static str> {
    Some(match media::signature(clip).or_else(|| media::likely(clip))? {
        "audio/wav" => "wav",
        "audio/amr" => "amr",
        "audio/aiff" => "aiff",
        "audio/x-caf" => "caf",
        "audio/basic" => "au",
        "audio/ogg" => "ogg",
        "audio/aac" => "aac",
        "audio/webm" | "video/webm" => "matroska",
        "audio/mp4" | "video/mp4" | "video/quicktime" => "mov",
        _ => return None,
    })
}

/// Sun's header is six numbers, which makes it the simplest that tells the rate and the channels.
fn read_sun_audio(output: &mut impl Read, sink: &mut Sink<'_>) -> Result<(), Error> {
    let mut read = |length: usize| {
        let mut bytes = Vec::with_capacity(length);
        output.by_ref().take(length as u64).read_to_end(&mut bytes).map_err(corrupt)?;
        Ok::<_, Error>(bytes)
    };
    let header = read(24)?;
    let fields =
        Vec::from_iter(header.as_chunks().0.iter().map(|it| u32::from_be_bytes(*it) as usize));
    // Without a header, the exit status says what went wrong.
    let [_, start, _, _, rate, channels] = fields[..] else { return Ok(()) };
    if !(1..=MAX_CHANNELS).contains(&channels) {
        return Err(unsupported(format!("it has {channels} channels")));
    }
    read(start.saturating_sub(24).min(1 << 16))?;
    loop {
        let bytes = read(BLOCK_FRAMES * channels * 4)?;
        if bytes.is_empty() {
            return Ok(());
        }
        let samples = Vec::from_iter(bytes.as_chunks().0.iter().map(|it| f32::from_be_bytes(*it)));
        sink(Block { rate, channels, samples: &samples })?;
    }
}
