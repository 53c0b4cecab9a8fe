//! `[agents.NAME]`: how to reach an agent, and how its messages are routed.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use http::HeaderMap;

use super::price::Price;
use super::routing::routed_table;
use super::schema;
use super::secret::{self, Secret, Setting};
use super::tls::Authority;
use super::token::Token;
use super::url::HttpUrl;
use crate::a2a::media;
use crate::a2a::protocol::{Method, Protocol};

routed_table!(AgentConfig {
    /// The agent's base URL.
    pub url: HttpUrl,
    /// The URL of the agent's card. By default the proxy tries the well-known paths.
    pub card_url: Option<HttpUrl>,
    /// The URL to send calls to, overriding the path in the card.
    pub endpoint: Option<HttpUrl>,
    /// A PEM file with the only CAs to trust for this agent. Default: the system's CAs.
    pub ca: Option<Authority>,
    /// The only protocol in which to call the agent, such as "0.3". By default it is chosen from the card.
    #[schemars(with = "Option<schema::Protocol>")]
    pub protocol: Option<Protocol>,
    /// Whether the agent accepts only context ids that it created, so that A2A 0.1 session ids must be mapped.
    #[serde(default)]
    pub own_contexts: bool,
    /// Whether the agent is served at its own address although a group of which it is a member has `guards` or `allow`.
    #[serde(default)]
    pub direct: bool,
    /// The media types that the agent accepts, such as "image/*", replacing those in its card.
    pub input_modes: Option<Vec<String>>,
    /// How often the agent's card is refreshed.
    #[serde(default = "default_card_ttl", with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub card_ttl: Duration,
    /// The time limit for a whole reply. For a stream, it is the limit on opening it and on each silence.
    #[serde(default = "default_timeout", with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub timeout: Duration,
    /// How long an idle connection to the agent stays open. Default: "1s".
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<schema::Duration>")]
    pub idle_timeout: Option<Duration>,
    /// What the agent charges for a message, for its files, and for the usage that it reports.
    pub price: Option<Price>,
    /// The size above which a file goes to the agent as a URL, and not inside the message. By default none does.
    #[schemars(with = "Option<schema::Size>")]
    pub max_inline: Option<ByteSize>,
    /// The methods of extensions that may reach the agent past guards, groups and `[auth]`, unread.
    #[serde(default)]
    pub methods: Vec<String>,
    /// A secret or an OAuth client, whose bearer token goes to the agent in place of the caller's.
    pub token: Option<Token>,
    /// Headers to send with every request to the agent, each a string or a secret. They replace the caller's.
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
        self.token
            .iter()
            .flat_map(Token::secrets)
            .chain(self.headers.values().filter_map(Setting::secret))
    }

    /// The headers that every request to this agent carries.
    pub fn headers(&self) -> Result<HeaderMap> {
        secret::headers(self.token.as_ref().and_then(Token::fixed), &self.headers)
    }

    pub fn header_names(&self) -> impl Iterator<Item = &str> {
        self.headers.keys().map(String::as_str)
    }

    pub fn origin(&self) -> url::Origin {
        self.endpoint.as_ref().unwrap_or(&self.url).origin()
    }

    /// None unless the usage that it reports has a price.
    pub fn reported_prices(&self) -> Option<&BTreeMap<String, f64>> {
        self.price.as_ref().map(|it| &it.reported).filter(|it| !it.is_empty())
    }

    pub(super) fn check(&self) -> Result<()> {
        self.price.iter().try_for_each(Price::check)?;
        self.headers()?;
        for method in &self.methods {
            ensure!(
                Method::parse(method).is_none(),
                "`methods` has {method:?}, which is A2A's own"
            );
        }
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
