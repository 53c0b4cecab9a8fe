//! `[recognizer]`: what finds names in a text.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::schema;
use super::secret;
use super::token::Token;
use super::transcoder::resolve_model;
use super::url::HttpUrl;

/// Where names are recognised.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RecognizerKind {
    /// A BERT model for token classification that runs in the proxy.
    #[default]
    Bert,
    /// A Presidio analyzer. It needs `url`.
    Presidio,
}

/// The model behind the `entities` function that policies call, which finds people's names and places.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecognizerConfig {
    /// Where it runs: "bert" in the proxy, or "presidio" at a server. Default: "bert".
    pub kind: RecognizerKind,
    /// For "bert": a directory or a Hugging Face name. Default: "dslim/bert-base-NER".
    pub model: Option<String>,
    /// For "presidio": the analyzer's base URL, such as `"http://127.0.0.1:5002"`.
    pub url: Option<HttpUrl>,
    /// For "presidio": a secret or an OAuth client, whose bearer token is sent.
    pub token: Option<Token>,
    /// For "presidio": the language of the texts. Default: "en".
    pub language: Option<String>,
    /// The time limit for one call, including queueing and loading the model.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub timeout: Duration,
}

impl Default for RecognizerConfig {
    fn default() -> Self {
        let (kind, model, url, token, language) = Default::default();
        Self { kind, model, url, token, language, timeout: Duration::from_secs(120) }
    }
}

impl RecognizerConfig {
    pub fn headers(&self) -> Result<HeaderMap> {
        secret::headers(self.token.as_ref().and_then(Token::fixed), &BTreeMap::new())
    }

    pub(super) fn resolve(&mut self, base: &Path) -> Result<()> {
        ensure!(!self.timeout.is_zero(), "`timeout` must be more than zero");
        if self.kind == RecognizerKind::Presidio {
            ensure!(self.url.is_some(), r#"kind "presidio" needs `url`"#);
            ensure!(
                self.model.is_none(),
                r#"`model` needs kind = "bert"; Presidio chooses its own"#
            );
            return Ok(());
        }
        ensure!(
            self.url.is_none() && self.token.is_none() && self.language.is_none(),
            r#"`url`, `token` and `language` need kind = "presidio""#
        );
        self.model.iter_mut().try_for_each(|model| resolve_model(model, base))
    }
}
