//! Verifies one issuer's JWTs, and follows its keys as they rotate.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::error::AuthError;
use super::token::{Key, Token};
use crate::config::JwtConfig;
use crate::net::body::{self, Room};
use crate::net::client::{Address, Client};
use crate::net::connector::Connector;
use crate::policy::Caller;

/// Anyone can present a token with an unknown key, so fetches are at least this far apart.
const FETCH_PAUSE: Duration = Duration::from_secs(1);
const FETCH_RETRY: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SET_BYTES: u64 = 1 << 20;

pub struct Issuer {
    pub config: JwtConfig,
    client: Client,
    keys: ArcSwap<Keys>,
    /// Held during a fetch, so that those who wait share one.
    fetching: Arc<Mutex<()>>,
}

#[derive(Default)]
pub struct Keys {
    /// The last good set.
    set: Vec<Key>,
    /// When the last fetch began.
    tried: Option<Instant>,
    pub problem: Option<String>,
}

impl Issuer {
    pub fn start(config: &JwtConfig, connector: &Connector) -> Arc<Self> {
        let issuer = Arc::new(Self {
            config: config.clone(),
            client: Client::new(connector.clone()),
            keys: ArcSwap::default(),
            fetching: Arc::default(),
        });
        tokio::spawn(keep_fresh(Arc::downgrade(&issuer)));
        issuer
    }

    pub async fn verify(self: &Arc<Self>, token: &str) -> Result<Caller, AuthError> {
        let token = Token::parse(token).map_err(AuthError::BadToken)?;
        let (arrived, keys) = (Instant::now(), self.keys().await);
        if let Some(verdict) = token.verify(&keys.set, &self.config) {
            return verdict.map_err(AuthError::BadToken);
        }
        // The issuer may have begun to sign with a new key.
        let keys = self.refresh(Some(arrived)).await;
        match token.verify(&keys.set, &self.config) {
            Some(verdict) => verdict.map_err(AuthError::BadToken),
            None if keys.set.is_empty() => Err(AuthError::NoKeys),
            None => Err(AuthError::BadToken("none of the issuer's keys signed it")),
        }
    }

    /// Waits only for the first fetch.
    pub async fn keys(self: &Arc<Self>) -> Arc<Keys> {
        let keys = self.keys.load_full();
        if keys.tried.is_some() { keys } else { self.refresh(None).await }
    }

    /// Gives the result of a fetch that began at `since` or later.
    async fn refresh(self: &Arc<Self>, since: Option<Instant>) -> Arc<Keys> {
        let fetching = self.fetching.clone().lock_owned().await;
        let before = self.keys.load_full();
        match before.tried {
            Some(_) if before.tried >= since => return before,
            Some(tried) => sleep_until(tried + FETCH_PAUSE).await,
            None => {}
        }
        // A task of its own, so that it ends even if the caller who began it hangs up.
        let issuer = self.clone();
        let _ = tokio::spawn(async move {
            issuer.keys.store(issuer.fetch_after(&before).await.into());
            drop(fetching);
        })
        .await;
        self.keys.load_full()
    }

    async fn fetch_after(&self, before: &Keys) -> Keys {
        let tried = Some(Instant::now());
        match timeout(FETCH_TIMEOUT, self.fetch()).await.unwrap_or(Err("timed out".into())) {
            Ok(set) => Keys { set, tried, problem: None },
            Err(problem) => {
                if before.problem.is_none() {
                    tracing::error!(
                        problem,
                        kept_keys = before.set.len(),
                        "cannot fetch auth.jwt.jwks_url"
                    );
                }
                Keys {
                    set: before.set.clone(),
                    tried,
                    problem: Some(format!("auth.jwt.jwks_url {problem}")),
                }
            }
        }
    }

    async fn fetch(&self) -> Result<Vec<Key>, String> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<Value>,
        }
        let address = Address::new(&self.config.jwks_url).map_err(|it| it.to_string())?;
        let response = self.client.send(http::Method::GET, &address, Default::default(), &[]);
        let mut response = response.await.map_err(|it| it.to_string())?;
        if !response.status().is_success() {
            return Err(format!("answered HTTP {}", response.status()));
        }
        let json =
            body::read(response.body_mut(), MAX_SET_BYTES, Room::Unlimited, FETCH_TIMEOUT).await;
        let set = json.ok().and_then(|json| serde_json::from_slice::<Set>(&json).ok());
        let keys = set.ok_or("did not answer with a JWK set")?.keys.into_iter();
        let keys = Vec::from_iter(keys.filter_map(Key::from_jwk));
        Some(keys).filter(|keys| !keys.is_empty()).ok_or("has no public key for signatures".into())
    }
}

/// Ends once a reload has dropped the issuer.
async fn keep_fresh(issuer: Weak<Issuer>) {
    let mut since = None;
    while let Some(issuer) = issuer.upgrade() {
        let (failed, ttl) = (issuer.refresh(since).await.problem.is_some(), issuer.config.jwks_ttl);
        drop(issuer);
        sleep(if failed { ttl.min(FETCH_RETRY) } else { ttl }).await;
        since = Some(Instant::now());
    }
}
