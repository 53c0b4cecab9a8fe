//! A message as routing sees it, whichever generation it came in.

use std::ops::Range;

use bytes::Bytes;
use serde_json::Value;

use super::error::{Invalid, excerpt};
use super::fields;
use super::part::Part;
use super::protocol::Protocol;
use super::sender_fields::SenderField;
use super::splice::Written;

#[derive(Debug, Clone, Default)]
pub struct Message {
    pub protocol: Protocol,
    pub parts: Vec<Part>,
    pub context_id: Option<String>,
    pub task_id: Option<String>,
    pub outer: Outer,
    pub accepted_output_modes: Vec<String>,
    /// Where the array of parts lies in the request.
    pub(super) parts_span: Range<usize>,
    /// The message's metadata object, then the request's.
    pub(super) metadata: [Option<Bytes>; 2],
}

/// What lies around a message's parts.
#[derive(Debug, Clone, Default)]
pub enum Outer {
    #[default]
    None,
    /// A request's params. The parts in them are the caller's, whatever has become of the message's.
    Params { json: Bytes, is_push: bool, is_edited: bool },
    /// The fields that go with some parts of a reply.
    Reply(Vec<SenderField>),
}

impl Message {
    /// The params of its request, if a policy has changed their fields.
    pub(super) fn edited_params(&self) -> Option<&Bytes> {
        match &self.outer {
            Outer::Params { json, is_edited: true, .. } => Some(json),
            _ => None,
        }
    }

    /// A message with these parts and no metadata.
    pub fn of_parts(parts: Vec<Part>) -> Self {
        Self { parts, ..Self::default() }
    }

    /// This message with other parts.
    pub fn with(&self, parts: Vec<Part>) -> Self {
        Self {
            parts,
            protocol: self.protocol,
            context_id: self.context_id.clone(),
            task_id: self.task_id.clone(),
            outer: self.outer.clone(),
            accepted_output_modes: self.accepted_output_modes.clone(),
            parts_span: self.parts_span.clone(),
            metadata: self.metadata.clone(),
        }
    }

    /// Its parts, each as it was written.
    pub fn written(&self) -> Vec<Written> {
        self.parts.iter().map(Part::written).collect()
    }

    /// All but the parts. `copy` copies the metadata, so that the request can be let go.
    pub fn detached(&self, copy: impl Fn(&[u8]) -> Bytes) -> Self {
        let metadata = self.metadata.each_ref().map(|it| it.as_deref().map(&copy));
        Self { metadata, outer: Outer::None, ..self.with(Vec::new()) }
    }

    /// The request `body` with these parts in place of its own, in pieces so that no payload is
    /// copied.
    pub fn spliced(&self, body: &Bytes, parts: impl IntoIterator<Item = Bytes>) -> Vec<Bytes> {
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

    /// This message's parts, with the metadata and the context of the one that led to it.
    pub fn on_behalf_of(&self, outer: &Self) -> Self {
        let (metadata, context_id) = (outer.metadata.clone(), outer.context_id.clone());
        Self { metadata, context_id, task_id: outer.task_id.clone(), ..self.clone() }
    }

    /// A value of the message's metadata, else of the request's, as JSON.
    pub fn metadata(&self, key: &str) -> Option<Bytes> {
        self.metadata.iter().flatten().find_map(|object| fields::member(object, key))
    }

    /// Its protocol, or 1.0 once a guard has written parts of that among an older generation's.
    pub fn common_protocol(&self) -> Protocol {
        let is_mixed = self.parts.iter().any(|part| !part.protocol.is_like(self.protocol));
        if is_mixed { Protocol::V1 } else { self.protocol }
    }

    /// `parts` and its metadata, as `params` that [`Self::parse`] reads. The rest is left out, since a
    /// push configuration holds credentials.
    pub fn content(&self, parts: &[Bytes]) -> String {
        let parts =
            Vec::from_iter(parts.iter().map(|json| String::from_utf8_lossy(json))).join(",");
        let [own, outer] = self
            .metadata
            .each_ref()
            .map(|it| it.as_deref().map_or("null".into(), String::from_utf8_lossy));
        format!(r#"{{"message":{{"parts":[{parts}],"metadata":{own}}},"metadata":{outer}}}"#)
    }

    pub fn content_length(&self) -> usize {
        let parts = self.parts.iter().map(|part| &part.json);
        parts.chain(self.metadata.iter().flatten()).map(Bytes::len).sum()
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
