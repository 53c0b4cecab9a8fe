//! Writes the parts that stand in for a message's own.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::Serialize;

use super::part::Part;
use super::protocol::Protocol;
use super::scanner::{Scanner, SyntaxError};

/// Where a transcoded or converted part came from; the agent finds it at `metadata.modalgate`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance<'a> {
    pub source_media_type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filename: Option<&'a str>,
    /// None for a part that went to a specialist by its URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<&'a str>,
    /// None for a part that was converted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcoder: Option<&'a str>,
    /// The specialist whose answer this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<&'a str>,
}

impl<'a> Provenance<'a> {
    /// Only the part's type and name.
    pub fn of(part: &'a Part) -> Self {
        let (source_media_type, filename) = (&*part.media_type, part.filename.as_deref());
        Self { source_media_type, filename, sha256: None, transcoder: None, agent: None }
    }
}

/// A part's JSON, in the protocol that it was written in.
#[derive(Debug, Clone)]
pub struct Written(pub Protocol, pub Bytes);

impl Part {
    /// The part as the caller wrote it.
    pub fn written(&self) -> Written {
        Written(self.protocol, self.json.clone())
    }

    /// A text part to stand in this one's place. It keeps the metadata and any unknown fields.
    pub fn as_text(&self, text: &str, provenance: Option<&Provenance<'_>>) -> Written {
        let mut part = Vec::with_capacity(text.len() + 256);
        part.extend(b"{\"text\":");
        write_json(&text, &mut part);
        match (provenance, &self.metadata) {
            (Some(provenance), _) => self.write_metadata_with(provenance, &mut part),
            (None, Some(metadata)) => {
                part.extend(b",\"metadata\":");
                part.extend_from_slice(metadata);
            }
            (None, None) => {}
        }
        self.write_extensions(&mut part);
        part.push(b'}');
        Written(Protocol::V1, part.into())
    }

    /// A file part to stand in this one's place. It keeps the metadata and any unknown fields.
    pub fn as_file(
        &self,
        content: &[u8],
        media_type: &str,
        filename: Option<&str>,
        provenance: &Provenance<'_>,
    ) -> Written {
        let mut part = String::from("{\"raw\":\"");
        STANDARD.encode_string(content, &mut part);
        let mut part = part.into_bytes();
        part.extend(b"\",\"mediaType\":");
        write_json(&media_type, &mut part);
        if let Some(filename) = filename {
            part.extend(b",\"filename\":");
            write_json(&filename, &mut part);
        }
        self.write_metadata_with(provenance, &mut part);
        self.write_extensions(&mut part);
        part.push(b'}');
        Written(Protocol::V1, part.into())
    }

    /// This file part, with its content at a URL. All else in it stays.
    pub fn as_link(&self, url: &str) -> Written {
        let mut part = b"{\"url\":".to_vec();
        write_json(&url, &mut part);
        part.extend(b",\"mediaType\":");
        let parameters = self
            .parameters
            .as_deref()
            .map(|it| it.trim_start_matches(';').trim_end_matches(";base64"));
        match parameters.filter(|it| it.contains('=')) {
            Some(parameters) => write_json(&format!("{};{parameters}", self.media_type), &mut part),
            None => write_json(&self.media_type, &mut part),
        }
        if let Some(filename) = &self.filename {
            part.extend(b",\"filename\":");
            write_json(filename, &mut part);
        }
        if let Some(metadata) = &self.metadata {
            part.extend(b",\"metadata\":");
            part.extend_from_slice(metadata);
        }
        self.write_extensions(&mut part);
        part.push(b'}');
        Written(Protocol::V1, part.into())
    }

    fn write_metadata_with(&self, provenance: &Provenance<'_>, out: &mut Vec<u8>) {
        out.extend(b",\"metadata\":{");
        if let Some(metadata) = &self.metadata {
            let read = Scanner::trusting(metadata).object(|scanner, key| {
                scanner.skip()?;
                if key.name != "modalgate" {
                    out.extend_from_slice(&metadata[key.start..scanner.position()]);
                    out.push(b',');
                }
                Ok::<(), SyntaxError>(())
            });
            read.expect("the metadata was checked when the part was read");
        }
        out.extend(b"\"modalgate\":");
        write_json(provenance, out);
        out.push(b'}');
    }
}

fn write_json(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("it is plain data");
}
