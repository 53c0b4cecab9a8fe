//! `[services.NAME]` and `[embedder]`: what policies may ask.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::names::check_name;
use super::schema;
use super::secret::{self, Secret, Setting};
use super::tls::Authority;
use super::token::Token;
use super::transcoder::resolve_model;
use super::url::HttpUrl;

/// An HTTP API that policies may call.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceConfig {
    /// The base URL for calls.
    pub url: HttpUrl,
    /// A secret or an OAuth client, whose bearer token goes to the service.
    pub token: Option<Token>,
    /// Headers to send with every call, each a string or a secret.
    #[serde(default)]
    headers: BTreeMap<String, Setting>,
    /// A PEM file with the only CAs to trust for this service. Default: the system's CAs.
    pub ca: Option<Authority>,
    /// The time limit for one call.
    #[serde(default = "default_service_timeout", with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub timeout: Duration,
    /// How long a successful response is cached. By default nothing is cached.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<schema::Duration>")]
    pub cache: Option<Duration>,
    /// The names of the policies that may call the service. Default: all.
    pub policies: Option<Vec<String>>,
}

fn default_service_timeout() -> Duration {
    Duration::from_secs(10)
}

impl ServiceConfig {
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.token
            .iter()
            .flat_map(Token::secrets)
            .chain(self.headers.values().filter_map(Setting::secret))
    }

    pub fn headers(&self) -> Result<HeaderMap> {
        secret::headers(self.token.as_ref().and_then(Token::fixed), &self.headers)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.headers()?;
        ensure!(!self.timeout.is_zero(), "`timeout` must be more than zero");
        ensure!(
            self.cache != Some(Duration::ZERO),
            "`cache` must be more than zero; leave it out for none"
        );
        self.policies.iter().flatten().try_for_each(|name| check_name(name)).context("`policies`")
    }
}

/// Where the embedding model runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EmbedderKind {
    /// A BERT model that runs in the proxy.
    #[default]
    Bert,
    /// A model at an OpenAI-compatible server. It needs `url` and `model`.
    OpenAi,
}

/// The text embedding model behind the `similarity` function that policies call.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EmbedderConfig {
    /// Where the model runs: "bert" in the proxy, or "openai" at a server. Default: "bert".
    pub kind: EmbedderKind,
    /// A directory, a Hugging Face name, or the server's model. Default: "sentence-transformers/all-MiniLM-L6-v2".
    pub model: Option<String>,
    /// For "openai": the API's base URL, such as `"http://127.0.0.1:8000/v1"`.
    pub url: Option<HttpUrl>,
    /// For "openai": a secret or an OAuth client, whose bearer token is sent.
    pub token: Option<Token>,
    /// The time limit for one call, including queueing and loading the model.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub timeout: Duration,
}

impl Default for EmbedderConfig {
    fn default() -> Self {
        Self {
            kind: EmbedderKind::Bert,
            model: None,
            url: None,
            token: None,
            timeout: Duration::from_secs(60),
        }
    }
}

impl EmbedderConfig {
    pub fn headers(&self) -> Result<HeaderMap> {
        secret::headers(self.token.as_ref().and_then(Token::fixed), &BTreeMap::new())
    }

    pub(super) fn resolve(&mut self, base: &Path) -> Result<()> {
        ensure!(!self.timeout.is_zero(), "`timeout` must be more than zero");
        if self.kind == EmbedderKind::OpenAi {
            ensure!(
                self.url.is_some() && self.model.is_some(),
                r#"kind "openai" needs `url` and `model`"#
            );
            return Ok(());
        }
        ensure!(
            self.url.is_none() && self.token.is_none(),
            r#"`url` and `token` need kind = "openai""#
        );
        self.model.iter_mut().try_for_each(|model| resolve_model(model, base))
    }
}
