//! Verifies one issuer's JWTs, and follows its keys as they rotate.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::error::{AuthError, UNKNOWN};
use crate::config::JwtConfig;
use crate::net::body::{self, Room};
use crate::net::client::{Address, Client, Connector};
use crate::policy::Caller;

/// For clocks that differ.
const LEEWAY_SECONDS: u64 = 5;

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
    fetching: Mutex<()>,
}

#[derive(Default)]
pub struct Keys {
    /// The last good set, each key with its id.
    set: Vec<(Option<String>, DecodingKey)>,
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
            fetching: Mutex::new(()),
        });
        tokio::spawn(keep_fresh(Arc::downgrade(&issuer)));
        issuer
    }

    pub async fn verify(&self, token: &str) -> Result<Caller, AuthError> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| AuthError::BadToken(UNKNOWN))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(AuthError::BadToken("it must be signed with an RSA, EC or Ed25519 key"));
        }
        let (arrived, keys) = (Instant::now(), self.keys().await);
        if let Some(verdict) = self.check(token, &header, &keys) {
            return verdict.map_err(AuthError::BadToken);
        }
        // The issuer may have begun to sign with a new key.
        let keys = self.refresh(Some(arrived)).await;
        match self.check(token, &header, &keys) {
            Some(verdict) => verdict.map_err(AuthError::BadToken),
            None if keys.set.is_empty() && keys.problem.is_some() => Err(AuthError::NoKeys),
            None => Err(AuthError::BadToken("none of the issuer's keys signed it")),
        }
    }

    /// None if no key fits the signature.
    fn check(
        &self,
        token: &str,
        header: &Header,
        keys: &Keys,
    ) -> Option<Result<Caller, &'static str>> {
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.config.issuer]);
        rules.set_audience(&[&self.config.audience]);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        (rules.leeway, rules.validate_nbf) = (LEEWAY_SECONDS, true);
        let mut fitting = keys.set.iter().filter(|(id, key)| {
            key.family() == header.alg.family()
                && (header.kid.is_none() || id.is_none() || *id == header.kid)
        });
        fitting.find_map(|(_, key)| match jsonwebtoken::decode::<Map<_, _>>(token, key, &rules) {
            Ok(verified) => Some(self.caller(verified.claims)),
            Err(error) => Some(Err(match error.kind() {
                ErrorKind::ExpiredSignature => "it has expired",
                ErrorKind::ImmatureSignature => "it is not valid yet",
                ErrorKind::InvalidIssuer => "it is from another issuer",
                ErrorKind::InvalidAudience => "it is for another audience",
                ErrorKind::MissingRequiredClaim(_)
                | ErrorKind::InvalidClaimFormat(_)
                | ErrorKind::Json(_) => INCOMPLETE,
                _ => return None,
            })),
        })
    }

    fn caller(&self, claims: Map<String, Value>) -> Result<Caller, &'static str> {
        let subject = claims.get("sub").and_then(Value::as_str).filter(|it| !it.is_empty());
        Ok(Caller {
            name: format!("jwt:{}#{}", self.config.issuer, subject.ok_or(INCOMPLETE)?),
            claims,
        })
    }

    /// Waits only for the first fetch.
    pub async fn keys(&self) -> Arc<Keys> {
        let keys = self.keys.load_full();
        if keys.tried.is_some() { keys } else { self.refresh(None).await }
    }

    /// Gives the result of a fetch that began at `since` or later.
    async fn refresh(&self, since: Option<Instant>) -> Arc<Keys> {
        let _fetching = self.fetching.lock().await;
        let before = self.keys.load_full();
        match before.tried {
            Some(_) if before.tried >= since => return before,
            Some(tried) => sleep_until(tried + FETCH_PAUSE).await,
            None => {}
        }
        let tried = Some(Instant::now());
        // Noted at once, or callers who hang up could cause one fetch after another.
        if before.tried.is_some() {
            self.keys.store(Arc::new(Keys {
                set: before.set.clone(),
                tried,
                problem: before.problem.clone(),
            }));
        }
        let fetched = timeout(FETCH_TIMEOUT, self.fetch()).await.unwrap_or(Err("timed out".into()));
        let keys = Arc::new(match fetched {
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
        });
        self.keys.store(keys.clone());
        keys
    }

    async fn fetch(&self) -> Result<Vec<(Option<String>, DecodingKey)>, String> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<Value>,
        }
        let address = Address::new(&self.config.jwks_url).map_err(|it| it.to_string())?;
        let response =
            self.client.send(http::Method::GET, &address, Default::default(), Vec::new());
        let mut response = response.await.map_err(|it| it.to_string())?;
        if !response.status().is_success() {
            return Err(format!("answered HTTP {}", response.status()));
        }
        let json =
            body::read(response.body_mut(), MAX_SET_BYTES, Room::Unlimited, FETCH_TIMEOUT).await;
        let set = json.ok().and_then(|json| serde_json::from_slice::<Set>(&json).ok());
        // Sets also hold keys for encryption, and of kinds that are not supported.
        let keys = set.ok_or("did not answer with a JWK set")?.keys.into_iter();
        let keys = keys.filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
        let signing =
            keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
        Ok(signing
            .filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)))
            .collect())
    }
}

const INCOMPLETE: &str = "it needs the claims exp, iss, aud and sub";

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
