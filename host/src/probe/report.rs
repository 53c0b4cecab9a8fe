//! What a probe found. The store keeps it as JSON, so a field that is added needs a default.

use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub url: String,
    pub card_digest: Option<String>,
    /// Whether no check failed.
    pub ok: bool,
    pub checks: Vec<Check>,
    /// For the agent's table in the configuration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Fail,
    Skip,
}

impl Report {
    pub(super) fn new(url: &Url, card_digest: Option<String>, checks: Vec<Check>) -> Self {
        let ok = checks.iter().all(|check| check.outcome != Outcome::Fail);
        // A query may hold a key.
        Self {
            url: url[..url::Position::AfterPath].to_owned(),
            card_digest,
            ok,
            checks,
            suggestions: Vec::new(),
        }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.checks.iter().filter(|check| check.outcome == outcome).count()
    }
}
