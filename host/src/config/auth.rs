//! `[auth]`: the credentials that the proxy verifies itself.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::names::check_name;
use super::secret::Secret;
use super::url::HttpUrl;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuthConfig {
    /// By the caller's name.
    #[serde(default)]
    pub tokens: BTreeMap<String, Secret>,
    pub jwt: Option<JwtConfig>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JwtConfig {
    pub issuer: String,
    pub audience: String,
    pub jwks_url: HttpUrl,
    #[serde(default = "default_jwks_ttl", with = "humantime_serde")]
    pub jwks_ttl: Duration,
}

fn default_jwks_ttl() -> Duration {
    Duration::from_secs(300)
}

impl AuthConfig {
    /// By the caller's name, without those whose file has been emptied.
    pub fn live_tokens(&self) -> impl Iterator<Item = (&String, &str)> {
        let tokens = self.tokens.iter().map(|(name, token)| (name, token.expose()));
        tokens.filter(|(_, token)| !token.is_empty())
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut holders = BTreeMap::new();
        self.tokens.keys().try_for_each(|name| check_name(name)).context("`tokens`")?;
        for (name, token) in self.live_tokens() {
            if let Some(other) = holders.insert(token, name) {
                bail!("{other} and {name} have the same token");
            }
        }
        if let Some(jwt) = &self.jwt {
            ensure!(!jwt.issuer.is_empty(), "`jwt.issuer` is empty");
            ensure!(!jwt.audience.is_empty(), "`jwt.audience` is empty");
            ensure!(!jwt.jwks_ttl.is_zero(), "`jwt.jwks_ttl` must be more than zero");
        }
        Ok(())
    }

    /// Whether an entry of an `allow` list names anyone who can get in.
    pub fn knows(&self, entry: &str) -> bool {
        match (entry.strip_prefix("jwt:"), &self.jwt) {
            (Some(subject), Some(jwt)) => subject.starts_with(&format!("{}#", jwt.issuer)),
            _ => self.tokens.contains_key(entry.strip_prefix("token:").unwrap_or(entry)),
        }
    }
}
