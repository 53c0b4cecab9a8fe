//! `[agents.NAME]`: how to reach an agent, and how its messages are routed.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::HeaderMap;

use super::routing::routed_table;
use super::secret::{self, Secret, Setting};
use super::tls::Authority;
use super::url::HttpUrl;
use crate::a2a::media;
use crate::a2a::protocol::Protocol;

routed_table!(AgentConfig {
    pub url: HttpUrl,
    pub card_url: Option<HttpUrl>,
    /// Where calls go, whatever path the card names.
    pub endpoint: Option<HttpUrl>,
    /// The only authority that is trusted for its certificate.
    pub ca: Option<Authority>,
    /// In place of what the card says.
    pub protocol: Option<Protocol>,
    /// Whether the agent refuses a context that it did not name itself.
    #[serde(default)]
    pub own_contexts: bool,
    pub input_modes: Option<Vec<String>>,
    #[serde(default = "default_card_ttl", with = "humantime_serde")]
    pub card_ttl: Duration,
    #[serde(default = "default_timeout", with = "humantime_serde")]
    pub timeout: Duration,
    /// How long an idle connection to it is kept.
    #[serde(default, with = "humantime_serde")]
    pub idle_timeout: Option<Duration>,
    token: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Setting>,
});

fn default_card_ttl() -> Duration {
    Duration::from_secs(60)
}

fn default_timeout() -> Duration {
    Duration::from_secs(300)
}

impl AgentConfig {
    pub(super) fn at(url: HttpUrl) -> Self {
        let table = toml::Table::from_iter([("url".into(), url.as_str().into())]);
        table.try_into().expect("an agent needs only a URL")
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.token.iter().chain(self.headers.values().filter_map(Setting::secret))
    }

    /// The headers that every request to this agent carries.
    pub fn headers(&self) -> Result<HeaderMap> {
        secret::headers(&self.token, &self.headers)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.headers()?;
        for mode in self.input_modes.iter().flatten() {
            ensure!(
                media::is_mode(&media::canonical(mode)),
                "`input_modes` has {mode:?}; give media types, such as image/png"
            );
        }
        for (key, duration) in [("card_ttl", self.card_ttl), ("timeout", self.timeout)] {
            ensure!(!duration.is_zero(), "`{key}` must be more than zero");
        }
        Ok(())
    }
}
