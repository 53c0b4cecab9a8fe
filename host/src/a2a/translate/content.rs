//! Parts and messages. A part goes by way of its 1.0 shape.

use bytes::Bytes;
use serde_json::Value;

use super::direction::{Direction, Result, set_aside};
use crate::a2a::json::{Json, Object, TranslateError};
use crate::a2a::media;
use crate::a2a::payload::Payload;
use crate::a2a::protocol::{Generation, Protocol};
use crate::a2a::scanner::Kind;
use crate::a2a::splice::Written;

/// A file's fields in 1.0, inside an older part's `file`, and in a flat part.
const FILE_FIELDS: [[&str; 3]; 4] = [
    ["raw", "bytes", "data"],
    ["url", "uri", "uri"],
    ["mediaType", "mimeType", "mimeType"],
    ["filename", "name", "name"],
];

/// The members that 1.0 defines, beside `metadata`.
pub(super) const PART: &[&str] = &["text", "raw", "url", "data", "filename", "mediaType"];
const MESSAGE: &[&str] =
    &["messageId", "contextId", "taskId", "role", "parts", "extensions", "referenceTaskIds"];

/// With this in its metadata, the official SDKs take a part's data out of its `value` again.
pub(super) const WRAPPED: &str = "data_part_compat";

impl Direction {
    pub(super) fn part(self, part: &mut Object) -> Result<()> {
        let tags = [part.take_string("kind")?, part.take_string("type")?];
        if !self.from.is_current() {
            self.raise(part, tags.iter().flatten().any(|tag| tag == "file"))?;
        }
        if let Some(raw) = part.take("raw") {
            let payload = Payload::from_json(&raw.into_bytes());
            part.put(
                "raw",
                payload
                    .ok_or_else(|| TranslateError::new("", "has bytes that are not base64"))?
                    .to_json(),
            );
        }
        if self.to.is_current() { self.set_unknown_aside(part, PART) } else { self.lower(part) }
    }

    fn raise(self, part: &mut Object, is_file: bool) -> Result<()> {
        let mut file = part.take_object("file")?;
        for [current, nested, flat] in FILE_FIELDS {
            let value = match &mut file {
                Some(file) => file.take(nested),
                None if is_file => part.take(flat),
                None => continue,
            };
            part.set(current, value);
        }
        // In 1.0, a null `data` would be a second content.
        let data = part.take("data");
        part.set("data", data);
        match file.as_ref().and_then(Object::first_key) {
            Some(unknown) => Err(self.no_place(unknown).within("file")),
            None => Ok(()),
        }
    }

    fn lower(self, part: &mut Object) -> Result<()> {
        let tag = if part.get("raw").or(part.get("url")).is_some() {
            let mut file = Object::default();
            for [current, nested, flat] in FILE_FIELDS {
                let value = part.take(current).filter(|it| current == "raw" || !it.is_empty());
                match self.to {
                    Protocol::Flat => part.set(flat, value),
                    _ => file.set(nested, value),
                }
            }
            part.set("file", (self.to != Protocol::Flat).then_some(file));
            "file"
        } else {
            let (tag, implied) = match (part.get("text"), part.get("data").and_then(Json::kind)) {
                (Some(_), _) => ("text", "text/plain"),
                (_, Some(Kind::Object)) => ("data", "application/json"),
                _ => {
                    wrap_data(part)?;
                    ("data", "application/json")
                }
            };
            let media_type =
                part.take_string("mediaType")?.filter(|it| media::canonical(it) != implied);
            set_aside(part, "mediaType", media_type.map(Json::from))?;
            let filename = part.take("filename");
            set_aside(part, "filename", filename)?;
            tag
        };
        part.put(if self.to.is_01() { "type" } else { "kind" }, tag);
        Ok(())
    }

    /// All of a message but its parts and the ids of its task. `id` stands in where 0.1 has none.
    pub(super) fn message(self, message: &mut Object, id: impl FnOnce() -> String) -> Result<()> {
        if let Some(role) = message.take("role") {
            let [older, current] = match role.read::<Value>().unwrap_or_default() {
                it if it == "user" || it == "ROLE_USER" || it == 1 => ["user", "ROLE_USER"],
                it if it == "agent" || it == "ROLE_AGENT" || it == 2 => ["agent", "ROLE_AGENT"],
                _ => return Err(TranslateError::new("role", "is neither the user nor the agent")),
            };
            message.put("role", if self.to.is_current() { current } else { older });
        }
        message.set("kind", (self.to.generation() == Generation::V03).then_some("message"));
        if self.to.is_01() {
            for key in ["messageId", "taskId", "contextId"] {
                message.take(key);
            }
            return self.refuse(message, &["referenceTaskIds", "extensions"]);
        }
        let own = message.take_string("messageId")?;
        message.put("messageId", own.unwrap_or_else(id));
        self.set_unknown_aside(message, MESSAGE)
    }
}

/// Before 1.0, data must be an object.
fn wrap_data(part: &mut Object) -> Result<()> {
    let value = part.take("data").unwrap_or(Value::Null.into());
    part.put("data", Object::of([("value", value)]));
    let mut metadata = part.take_object("metadata")?.unwrap_or_default();
    metadata.put(WRAPPED, true);
    part.put("metadata", metadata);
    Ok(())
}

/// The JSON of each part in protocol `to`. One that already reads rightly there is not touched.
pub fn parts(parts: Vec<Written>, to: Protocol) -> Result<Vec<Bytes>> {
    let translate = |(index, Written(from, json)): (usize, Written)| {
        let direction = Direction { from, to };
        if direction.keeps_shapes() || (from, to) == (Protocol::Flat, Protocol::V01) {
            return Ok(json);
        }
        let part =
            Object::parse(&json).and_then(|mut part| direction.part(&mut part).map(|()| part));
        part.and_then(|part| direction.checked(part))
            .map_err(|error| error.within(&format!("params.message.parts[{index}]")))
    };
    parts.into_iter().enumerate().map(translate).collect()
}
