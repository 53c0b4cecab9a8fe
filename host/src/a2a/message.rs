//! A message as routing sees it, whichever generation it came in.

use std::ops::Range;

use bytes::Bytes;
use serde_json::Value;

use super::error::{Invalid, excerpt};
use super::fields;
use super::part::Part;
use super::protocol::Protocol;

#[derive(Debug, Clone, Default)]
pub struct Message {
    pub protocol: Protocol,
    pub parts: Vec<Part>,
    pub context_id: Option<String>,
    pub accepted_output_modes: Vec<String>,
    /// Where the array of parts lies in the request.
    pub(super) parts_span: Range<usize>,
    /// The message's metadata object, then the request's.
    pub(super) metadata: [Option<Bytes>; 2],
}

impl Message {
    /// A message with these parts and no metadata.
    pub fn of_parts(parts: Vec<Part>) -> Self {
        Self { parts, ..Self::default() }
    }

    /// This message's parts, with the metadata and the context of the one that led to it.
    pub fn on_behalf_of(&self, outer: &Self) -> Self {
        let (metadata, context_id) = (outer.metadata.clone(), outer.context_id.clone());
        Self { metadata, context_id, ..self.clone() }
    }

    /// A value of the message's metadata, else of the request's, as JSON.
    pub fn metadata(&self, key: &str) -> Option<Bytes> {
        self.metadata.iter().flatten().find_map(|object| fields::member(object, key))
    }

    /// The parts and the metadata as `params` that [`Self::parse`] reads. The rest is left out,
    /// since a push configuration holds credentials.
    pub fn content(&self) -> String {
        let parts = self.parts.iter().map(|part| String::from_utf8_lossy(&part.json));
        let [own, outer] = self
            .metadata
            .each_ref()
            .map(|it| it.as_deref().map_or("null".into(), String::from_utf8_lossy));
        let parts = parts.collect::<Vec<_>>().join(",");
        format!(r#"{{"message":{{"parts":[{parts}],"metadata":{own}}},"metadata":{outer}}}"#)
    }

    pub fn content_length(&self) -> usize {
        self.parts_span.len() + self.metadata.iter().flatten().map(Bytes::len).sum::<usize>()
    }

    /// The priority that the header gives, else the metadata.
    ///
    /// A header that names no priority is refused. Metadata that names none counts as absent,
    /// because the key may mean something else to the agent.
    pub fn priority(&self, header: Option<&str>) -> Result<Option<f64>, Invalid> {
        if let Some(header) = header.filter(|header| !header.is_empty()) {
            return parse_priority(header).map(Some).ok_or_else(|| {
                Invalid::Params(format!(
                    "the Modalgate-Priority header is {:?}; give a number, or low, normal, high or urgent",
                    excerpt(header, 40)
                ))
            });
        }
        let scalar = self.metadata("priority").filter(|json| !matches!(json[0], b'[' | b'{'));
        let value = scalar.and_then(|json| serde_json::from_slice(&json).ok());
        Ok(match value {
            Some(Value::Number(number)) => number.as_f64(),
            Some(Value::String(text)) => parse_priority(&text),
            _ => None,
        })
    }
}

pub fn parse_priority(text: &str) -> Option<f64> {
    match text.trim().to_ascii_lowercase().as_str() {
        "low" => Some(0.25),
        "normal" | "medium" => Some(0.5),
        "high" => Some(0.75),
        "urgent" | "critical" => Some(1.0),
        number => number.parse().ok().filter(|number: &f64| number.is_finite()),
    }
}
