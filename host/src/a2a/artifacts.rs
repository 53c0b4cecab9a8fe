//! Puts a task's artifacts together from their chunks.

use std::collections::HashMap;

use serde_json::Value;

use super::json::{Json, Object, TranslateError};

type Result<T> = std::result::Result<T, TranslateError>;

/// In the order in which they began.
#[derive(Default)]
pub struct Artifacts {
    pub all: Vec<Artifact>,
    indexes: HashMap<String, usize>,
}

/// An artifact, or a chunk of one.
pub struct Artifact {
    pub id: String,
    parts: Vec<Json>,
    fields: Object,
    /// Whether it continues something that is not here.
    pub is_headless: bool,
    pub is_finished: bool,
}

impl Artifacts {
    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.indexes.get(id).copied()
    }

    /// Appends a headless `chunk` to the artifact with its id, and else replaces that. Gives the index.
    pub fn add(&mut self, chunk: Artifact) -> usize {
        let index = *self.indexes.entry(chunk.id.clone()).or_insert(self.all.len());
        match self.all.get_mut(index) {
            None => self.all.push(chunk),
            Some(whole) if chunk.is_headless => {
                whole.parts.extend(chunk.parts);
                let fields = chunk.fields.0.into_iter().filter(|(_, it)| !it.is_empty());
                fields.for_each(|(key, it)| whole.fields.put(&key, it));
                whole.is_finished = chunk.is_finished;
            }
            Some(whole) => *whole = chunk,
        }
        index
    }
}

impl Artifact {
    pub fn whole(json: Json) -> Result<Self> {
        let mut fields = json.into_object()?;
        let id = fields.get("artifactId").and_then(Json::read).unwrap_or_default();
        let parts = list(&mut fields, "parts")?;
        Ok(Self { id, parts, fields, is_headless: false, is_finished: true })
    }

    /// Takes it out of an `artifactUpdate`.
    pub fn chunk(update: &mut Object) -> Result<Self> {
        let artifact = update.take_object("artifact")?;
        let artifact = artifact.ok_or_else(|| TranslateError::new("artifact", "is missing"))?;
        Ok(Self {
            is_headless: update.take_flag("append")? == Some(true),
            is_finished: update.take_flag("lastChunk")? == Some(true),
            ..Self::whole(artifact.into())?
        })
    }

    /// What [`Self::chunk`] reads.
    pub fn to_update(&self) -> Object {
        let [append, is_last] = [self.is_headless, self.is_finished].map(Value::from);
        let (artifact, append) = (self.to_json(), append.into());
        Object::of([("artifact", artifact), ("append", append), ("lastChunk", is_last.into())])
    }

    pub fn to_json(&self) -> Json {
        let mut artifact = self.fields.clone();
        artifact.put("parts", Json::Array(self.parts.clone()));
        artifact.into()
    }

    /// The parts, in a form that does not depend on how they were written.
    pub fn content(&self) -> Vec<Option<Value>> {
        self.parts.iter().map(Json::read).collect()
    }
}

/// Takes a list out of its `holder`. One that is absent is empty.
pub fn list(holder: &mut Object, key: &str) -> Result<Vec<Json>> {
    holder.take(key).map_or(Ok(Vec::new()), Json::into_array).map_err(|it| it.within(key))
}
