//! Whether a clip's file holds anything beside its sound: tags, cover art or another track.

use std::io::Cursor;

use memchr::memmem;
use symphonia::core::formats::probe::Hint;
use symphonia::core::io::MediaSourceStream;

use super::headers;
use crate::transcode::error::Error;
use crate::transcode::file::File;

/// In lower case, the tags that only say how the file was written.
const TECHNICAL: [&str; 11] = [
    "encoder",
    "tsse",
    "isft",
    "©too",
    "duration",
    "major_brand",
    "minor_version",
    "compatible_brands",
    "handler_name",
    "vendor_id",
    "itunsmpb",
];

/// False also for a format whose tags cannot be listed here.
pub fn is_bare(file: &File) -> Result<bool, Error> {
    let clip = headers::completed(file)?;
    if clip.starts_with(b"#!AMR") {
        return Ok(true);
    } else if clip.starts_with(b"RIFF") {
        return Ok(has_only_sound(clip.get(12..).unwrap_or_default()));
    }
    if has_matroska_name(&clip) || has_user_data(&clip) {
        return Ok(false);
    }
    let source = MediaSourceStream::new(Box::new(Cursor::new(clip)), Default::default());
    let probed = symphonia::default::get_probe().probe(
        &Hint::new(),
        source,
        Default::default(),
        Default::default(),
    );
    let Ok(mut container) = probed else { return Ok(false) };
    let mut is_bare = container.tracks().len() == 1
        && container.attachments().is_empty()
        && container.chapters().is_none();
    let mut revisions = container.metadata();
    loop {
        if let Some(revision) = revisions.current() {
            for held in revision.per_track.iter().map(|it| &it.metadata).chain([&revision.media]) {
                let is_technical = |key: String| TECHNICAL.iter().any(|it| key.ends_with(it));
                is_bare &= held.visuals.is_empty()
                    && held.tags.iter().all(|it| is_technical(it.raw.key.to_lowercase()));
            }
        }
        if revisions.pop().is_none() {
            return Ok(is_bare);
        }
    }
}

/// A WebM's title and its tracks' names are no tags, but elements before its first cluster.
fn has_matroska_name(clip: &[u8]) -> bool {
    let head = &clip[..memmem::find(clip, b"\x1F\x43\xB6\x75").unwrap_or_default()];
    clip.starts_with(b"\x1A\x45\xDF\xA3")
        && [b"\x7B\xA9", b"\x53\x6E"].iter().any(|id| memmem::find(head, *id).is_some())
}

/// An MP4 keeps where it was recorded, and more, in boxes beside its tags.
fn has_user_data(clip: &[u8]) -> bool {
    let number = |at: usize| Some(u32::from_be_bytes(*clip.get(at..)?.first_chunk()?) as usize);
    let has_more = |name: usize| {
        let (size, first) = (number(name.checked_sub(4)?)?, number(name + 4)?);
        Some(
            size > 8
                && name + size <= clip.len() + 4
                && (clip.get(name + 8..name + 12)? != b"meta" || first + 8 < size),
        )
    };
    clip.get(4..8) == Some(b"ftyp")
        && (memmem::find_iter(clip, b"udta").any(|at| has_more(at) == Some(true))
            || [&b"\0\0\0\0mdta"[..], b"<x:xmpmeta"]
                .iter()
                .any(|it| memmem::find(clip, it).is_some()))
}

/// Of a WAV's chunks. The demuxer skips those that it does not know, and all that follow the sound.
fn has_only_sound(mut chunks: &[u8]) -> bool {
    while let Some((head, rest)) = chunks.split_first_chunk::<8>() {
        let length = u32::from_le_bytes([head[4], head[5], head[6], head[7]]) as usize;
        let (content, others) = rest.split_at(length.next_multiple_of(2).min(rest.len()));
        let is_harmless = match &head[..4] {
            b"fmt " | b"data" | b"fact" | b"PEAK" | b"ISFT" => true,
            b"LIST" => content
                .strip_prefix(b"INFO")
                .is_some_and(|it| it.windows(4).all(|it| it != b"LIST") && has_only_sound(it)),
            _ => content.iter().all(|byte| *byte == 0),
        };
        if !is_harmless {
            return false;
        }
        chunks = others;
    }
    true
}
