//! Writes a clip in a compressed or a rarer format, with the `ffmpeg` program.

use anyhow::{Context, anyhow};
use bytes::Bytes;

use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::program::{FFMPEG, Running, ffmpeg};
use crate::transcode::scratch::Scratch;
use crate::transcode::work::Wanted;

const MEMORY: u64 = 512 << 20;

/// By ffmpeg's names.
pub struct Codec {
    container: &'static str,
    encoder: &'static str,
}

impl Codec {
    /// The one that writes a file like this `clip`, if ffmpeg is there.
    pub fn of(media_type: &str, clip: &[u8]) -> Option<Self> {
        let is_vorbis = memchr::memmem::find(&clip[..clip.len().min(64)], b"\x01vorbis").is_some();
        let (container, encoder) = match media_type {
            "audio/mpeg" => ("mp3", "libmp3lame"),
            "audio/ogg" => ("ogg", if is_vorbis { "libvorbis" } else { "libopus" }),
            "audio/webm" => ("webm", "libopus"),
            "audio/mp4" => ("ipod", "aac"),
            "audio/aac" => ("adts", "aac"),
            "audio/aiff" => ("aiff", "pcm_s16be"),
            "audio/x-caf" => ("caf", "pcm_s16le"),
            "audio/basic" => ("au", "pcm_mulaw"),
            _ => return None,
        };
        FFMPEG.is_installed().then_some(Self { container, encoder })
    }

    pub fn encode(&self, wav: Bytes, bounds: &Bounds, wanted: &Wanted) -> Result<Vec<u8>, Error> {
        // Most of these containers state their length first, which a pipe does not allow.
        let folder = Scratch::new()?;
        let mut command = ffmpeg(MEMORY)?;
        command.current_dir(folder.path());
        command.args([
            "-protocol_whitelist",
            "pipe",
            "-f",
            "wav",
            "-i",
            "pipe:0",
            "-map_metadata",
            "-1",
        ]);
        command.args([
            "-threads",
            "1",
            "-c:a",
            self.encoder,
            "-bitexact",
            "-f",
            self.container,
            "clip",
        ]);
        let ended = Running::start(&mut command, wav, wanted)?.finish(0)?;
        ended.map_err(|it| anyhow!("ffmpeg cannot write {}: {}", self.container, it.complaint))?;
        let clip =
            std::fs::read(folder.path().join("clip")).context("cannot read a temporary file")?;
        bounds.check_size("the masked clip", clip.len()).map(|()| clip)
    }
}
