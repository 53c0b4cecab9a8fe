//! The media types that the back ends take, as a card lists them, and what they say of silence.

use crate::config::TranscoderKind;

/// Of video, only the soundtrack is read.
pub const AUDIO: [&str; 9] = [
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

pub const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "image/gif"];

pub const PDF: &str = "application/pdf";

pub const DOCUMENTS: [&str; 7] = [
    PDF,
    "text/plain",
    "text/markdown",
    "text/csv",
    "text/html",
    "application/xml",
    "application/yaml",
];

pub fn of(kind: TranscoderKind) -> impl Iterator<Item = &'static str> {
    let lists: [&[&str]; 2] = match kind {
        TranscoderKind::Whisper => [&AUDIO, &[]],
        TranscoderKind::Caption | TranscoderKind::Ocr => [&PICTURES, &[]],
        TranscoderKind::Document => [&DOCUMENTS, &[]],
        TranscoderKind::Json => [&["application/json"], &[]],
        TranscoderKind::Agent => [&[], &[]],
        TranscoderKind::OpenAi => [&AUDIO, &PICTURES],
    };
    lists.into_iter().flatten().copied()
}

pub fn is_document(media_type: &str) -> bool {
    let formats = ["json", "jsonl", "ndjson", "xml", "yaml", "toml", "javascript", "sql"];
    let format =
        media_type.strip_prefix("application/").and_then(|it| it.rsplit(['+', '-']).next());
    media_type == PDF
        || media_type.starts_with("text/")
        || format.is_some_and(|it| formats.contains(&it))
}

/// What the agent is told of a clip in which nobody speaks.
pub const NO_SPEECH: &str = "(The audio contains no speech.)";
