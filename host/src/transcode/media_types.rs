//! The media types that the back ends take, as a card lists them, and what each can be converted to.

#[cfg(feature = "media")]
use super::program::{FFMPEG, HEIF_CONVERT};
use crate::a2a::media::Modality;
use crate::a2a::part::Part;
use crate::config::TranscoderKind;

/// What a remote server is sent as it is. Of video, only the soundtrack is read.
const COMMON_AUDIO: [&str; 9] = [
    "audio/wav",
    "audio/mpeg",
    "audio/flac",
    "audio/ogg",
    "audio/mp4",
    "audio/aac",
    "audio/webm",
    "video/mp4",
    "video/webm",
];
const OTHER_AUDIO: [&str; 6] =
    ["audio/x-caf", "audio/aiff", "audio/l16", "audio/basic", "audio/amr", "video/quicktime"];

const COMMON_PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const OTHER_PICTURES: [&str; 5] =
    ["image/tiff", "image/bmp", "image/heic", "image/heif", "image/avif"];

pub const PDF: &str = "application/pdf";
pub const MAIL: &str = "message/rfc822";
pub const OUTLOOK: &str = "application/vnd.ms-outlook";

const COMMON_DOCUMENTS: [&str; 7] = [
    PDF,
    "text/plain",
    "text/markdown",
    "text/csv",
    "text/html",
    "application/xml",
    "application/yaml",
];

const DOCX: &str = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";
const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
const PPTX: &str = "application/vnd.openxmlformats-officedocument.presentationml.presentation";

pub const OTHER_DOCUMENTS: [&str; 12] = [
    DOCX,
    XLSX,
    PPTX,
    "application/msword",
    "application/vnd.ms-excel",
    "application/vnd.ms-powerpoint",
    "application/vnd.oasis.opendocument.text",
    "application/vnd.oasis.opendocument.spreadsheet",
    "application/vnd.oasis.opendocument.presentation",
    "application/rtf",
    MAIL,
    OUTLOOK,
];

/// What the agent is told of a clip in which nobody speaks.
pub const NO_SPEECH: &str = "(The audio contains no speech.)";

/// Only decoders go by this. Policies and cards see the caller's spelling.
pub fn usual_spelling(media_type: &str) -> &str {
    match media_type {
        "audio/caf" => "audio/x-caf",
        "audio/x-aiff" => "audio/aiff",
        "audio/x-au" | "audio/au" => "audio/basic",
        "audio/amr-wb" | "audio/amr-nb" => "audio/amr",
        "image/tif" | "image/x-tiff" | "image/tiff-fx" => "image/tiff",
        "image/x-bmp" | "image/x-ms-bmp" => "image/bmp",
        "application/vnd.ms-word.document.macroenabled.12" => DOCX,
        "application/vnd.ms-excel.sheet.macroenabled.12" => XLSX,
        "application/vnd.ms-powerpoint.presentation.macroenabled.12"
        | "application/vnd.openxmlformats-officedocument.presentationml.slideshow" => PPTX,
        "application/x-rtf" => "application/rtf",
        "application/x-msg" | "application/msoutlook" => OUTLOOK,
        other => other,
    }
}

/// The common types, and those that are taken only where something here decodes them.
fn lists(kind: TranscoderKind) -> [&'static [&'static [&'static str]]; 2] {
    match kind {
        TranscoderKind::Whisper => [&[&COMMON_AUDIO], &[&OTHER_AUDIO]],
        TranscoderKind::Caption | TranscoderKind::Ocr => [&[&COMMON_PICTURES], &[&OTHER_PICTURES]],
        TranscoderKind::Document => [&[&COMMON_DOCUMENTS], &[&OTHER_DOCUMENTS]],
        TranscoderKind::Json => [&[&["application/json"]], &[]],
        TranscoderKind::Agent => [&[], &[]],
        TranscoderKind::OpenAi => {
            [&[&COMMON_AUDIO, &COMMON_PICTURES], &[&OTHER_AUDIO, &OTHER_PICTURES]]
        }
    }
}

pub fn of(kind: TranscoderKind) -> impl Iterator<Item = &'static str> {
    let [common, other] = lists(kind).map(|lists| lists.iter().copied().flatten().copied());
    common.chain(other.filter(|media_type| has_decoder(media_type)))
}

pub fn is_common(kind: TranscoderKind, media_type: &str) -> bool {
    lists(kind)[0].iter().any(|list| list.contains(&media_type))
}

pub fn is_other(kind: TranscoderKind, media_type: &str) -> bool {
    let media_type = usual_spelling(media_type);
    lists(kind)[1].iter().any(|list| list.contains(&media_type)) && has_decoder(media_type)
}

pub fn is_text(media_type: &str) -> bool {
    let formats = ["json", "jsonl", "ndjson", "xml", "yaml", "toml", "javascript", "sql"];
    let format =
        media_type.strip_prefix("application/").and_then(|it| it.rsplit(['+', '-']).next());
    media_type.starts_with("text/") || format.is_some_and(|it| formats.contains(&it))
}

/// Whether it is sound or a picture that can be decoded here.
pub fn is_decoded(media_type: &str) -> bool {
    let lists: [&[&str]; 4] = [&COMMON_AUDIO, &OTHER_AUDIO, &COMMON_PICTURES, &OTHER_PICTURES];
    lists.iter().any(|list| list.contains(&media_type)) && has_decoder(media_type)
}

fn has_decoder(media_type: &str) -> bool {
    match media_type {
        #[cfg(feature = "media")]
        "image/heic" | "image/heif" | "image/avif" => HEIF_CONVERT.is_installed(),
        #[cfg(feature = "media")]
        "audio/amr" => FFMPEG.is_installed(),
        _ => cfg!(feature = "media"),
    }
}

/// The formats that a part can be converted to, with the one that suits it best first.
pub fn conversions(part: &Part) -> &'static [&'static str] {
    let media_type = usual_spelling(&part.media_type);
    match part.modality {
        Modality::Audio if is_decoded(media_type) => &["audio/flac", "audio/wav"],
        Modality::Image if is_decoded(media_type) => match media_type {
            "image/webp" => &["image/webp", "image/png", "image/jpeg"],
            "image/png" | "image/gif" | "image/bmp" | "image/tiff" => {
                &["image/png", "image/webp", "image/jpeg"]
            }
            _ => &["image/jpeg", "image/png", "image/webp"],
        },
        _ => &[],
    }
}
