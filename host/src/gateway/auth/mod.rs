//! Verifies callers' tokens.

mod error;
mod jwt;
mod token;

use std::collections::HashMap;
use std::sync::Arc;

use http::HeaderMap;
use sha2::{Digest, Sha256};

use crate::a2a::credentials;
use crate::config::AuthConfig;
use crate::net::connector::Connector;
use crate::policy::Caller;
use error::UNKNOWN;
use jwt::Issuer;

pub use error::AuthError;

pub struct Authenticator {
    /// By the token's digest, so that the time a lookup takes says nothing about any token.
    /// One that two callers' files hold is neither's.
    tokens: HashMap<[u8; 32], Option<Arc<Caller>>>,
    issuer: Option<Arc<Issuer>>,
}

impl Authenticator {
    /// Keeps the issuer's keys from `before`, if it is the same issuer.
    pub fn new(config: &AuthConfig, connector: &Connector, before: Option<&Self>) -> Self {
        let mut tokens = HashMap::new();
        for (name, token) in config.live_tokens() {
            let caller = Caller { name: format!("token:{name}"), claims: Default::default() };
            let holder = tokens.entry(Sha256::digest(token).into());
            holder.and_modify(|holder| *holder = None).or_insert(Some(caller.into()));
        }
        let issuer = config.jwt.as_ref().map(|jwt| {
            let same = before.and_then(|it| it.issuer.clone()).filter(|it| it.config == *jwt);
            same.unwrap_or_else(|| Issuer::start(jwt, connector))
        });
        Self { tokens, issuer }
    }

    pub async fn caller(&self, headers: &HeaderMap) -> Result<Arc<Caller>, AuthError> {
        let token = credentials::bearer(headers).ok_or(AuthError::NoToken)?;
        match (self.tokens.get(&Sha256::digest(token)[..]).and_then(Option::as_ref), &self.issuer) {
            (Some(caller), _) => Ok(caller.clone()),
            (None, Some(issuer)) => issuer.verify(token).await.map(Arc::new),
            (None, None) => Err(AuthError::BadToken(UNKNOWN)),
        }
    }

    pub fn takes_only_jwts(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Why the issuer's keys cannot be fetched, once that has been tried.
    pub async fn problem(&self) -> Option<String> {
        self.issuer.as_ref()?.keys().await.problem.clone()
    }
}
