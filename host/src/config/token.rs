//! A table's `token`: a secret, or the OAuth client that gets one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::secret::{Secret, Setting};
use super::url::HttpUrl;

/// A bearer token: a secret that holds it, or the OAuth client that gets it.
#[derive(Debug, Clone, PartialEq, JsonSchema)]
#[schemars(untagged, deny_unknown_fields)]
pub enum Token {
    /// A secret that holds the token.
    Fixed(Secret),
    /// A token from an OAuth server.
    OAuth {
        /// The client that gets the token, with the client credentials grant.
        oauth: Box<OAuthConfig>,
    },
}

/// A client of an OAuth server.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthConfig {
    /// The server's token endpoint.
    pub token_url: HttpUrl,
    /// The client's id, as a string or a secret.
    pub client_id: Setting,
    /// A secret: the client's password.
    pub client_secret: Secret,
    /// The scopes to ask for, separated by spaces.
    pub scope: Option<String>,
    /// More fields for the request, such as `audience` or `resource`.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// Whether the id and the secret go in the request's body, and not in its `Authorization` header.
    #[serde(default)]
    pub secret_in_body: bool,
}

/// By hand, since the error of an untagged enum does not name the key that is wrong.
impl<'de> Deserialize<'de> for Token {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut value = toml::Value::deserialize(deserializer)?;
        let only = value.as_table_mut().filter(|table| table.len() == 1);
        let token = match only.and_then(|table| table.remove("oauth")) {
            Some(oauth) => oauth.try_into().map(|oauth| Self::OAuth { oauth }),
            None => value.try_into().map(Self::Fixed),
        };
        token.map_err(|error: toml::de::Error| D::Error::custom(error.message()))
    }
}

impl Token {
    pub fn fixed(&self) -> Option<&Secret> {
        if let Self::Fixed(secret) = self { Some(secret) } else { None }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let (secret, id) = match self {
            Self::Fixed(secret) => (secret, None),
            Self::OAuth { oauth } => (&oauth.client_secret, oauth.client_id.secret()),
        };
        id.into_iter().chain([secret])
    }
}
