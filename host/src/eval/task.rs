//! The tasks file: a message on each line, with the answer that it should get.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use http::HeaderValue;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::grading::text_of;
use super::lines::{self, Line};
use crate::a2a::message::parse_priority;
use crate::a2a::part::Part;
use crate::config::Limits;
use crate::upstream::client;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    #[serde(deserialize_with = "lines::name")]
    pub id: String,
    #[serde(default = "lines::no_category", deserialize_with = "lines::name")]
    pub category: String,
    parts: Vec<TaskPart>,
    expected: Value,
    #[serde(default)]
    priority: Value,
    metadata: Option<Map<String, Value>>,
    /// For people.
    #[serde(default, rename = "note")]
    _note: Value,
    /// Of all that bears on the outcome, files included.
    #[serde(skip)]
    pub digest: String,
    /// Each part's, where it has one, as JSON.
    #[serde(skip)]
    pub(super) media_types: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskPart {
    text: Option<String>,
    #[serde(alias = "path")]
    file: Option<PathBuf>,
    url: Option<String>,
    data: Option<Value>,
    #[serde(alias = "mediaType")]
    media_type: Option<String>,
}

impl Line for Task {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Task {
    /// Also reads every file that the tasks name, so that no run stops half-way for one.
    pub fn read_all(file: &Path, limits: &Limits) -> Result<Vec<Self>> {
        let folder = file.parent().unwrap_or(Path::new(""));
        let tasks = lines::parse(file, &lines::read_text(file)?, |task: &mut Self| {
            for path in task.parts.iter_mut().filter_map(|part| part.file.as_mut()) {
                *path = folder.join(&path);
            }
            task.check(limits)
        })?;
        ensure!(!tasks.is_empty(), "{} has no tasks", file.display());
        Ok(tasks)
    }

    fn check(&mut self, limits: &Limits) -> Result<()> {
        let answers = self.answers();
        ensure!(
            !self.expected.is_null()
                && !answers.is_empty()
                && answers.iter().all(|it| !it.trim().is_empty()),
            "`expected` must be an answer, or a list of answers"
        );
        ensure!(
            self.priority.is_null() || self.priority().is_some(),
            "`priority` must be a number, or low, normal, high or urgent"
        );
        ensure!(!self.parts.is_empty(), "`parts` is empty");
        let message = self.message(limits.body)?;
        let parts = message["parts"].to_string();
        ensure!(
            parts.len() as u64 <= limits.body.0,
            "it is larger than {} (limits.body)",
            limits.body
        );
        Part::parse_list(&parts.into(), limits.parts)?;
        let parts = message["parts"].as_array().into_iter().flatten();
        self.media_types = parts.map(|part| part["mediaType"].to_string()).collect();
        let facts = json!([message, answers, self.priority(), self.category]);
        self.digest = hex::encode(&Sha256::digest(facts.to_string())[..6]);
        Ok(())
    }

    /// Any of them is right.
    pub fn answers(&self) -> Vec<String> {
        let one = std::slice::from_ref(&self.expected);
        self.expected.as_array().map_or(one, |many| many).iter().map(text_of).collect()
    }

    pub fn priority(&self) -> Option<f64> {
        parse_priority(&text_of(&self.priority))
    }

    pub(super) fn priority_header(&self) -> Option<HeaderValue> {
        self.priority().and_then(|priority| priority.to_string().try_into().ok())
    }

    /// In A2A 1.0, but for its id. No file may be larger than `most`.
    pub(super) fn message(&self, most: ByteSize) -> Result<Value> {
        let parts = self.parts.iter().enumerate();
        let parts =
            parts.map(|(index, part)| part.read(most).with_context(|| format!("part {index}")));
        let mut message =
            json!({ "role": "ROLE_USER", "parts": parts.collect::<Result<Value>>()? });
        if let Some(metadata) = &self.metadata {
            message["metadata"] = json!(metadata);
        }
        Ok(message)
    }
}

impl TaskPart {
    fn read(&self, most: ByteSize) -> Result<Value> {
        let mut part = match (&self.text, &self.file, &self.url, &self.data) {
            (Some(text), None, None, None) => json!({ "text": text }),
            (None, Some(file), None, None) => {
                let mut content = Vec::new();
                std::fs::File::open(file)
                    .and_then(|it| it.take(most.0).read_to_end(&mut content))
                    .with_context(|| format!("cannot read {}", file.display()))?;
                client::file_part(&file.file_name().unwrap_or_default().to_string_lossy(), &content)
            }
            (None, None, Some(url), None) => json!({ "url": url }),
            (None, None, None, Some(data)) => json!({ "data": data }),
            _ => bail!("it needs exactly one of `text`, `file`, `url` and `data`"),
        };
        if let Some(media_type) = &self.media_type {
            part["mediaType"] = json!(media_type);
        }
        Ok(part)
    }
}
