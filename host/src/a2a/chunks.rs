//! Mends a stream whose first chunk of an artifact says that it appends, as fasta2a's do. The SDKs
//! drop such a chunk, or fail on it.

use std::hash::{BuildHasher, RandomState};

use bytes::Bytes;

use super::json::{Json, Object, TranslateError};

/// Chunks of any more artifacts pass as they came.
const MAX_ARTIFACTS: usize = 1024;

/// The artifacts of a task whose stream has been seen from its start.
#[derive(Default)]
pub struct Artifacts {
    hasher: RandomState,
    begun: Vec<u64>,
}

impl Artifacts {
    /// Gives one event's data without its `append`, if there is nothing to append to.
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
