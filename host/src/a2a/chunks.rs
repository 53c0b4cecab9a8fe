//! Sets and clears the flag by which an artifact's chunk says that it appends.

use std::hash::{BuildHasher, RandomState};

use bytes::Bytes;

use super::json::{Json, Object, TranslateError};
use super::protocol::Protocol;

/// Chunks of any more artifacts pass as they came.
const MAX_ARTIFACTS: usize = 1024;

/// The artifacts of a task whose stream has been seen from its start.
#[derive(Default)]
pub struct Artifacts {
    hasher: RandomState,
    begun: Vec<u64>,
}

impl Artifacts {
    /// Gives one event's data without its `append`, if there is nothing to append to. fasta2a sends such
    /// chunks, and the SDKs drop them or fail on them.
    pub fn repair(&mut self, json: &Bytes) -> Option<Bytes> {
        memchr::memmem::find(json, b"\"artifact")?;
        let mut event = Object::parse(json).ok()?;
        self.visit(&mut event, 2).ok()?.then(|| event.into_bytes())
    }

    /// An update or a task lies at most `depth` objects down. It says whether it changed anything.
    fn visit(&mut self, holder: &mut Object, depth: u8) -> Result<bool, TranslateError> {
        holder.edit_each("artifacts", |artifact| {
            self.begin(artifact);
            Ok(())
        })?;
        if let Some(is_new) = holder.edit("artifact", |artifact| Ok(self.begin(artifact)))? {
            return Ok(is_new && holder.take_flag("append")? == Some(true));
        }
        let Some(depth) = depth.checked_sub(1) else { return Ok(false) };
        let key =
            ["result", "artifactUpdate", "task"].into_iter().find(|key| holder.get(key).is_some());
        key.map_or(Ok(false), |key| {
            Ok(holder.edit(key, |inner| self.visit(inner, depth))? == Some(true))
        })
    }

    /// Whether it is new.
    fn begin(&mut self, artifact: &Object) -> bool {
        let Some(id) = artifact.get("artifactId").and_then(Json::read::<String>) else {
            return false;
        };
        let id = self.hasher.hash_one(id);
        let is_new = self.begun.len() < MAX_ARTIFACTS && !self.begun.contains(&id);
        self.begun.extend(is_new.then_some(id));
        is_new
    }
}

/// An event's data as a chunk that appends to its artifact. None unless it is an artifact's update.
pub fn appending(json: &Bytes, protocol: Protocol) -> Option<Bytes> {
    fn mark(holder: &mut Object, protocol: Protocol, depth: u8) -> Result<bool, TranslateError> {
        let mark_own = |it: &mut Object| {
            it.take("append");
            it.put("append", true);
            Ok(true)
        };
        match ["artifact", "result", "artifactUpdate"]
            .into_iter()
            .find(|key| holder.get(key).is_some())
        {
            Some("artifact") if protocol.is_01() => {
                Ok(holder.edit("artifact", mark_own)?.is_some())
            }
            Some("artifact") => mark_own(holder),
            Some(key) if depth > 0 => {
                Ok(holder.edit(key, |it| mark(it, protocol, depth - 1))? == Some(true))
            }
            _ => Ok(false),
        }
    }
    let mut event = Object::parse(json).ok()?;
    mark(&mut event, protocol, 2).ok()?.then(|| event.into_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_chunk_appends_as_its_generation_says_so() {
        let marked = |json: Value, protocol| {
            appending(&json.to_string().into(), protocol)
                .map(|it| serde_json::from_slice::<Value>(&it).unwrap())
        };
        let (chunk, appends) =
            (json!({ "artifact": {} }), json!({ "artifact": {}, "append": true }));
        assert_eq!(
            marked(json!({ "artifactUpdate": chunk }), Protocol::Rest),
            Some(json!({ "artifactUpdate": appends }))
        );
        assert_eq!(
            marked(json!({ "result": chunk }), Protocol::V03),
            Some(json!({ "result": appends }))
        );
        assert_eq!(
            marked(json!({ "result": chunk }), Protocol::V01),
            Some(json!({ "result": { "artifact": { "append": true } } }))
        );
        assert_eq!(
            marked(json!({ "result": { "task": { "artifacts": [] } } }), Protocol::V1),
            None
        );
    }
}
