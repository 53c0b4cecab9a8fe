//! Puts changed parts into a request, and leaves every other byte as the caller wrote it.

use bytes::Bytes;
use serde::Serialize;
use serde_json::json;

use super::message::Message;
use super::part::Part;
use super::protocol::Protocol;
use super::scanner::{Scanner, SyntaxError};

/// Where a transcoded part came from; the agent finds it at `metadata.modalgate`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance<'a> {
    pub source_media_type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filename: Option<&'a str>,
    /// None for a part that went to a specialist by its URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<&'a str>,
    pub transcoder: &'a str,
    /// The specialist whose answer this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<&'a str>,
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
        let metadata = match provenance {
            Some(provenance) => Some(self.metadata_with(provenance)),
            None => self.metadata.clone(),
        };
        let mut members = vec![member("text", json!(text).to_string().as_bytes())];
        members.extend(metadata.map(|metadata| member("metadata", &metadata)));
        members.extend(self.extensions.iter().cloned());
        Written(Protocol::V1, object(&members))
    }

    fn metadata_with(&self, provenance: &Provenance<'_>) -> Bytes {
        let mut members = Vec::new();
        if let Some(metadata) = &self.metadata {
            let read = Scanner::trusting(metadata).object(|scanner, key| {
                scanner.skip()?;
                if key.name != "modalgate" {
                    members.push(scanner.since(key.start));
                }
                Ok::<(), SyntaxError>(())
            });
            read.expect("the metadata was checked when the part was read");
        }
        members.push(member("modalgate", json!(provenance).to_string().as_bytes()));
        object(&members)
    }
}

impl Message {
    /// The request `body` with these parts in place of its own, in pieces so that no payload is
    /// copied.
    pub fn with_parts(&self, body: &Bytes, parts: impl IntoIterator<Item = Bytes>) -> Vec<Bytes> {
        let mut pieces = vec![body.slice(..=self.parts_span.start)];
        for part in parts {
            if pieces.len() > 1 {
                pieces.push(Bytes::from_static(b","));
            }
            pieces.push(part);
        }
        pieces.push(body.slice(self.parts_span.end - 1..));
        pieces
    }
}

fn member(key: &str, value: &[u8]) -> Bytes {
    [b"\"", key.as_bytes(), b"\":", value].concat().into()
}

fn object(members: &[Bytes]) -> Bytes {
    [b"{", members.join(&b',').as_slice(), b"}"].concat().into()
}
