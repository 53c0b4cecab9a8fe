//! `[agents.NAME]`: how to reach an agent, and how its messages are routed.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::secret::Setting;
use super::{Config, Policies, Secret};
use crate::a2a::media::{self, Modality};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentConfig {
    pub url: HttpUrl,
    pub card_url: Option<HttpUrl>,
    pub input_modes: Option<Vec<String>>,
    #[serde(default = "default_card_ttl", with = "humantime_serde")]
    pub card_ttl: Duration,
    #[serde(default = "default_timeout", with = "humantime_serde")]
    pub timeout: Duration,
    token: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Setting>,
    #[serde(default = "default_policy")]
    pub policy: String,
    #[serde(default)]
    pub settings: toml::Table,
    #[serde(default, with = "humantime_serde")]
    policy_timeout: Option<Duration>,
    pub fallback: Option<String>,
    shadow: Option<String>,
    #[serde(default)]
    shadow_settings: toml::Table,
    #[serde(default)]
    pub transcoders: BTreeMap<Modality, String>,
    /// Whether records keep messages' content, for replay.
    #[serde(default)]
    pub capture: bool,
}

fn default_card_ttl() -> Duration {
    Duration::from_secs(60)
}

fn default_timeout() -> Duration {
    Duration::from_secs(300)
}

fn default_policy() -> String {
    "capability-only".into()
}

pub struct Uses {
    pub policy: PolicyUse,
    pub fallback: Option<PolicyUse>,
    pub shadow: Option<PolicyUse>,
}

/// One place where a policy runs, and what it is given there.
#[derive(Debug, Clone)]
pub struct PolicyUse {
    /// The key that names the policy, such as `agents.desk.fallback`.
    pub place: String,
    pub policy: String,
    /// A JSON object.
    pub settings: Arc<str>,
    pub timeout: Duration,
    pub memory: u64,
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
        let bearer = self.token.as_ref().map(|token| format!("Bearer {}", token.expose()));
        let listed = self.headers.iter().map(|(name, value)| (name.as_str(), value.expose()));
        let mut headers = HeaderMap::new();
        for (name, value) in listed.chain(bearer.as_deref().map(|it| (AUTHORIZATION.as_str(), it)))
        {
            let invalid =
                || format!("the header {name:?} has a character that HTTP does not allow");
            let mut value = HeaderValue::from_str(value).with_context(invalid)?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_str(name).with_context(invalid)?, value);
        }
        Ok(headers)
    }

    pub(super) fn check(&self, config: &Config) -> Result<()> {
        self.headers()?;
        for mode in self.input_modes.iter().flatten() {
            ensure!(
                media::is_mode(&media::canonical(mode)),
                "`input_modes` has {mode:?}; give media types, such as image/png"
            );
        }
        let durations = [
            ("card_ttl", Some(self.card_ttl)),
            ("timeout", Some(self.timeout)),
            ("policy_timeout", self.policy_timeout),
        ];
        for (key, duration) in durations {
            ensure!(duration != Some(Duration::ZERO), "`{key}` must be more than zero");
        }
        ensure!(
            self.shadow.is_some() || self.shadow_settings.is_empty(),
            "`shadow_settings` needs `shadow`"
        );
        super::transcoder::check_choices(&self.transcoders, &config.transcoders)
    }

    /// `table` is where these keys are written, such as `agents.desk`.
    pub fn policies(&self, table: &str, limits: &Policies) -> Uses {
        let at = |key: &str, policy: &str, settings: &toml::Table| PolicyUse {
            place: format!("{table}.{key}"),
            policy: policy.to_owned(),
            settings: to_json(&settings.clone().into()).to_string().into(),
            timeout: self.policy_timeout.unwrap_or(limits.timeout),
            memory: limits.memory.0,
        };
        Uses {
            policy: at("policy", &self.policy, &self.settings),
            fallback: self.fallback.as_ref().map(|it| at("fallback", it, &toml::Table::new())),
            shadow: self.shadow.as_ref().map(|it| at("shadow", it, &self.shadow_settings)),
        }
    }

    /// Whether the agent's table names a policy other than the default one.
    pub fn names_policy(&self) -> bool {
        self.policy != default_policy()
    }
}

/// JSON has no dates, so they become strings.
pub fn to_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.iter().map(to_json).collect(),
        toml::Value::Table(table) => table.iter().map(|(key, it)| (key, to_json(it))).collect(),
        scalar => serde_json::json!(scalar),
    }
}

/// An http or https URL that is safe to log.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HttpUrl(Url);

impl HttpUrl {
    /// This URL with more path, whether or not it ends in a slash.
    pub fn under(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{path}", self.path().trim_end_matches('/')));
        url
    }
}

impl FromStr for HttpUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected a URL that starts with http:// or https://";
        let url = Url::parse(text).map_err(|error| format!("{expected} ({error})"))?;
        if !["http", "https"].contains(&url.scheme()) {
            return Err(expected.into());
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a URL must not hold credentials; use `token` or `headers`".into());
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for HttpUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Deref for HttpUrl {
    type Target = Url;

    fn deref(&self) -> &Url {
        &self.0
    }
}
