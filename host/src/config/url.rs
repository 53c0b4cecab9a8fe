//! URLs in the configuration and on the command line.

use std::ops::Deref;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// A URL that starts with `http://` or `https://`, with no user name or password.
// That makes it safe to log.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("pattern" = "^[Hh][Tt][Tt][Pp][Ss]?://"))]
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
