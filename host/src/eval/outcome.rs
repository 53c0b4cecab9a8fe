//! A results file: on each line, what came of one task under one policy.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::lines::{self, Line};

/// By modality and action, a number of parts.
pub type Profile = BTreeMap<String, BTreeMap<String, u64>>;

/// Only `id`, `correct` and `latency_s` are needed, so that other programs' results can be read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(deserialize_with = "lines::name")]
    pub id: String,
    #[serde(default = "lines::no_category", deserialize_with = "lines::name")]
    pub category: String,
    pub correct: bool,
    pub latency_s: f64,
    #[serde(flatten)]
    pub details: Details,
}

/// Another program may mean something else by these keys, so a value of another shape is passed over.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub answer: Value,
    pub expected: Value,
    pub error: Value,
    #[serde(deserialize_with = "if_fitting")]
    pub transcoding_s: Option<f64>,
    /// Sent to the agent and to specialists.
    #[serde(deserialize_with = "if_fitting")]
    pub bytes: Option<u64>,
    #[serde(deserialize_with = "if_fitting")]
    pub profile: Option<Profile>,
    #[serde(deserialize_with = "if_fitting", skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    pub grading: Value,
    pub policy: Value,
    /// In a sweep.
    #[serde(deserialize_with = "if_fitting", skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// Digests, by which a run that resumes knows that it is the same run.
    pub task: Value,
    pub setup: Value,
}

fn if_fitting<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).ok())
}

impl Line for Outcome {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Outcome {
    pub fn has_failed(&self) -> bool {
        !matches!(&self.details.error, Value::Null | Value::Bool(false)) && self.details.error != ""
    }

    pub(super) fn parse_all(file: &Path, text: &str) -> Result<Vec<Self>> {
        lines::parse(file, text, |outcome: &mut Self| {
            ensure!(
                (0.0..1e9).contains(&outcome.latency_s),
                "`latency_s` must be a time in seconds"
            );
            Ok(())
        })
    }
}

pub struct Results {
    /// As the file was named.
    pub file: String,
    /// Its name alone.
    pub name: String,
    /// In the order of their ids.
    pub outcomes: Vec<Outcome>,
}

impl Results {
    pub fn read(file: &Path) -> Result<Self> {
        let mut outcomes = Outcome::parse_all(file, &lines::read_text(file)?)?;
        ensure!(!outcomes.is_empty(), "{} has no results", file.display());
        outcomes.sort_by(|a, b| a.id.cmp(&b.id));
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self { file: file.display().to_string(), name, outcomes })
    }

    /// Those that share a name go by their paths.
    pub(super) fn tell_apart(all: &mut [Self]) {
        let names = Vec::from_iter(all.iter().map(|it| it.name.clone()));
        for results in all {
            if names.iter().filter(|name| **name == results.name).count() > 1 {
                results.name.clone_from(&results.file);
            }
        }
    }

    pub(super) fn get(&self, id: &str) -> Option<&Outcome> {
        let found = self.outcomes.binary_search_by(|outcome| outcome.id.as_str().cmp(id));
        found.ok().map(|index| &self.outcomes[index])
    }
}
