//! Media types: their one spelling, their modality, and which input modes accept them.

use std::fmt;
use std::num::NonZero;

use serde::{Deserialize, Serialize};

pub const UNKNOWN: &str = "application/octet-stream";

/// How many leading bytes [`classify`] looks at.
pub const HEAD_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Modality {
    Text,
    Data,
    Audio,
    Image,
    Video,
    File,
}

impl Modality {
    /// All but text.
    pub const TRANSCODABLE: [Self; 5] =
        [Self::Audio, Self::Image, Self::Video, Self::File, Self::Data];

    /// The modality of a file with this canonical media type.
    pub fn of_file(media_type: &str) -> Self {
        match media_type.split_once('/') {
            Some(("audio", _)) => Self::Audio,
            Some(("image", _)) => Self::Image,
            Some(("video", _)) => Self::Video,
            _ => Self::File,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Data => "data",
            Self::Audio => "audio",
            Self::Image => "image",
            Self::Video => "video",
            Self::File => "file",
        }
    }

    /// Audio and video share containers, so first bytes cannot tell them apart.
    fn is_timed(self) -> bool {
        matches!(self, Self::Audio | Self::Video)
    }
}

impl fmt::Display for Modality {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// The format in which a picture or a clip is to travel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Conversion {
    pub media_type: String,
    /// A picture with a longer side than this, in pixels, is made smaller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_side: Option<NonZero<u32>>,
}

/// The bytes of a file's text from a start to an end, and what stands for them where text remains.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mask(
    pub usize,
    pub usize,
    #[serde(default, skip_serializing_if = "Option::is_none")] pub Option<String>,
);

impl Mask {
    /// Those that overlap become the first of them, and empty ones go.
    pub fn in_order(mut masks: Vec<Self>) -> Vec<Self> {
        masks.retain(|it| it.0 < it.1);
        masks.sort_by_key(|it| it.0);
        masks.dedup_by(|next, first| {
            let overlaps = next.0 < first.1;
            first.1 = if overlaps { first.1.max(next.1) } else { first.1 };
            overlaps
        });
        masks
    }
}

/// What follows the first semicolon, such as `charset=utf-8`.
pub fn parameters(media_type: &str) -> Option<&str> {
    media_type.split_once(';').map(|(_, parameters)| parameters).filter(|it| it.contains('='))
}

pub fn is_data_url(url: &str) -> bool {
    url.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"))
}

/// Lower case, without parameters, aliases resolved.
pub fn canonical(media_type: &str) -> String {
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match essence.as_str() {
        "audio/x-wav" | "audio/wave" | "audio/vnd.wave" | "audio/x-pn-wav" => "audio/wav",
        "audio/mp3" | "audio/x-mp3" | "audio/mpeg3" | "audio/x-mpeg" => "audio/mpeg",
        "audio/x-flac" => "audio/flac",
        "audio/m4a" | "audio/x-m4a" => "audio/mp4",
        "audio/x-aac" => "audio/aac",
        "application/ogg" | "audio/x-ogg" | "audio/opus" | "audio/vorbis" => "audio/ogg",
        "image/jpg" | "image/pjpeg" => "image/jpeg",
        "image/x-png" => "image/png",
        "application/x-pdf" => "application/pdf",
        "binary/octet-stream" => UNKNOWN,
        _ => return essence,
    }
    .to_owned()
}

/// Whether a card's input mode, already canonical, accepts a part.
pub fn mode_accepts(mode: &str, modality: Modality, media_type: &str) -> bool {
    match mode {
        "*" | "*/*" => true,
        "text" => media_type.starts_with("text/"),
        "voice" | "audio" => modality == Modality::Audio,
        "vision" | "image" => modality == Modality::Image,
        "video" | "file" | "data" => mode == modality.name(),
        _ => match mode.strip_suffix('*') {
            Some(prefix) => prefix.ends_with('/') && media_type.starts_with(prefix),
            None => mode == media_type,
        },
    }
}

/// Whether a canonical input mode could accept anything.
pub fn is_mode(mode: &str) -> bool {
    mode.contains('/')
        || ["*", "text", "voice", "audio", "vision", "image", "video", "file", "data"]
            .contains(&mode)
}

#[derive(Debug, thiserror::Error)]
#[error("it is declared as {declared}, but its first bytes are those of {found}")]
pub struct Mislabelled {
    declared: String,
    found: &'static str,
}

/// A file's canonical media type: the declared one, else by its first bytes, else by its name.
pub fn classify(
    declared: Option<&str>,
    name: Option<&str>,
    head: &[u8],
) -> Result<String, Mislabelled> {
    let declared = declared.map(canonical).filter(|it| !it.is_empty() && it != UNKNOWN);
    let guess = |name: &str| mime_guess::from_path(name).first_raw().map(canonical);
    // A name that was cut from a link may still have its query.
    let named = || guess(name?).or_else(|| guess(name?.split(['?', '#']).next()?));
    match (declared, signature(head)) {
        // What browsers call any `.webm` file, and what Windows calls a `.csv` one.
        (Some(declared), Some(found @ "audio/webm")) if declared == "video/webm" => {
            Ok(found.to_owned())
        }
        (Some(declared), None)
            if declared == "application/vnd.ms-excel" && named().as_deref() == Some("text/csv") =>
        {
            Ok("text/csv".to_owned())
        }
        (Some(declared), Some(found)) => {
            let (said, seen) = (Modality::of_file(&declared), Modality::of_file(found));
            if said == seen || (said.is_timed() && seen.is_timed()) {
                Ok(declared)
            } else {
                Err(Mislabelled { declared, found })
            }
        }
        (Some(declared), None) => Ok(declared),
        (None, Some(found @ ("video/mp4" | "video/webm"))) => {
            let audio = named().filter(|named| named.starts_with("audio/"));
            Ok(audio.unwrap_or_else(|| found.to_owned()))
        }
        (None, Some(found)) => Ok(found.to_owned()),
        (None, None) => Ok(named().unwrap_or_else(|| likely(head).unwrap_or(UNKNOWN).to_owned())),
    }
}

/// The format that the first bytes plainly show. Weak signatures, such as BMP's `BM`, are left
/// out: a match can refuse a message, and a text file may well start with "BMW".
pub fn signature(head: &[u8]) -> Option<&'static str> {
    let at =
        |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|it| it.starts_with(magic));
    let holds = |magic: &[u8]| memchr::memmem::find(head, magic).is_some();
    Some(match head {
        _ if at(0, b"\x89PNG\r\n\x1a\n") => "image/png",
        [0xFF, 0xD8, 0xFF, ..] => "image/jpeg",
        _ if at(0, b"GIF87a") || at(0, b"GIF89a") => "image/gif",
        _ if at(0, b"RIFF") && at(8, b"WEBP") => "image/webp",
        _ if at(0, b"RIFF") && at(8, b"WAVE") => "audio/wav",
        _ if at(0, b"RIFF") && at(8, b"AVI ") => "video/x-msvideo",
        _ if at(0, b"FORM") && (at(8, b"AIFF") || at(8, b"AIFC")) => "audio/aiff",
        _ if at(0, b"fLaC") => "audio/flac",
        _ if at(0, b"OggS\0") => "audio/ogg",
        _ if at(0, b"#!AMR") => "audio/amr",
        [b'I', b'D', b'3', 2..=4, 0, ..] => "audio/mpeg",
        [0xFF, 0xFB | 0xFA | 0xF3 | 0xF2 | 0xE3, 0x10..0xF0, ..] => "audio/mpeg",
        [0xFF, 0xF1 | 0xF9, ..] => "audio/aac",
        _ if at(0, b"%PDF-") => "application/pdf",
        [0, _, _, _, b'f', b't', b'y', b'p', brand @ ..] => match brand.get(..4)? {
            b"M4A " | b"M4B " => "audio/mp4",
            b"heic" | b"heix" | b"hevc" | b"mif1" | b"msf1" => "image/heic",
            b"avif" | b"avis" => "image/avif",
            _ if holds(b"\0soun") && !holds(b"\0vide") && holds(b"moof") => "audio/mp4",
            _ => "video/mp4",
        },
        [0x1A, 0x45, 0xDF, 0xA3, ..] => {
            let sound = holds(b"A_OPUS") || holds(b"A_VORBIS");
            let picture = holds(b"V_VP") || holds(b"V_AV1") || holds(b"V_MPEG");
            if sound && !picture { "audio/webm" } else { "video/webm" }
        }
        _ => return None,
    })
}

/// The format that the first bytes suggest, for a file of which nothing else is known. A declared
/// type is never refused for these: a camera's raw file, for one, starts as a TIFF does.
pub fn likely(head: &[u8]) -> Option<&'static str> {
    let opendocument = head
        .get(30..)
        .and_then(|it| it.strip_prefix(b"mimetypeapplication/vnd.oasis.opendocument."));
    Some(match (head, opendocument) {
        ([b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..], _) => "image/tiff",
        ([b'B', b'M', _, _, _, _, 0, 0, 0, 0, _, _, 0, 0, ..], _) => "image/bmp",
        ([b'{', b'\\', b'r', b't', b'f', ..], _) => "application/rtf",
        ([b'c', b'a', b'f', b'f', 0, 1, ..], _) => "audio/x-caf",
        ([b'.', b's', b'n', b'd', 0, ..], _) => "audio/basic",
        (_, Some(kind)) if kind.starts_with(b"textPK") => "application/vnd.oasis.opendocument.text",
        (_, Some(kind)) if kind.starts_with(b"spreadsheetPK") => {
            "application/vnd.oasis.opendocument.spreadsheet"
        }
        (_, Some(kind)) if kind.starts_with(b"presentationPK") => {
            "application/vnd.oasis.opendocument.presentation"
        }
        _ => return None,
    })
}
