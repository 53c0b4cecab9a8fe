//! `[services.NAME]` and `[embedder]`: what policies may ask.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::HeaderMap;
use serde::Deserialize;

use super::names::check_name;
use super::secret::{self, Secret, Setting};
use super::tls::Authority;
use super::transcoder::resolve_model;
use super::url::HttpUrl;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceConfig {
    pub url: HttpUrl,
    token: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Setting>,
    pub ca: Option<Authority>,
    #[serde(default = "default_service_timeout", with = "humantime_serde")]
    pub timeout: Duration,
    /// How long a successful reply is kept.
    #[serde(default, with = "humantime_serde")]
    pub cache: Option<Duration>,
    /// Those that may call it. None is for all.
    pub policies: Option<Vec<String>>,
}

fn default_service_timeout() -> Duration {
    Duration::from_secs(10)
}

impl ServiceConfig {
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.token.iter().chain(self.headers.values().filter_map(Setting::secret))
    }

    pub fn headers(&self) -> Result<HeaderMap> {
        secret::headers(&self.token, &self.headers)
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EmbedderKind {
    #[default]
    Bert,
    OpenAi,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EmbedderConfig {
    pub kind: EmbedderKind,
    /// A name on the hub or at the server, or the absolute path of a folder.
    pub model: Option<String>,
    pub url: Option<HttpUrl>,
    pub token: Option<Secret>,
    #[serde(with = "humantime_serde")]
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
        secret::headers(&self.token, &BTreeMap::new())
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
