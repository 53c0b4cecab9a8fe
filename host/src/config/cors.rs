//! `[cors]`: the web pages that may call the proxy from another origin.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::schema;
use url::{Position, Url};

/// The web pages that may call the proxy from another origin.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CorsConfig {
    /// The origins that may call the proxy, such as `"https://app.example.com"`, or `"*"` for all.
    origins: Vec<Origin>,
    /// Whether pages may send cookies. Not allowed with the origin `"*"`.
    #[serde(default)]
    pub credentials: bool,
    /// How long a browser may cache a preflight response.
    #[serde(default = "default_max_age", with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub max_age: Duration,
}

fn default_max_age() -> Duration {
    Duration::from_secs(600)
}

/// An origin, such as `"https://app.example.com"`, or `"*"` for all.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Origin(String);

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_origin = |url: &Url| {
            url.has_host()
                && !text.contains(['*', '@'])
                && matches!(&url[Position::BeforePath..], "" | "/")
        };
        match Url::parse(&text).ok().filter(is_origin) {
            Some(url) => Ok(Self(url[..Position::AfterPort].into())),
            None if text == "*" => Ok(Self(text)),
            None => Err(format!(
                r#"{text:?} is not an origin; write one such as "https://app.example.com", or "*""#
            )),
        }
    }
}

impl CorsConfig {
    pub fn allows(&self, origin: &[u8]) -> bool {
        self.origins.iter().any(|Origin(listed)| listed == "*" || listed.as_bytes() == origin)
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(!self.origins.is_empty(), "`origins` is empty");
        ensure!(
            !(self.credentials && self.allows(b"*")),
            r#"with `credentials`, "*" would let any site act as its visitor; list the origins"#
        );
        Ok(())
    }
}
