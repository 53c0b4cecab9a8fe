//! `[auth]`: the credentials that the proxy verifies itself.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::names::check_name;
use super::schema;
use super::secret::Secret;
use super::url::HttpUrl;

/// How the proxy authenticates callers.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthConfig {
    /// A map from each caller's name to its static token, a secret. To revoke a token, empty or delete its file.
    #[serde(default)]
    pub tokens: BTreeMap<String, Secret>,
    /// Accepts JWTs from one issuer as bearer tokens.
    pub jwt: Option<JwtConfig>,
    /// The callers whose feedback may be on anyone's messages, named as in `allow`.
    #[serde(default)]
    pub raters: Vec<String>,
}

/// The issuer whose JWTs the proxy accepts.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JwtConfig {
    /// The `iss` claim that a JWT must have.
    pub issuer: String,
    /// The value that the `aud` claim must equal or contain. With no `aud`, it is compared with `client_id`.
    pub audience: String,
    /// The URL of the issuer's JWK set.
    pub jwks_url: HttpUrl,
    /// How often the issuer's keys are refreshed.
    #[serde(default = "default_jwks_ttl", with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub jwks_ttl: Duration,
}

fn default_jwks_ttl() -> Duration {
    Duration::from_secs(300)
}

impl AuthConfig {
    /// By the caller's name, without those whose file is empty or gone.
    pub fn live_tokens(&self) -> impl Iterator<Item = (&String, String)> {
        self.tokens.iter().filter_map(|(name, token)| Some((name, token.current()?)))
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut holders = BTreeMap::new();
        self.tokens.keys().try_for_each(|name| check_name(name)).context("`tokens`")?;
        for (name, token) in self.live_tokens() {
            if let Some(other) = holders.insert(token, name) {
                bail!("{other} and {name} have the same token");
            }
        }
        if let Some(stranger) = self.raters.iter().find(|it| !self.knows(it)) {
            bail!("`raters` has {stranger:?}, which is neither in `tokens` nor jwt:ISSUER#SUBJECT");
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
