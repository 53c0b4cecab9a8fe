//! A credential, named in the configuration and kept out of logs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"a secret is written { env = "NAME" } or { file = "path" }"#
)]
/// A secret, given as `{ env = "NAME" }` or `{ file = "path" }`.
#[schemars(rename = "Secret")]
enum Place {
    /// A secret in an environment variable.
    Env {
        /// The name of the environment variable that holds the secret.
        env: String,
    },
    /// A secret in a file, which is read again when it changes.
    File {
        /// The file that holds the secret on one line, relative to the configuration file's directory.
        file: PathBuf,
    },
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret {
    place: Place,
    // The value, and the file that it came from.
    #[serde(skip)]
    read: OnceLock<(String, Option<PathBuf>)>,
}

impl Secret {
    pub(super) fn resolve(&self, base: &Path) -> Result<()> {
        let (value, file) = self.read_at(base)?;
        ensure!(!value.is_empty(), "{self:?} is empty");
        self.read.get_or_init(|| (value, file));
        Ok(())
    }

    /// A file may be empty or gone, which is how a secret is withdrawn with no change of configuration.
    pub(super) fn resolve_revocable(&self, base: &Path) -> Result<()> {
        let Place::File { file } = &self.place else { return self.resolve(base) };
        let file = base.join(file);
        let value = if matches!(file.try_exists(), Ok(false)) {
            String::new()
        } else {
            self.read_at(base)?.0
        };
        self.read.get_or_init(|| (value, Some(file)));
        Ok(())
    }

    fn read_at(&self, base: &Path) -> Result<(String, Option<PathBuf>)> {
        let (text, file) = match &self.place {
            Place::Env { env } => (std::env::var(env).map_err(anyhow::Error::from), None),
            Place::File { file } => {
                let file = base.join(file);
                (std::fs::read_to_string(&file).map_err(Into::into), Some(file))
            }
        };
        let text = text.with_context(|| format!("cannot read {self:?}"))?;
        ensure!(!trimmed(&text).contains(char::is_control), "{self:?} has more than one line");
        Ok((trimmed(&text).to_owned(), file))
    }

    /// What its file holds now, which a configuration that cannot be reloaded does not know.
    /// None if it has been withdrawn.
    pub fn current(&self) -> Option<String> {
        let text = match self.file() {
            Some(file) => std::fs::read_to_string(file).ok()?,
            None => self.expose().to_owned(),
        };
        Some(trimmed(&text).to_owned()).filter(|it| !it.is_empty())
    }

    pub fn expose(&self) -> &str {
        &self.read.get().expect("secrets are read when the configuration loads").0
    }

    pub(super) fn file(&self) -> Option<&Path> {
        self.read.get()?.1.as_deref()
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Env { env } => write!(formatter, "the secret in ${env}"),
            Place::File { file } => write!(formatter, "the secret in {}", file.display()),
        }
    }
}

/// A string, or a secret given as `{ env = "NAME" }` or `{ file = "path" }`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected a string, { env = "NAME" } or { file = "path" }"#)]
pub enum Setting {
    /// The value itself.
    Plain(String),
    /// A secret that holds the value.
    Secret(Secret),
}

impl Setting {
    pub fn expose(&self) -> &str {
        match self {
            Self::Plain(value) => value,
            Self::Secret(secret) => secret.expose(),
        }
    }

    pub fn secret(&self) -> Option<&Secret> {
        match self {
            Self::Plain(_) => None,
            Self::Secret(secret) => Some(secret),
        }
    }
}

/// The headers that a table's `headers` and fixed `token` stand for.
pub(super) fn headers(
    token: Option<&Secret>,
    listed: &BTreeMap<String, Setting>,
) -> Result<HeaderMap> {
    let bearer = token.map(|token| format!("Bearer {}", token.expose()));
    let listed = listed.iter().map(|(name, value)| (name.as_str(), value.expose()));
    let mut headers = HeaderMap::new();
    for (name, value) in listed.chain(bearer.as_deref().map(|it| (AUTHORIZATION.as_str(), it))) {
        let invalid = || format!("the header {name:?} has a character that HTTP does not allow");
        let mut value = HeaderValue::from_str(value).with_context(invalid)?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).with_context(invalid)?, value);
    }
    Ok(headers)
}
