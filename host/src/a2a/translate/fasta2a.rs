//! The dialect of fasta2a's client: the method names, roles and states of 0.3, with the shapes of 1.0.
//!
//! Its calls are served as calls of 0.3, and their replies are reshaped last of all.

use bytes::Bytes;

use super::content::WRAPPED;
use super::direction::{Direction, Result};
use crate::a2a::json::{Json, Object};
use crate::a2a::protocol::{Dialect, Protocol};
use crate::a2a::sse;

/// Each result's `kind` in 0.3, and its key here.
const RESULTS: [(&str, &str); 4] = [
    ("task", "task"),
    ("message", "message"),
    ("status-update", "statusUpdate"),
    ("artifact-update", "artifactUpdate"),
];

/// A whole reply of 0.3, in the dialect.
pub fn reply(body: Bytes, is_events: bool, dialect: Dialect) -> Bytes {
    if !is_events {
        return response(&body, dialect).unwrap_or(body);
    }
    sse::split(&body).flat_map(|it| event(it, dialect)).collect()
}

pub fn event(event: Bytes, dialect: Dialect) -> Bytes {
    let reshaped = sse::data(&event).and_then(|json| response(&json, dialect));
    reshaped.map_or(event, |json| sse::rewritten(&Bytes::new(), &json))
}

/// None for one that needs no change, such as an error.
fn response(json: &Bytes, dialect: Dialect) -> Option<Bytes> {
    let mut response = Object::parse(json).ok()?;
    let plain = response.take_object("result").ok()??;
    let kind = plain.get("kind")?.read::<String>()?;
    let (_, key) = RESULTS.iter().find(|it| it.0 == kind)?;
    let mut reshaped = plain.clone();
    reshape(&mut reshaped, 2).ok()?;
    let result = match dialect {
        Dialect::Message => Object::of([(key, reshaped.into())]),
        Dialect::MessageOr03 => {
            let mut both = plain;
            both.put(key, reshaped);
            both
        }
        Dialect::Task => reshaped,
    };
    response.put("result", result);
    Some(response.into_bytes())
}

/// Whatever has parts lies at most `depth` objects down.
fn reshape(holder: &mut Object, depth: u8) -> Result<()> {
    holder.take("kind");
    holder.take("final");
    holder.edit_each("parts", reshape_part)?;
    let Some(depth) = depth.checked_sub(1) else { return Ok(()) };
    for key in ["status", "message", "artifact"] {
        holder.edit(key, |inner| reshape(inner, depth))?;
    }
    ["history", "artifacts"].iter().try_for_each(|key| holder.edit_each(key, |it| reshape(it, 0)))
}

/// What had no place in 0.3 is put back.
fn reshape_part(part: &mut Object) -> Result<()> {
    Direction { from: Protocol::V03, to: Protocol::V1 }.part(part)?;
    let Some(mut metadata) = part.take_object("metadata")? else { return Ok(()) };
    if metadata.take(WRAPPED).is_some() {
        let value = part.take_object("data")?.and_then(|mut data| data.take("value"));
        part.put("data", value.unwrap_or(serde_json::Value::Null.into()));
    }
    if let Some(mut ours) = metadata.take_object("modalgate")? {
        if ours.get("transcoder").or(part.get("raw")).or(part.get("url")).is_none() {
            for key in ["mediaType", "filename"] {
                ours.take(key).into_iter().for_each(|value| part.put(key, value));
            }
        }
        metadata.set("modalgate", Some(Json::from(ours)).filter(|it| !it.is_empty()));
    }
    part.set("metadata", Some(Json::from(metadata)).filter(|it| !it.is_empty()));
    Ok(())
}
