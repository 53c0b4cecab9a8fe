//! Gets bearer tokens with OAuth's client credentials grant, and keeps them fresh.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use tokio::sync::Mutex;
use url::form_urlencoded;

use super::body::{self, Room};
use super::outbound;
use crate::config::{OAuthConfig, Token};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: u64 = 64 << 10;

/// For a server that states none.
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The shares of its lifetime after which a token is renewed, and after which it is no longer sent.
const RENEW_AFTER: f64 = 0.75;
const USE_UNTIL: f64 = 0.95;

/// After a failure, the pause doubles from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

/// How long a token is kept that was refused just as the one before it was.
const REFUSED_PAUSE: Duration = Duration::from_secs(10);

pub struct OAuth {
    config: OAuthConfig,
    client: reqwest::Client,
    current: ArcSwapOption<Grant>,
    /// Held during a fetch, so that calls share one.
    failure: Arc<Mutex<Option<Failure>>>,
}

struct Failure {
    cause: String,
    at: Instant,
    pause: Duration,
}

pub struct Grant {
    header: HeaderValue,
    asked_at: Instant,
    lifetime: Duration,
    /// Whether it replaces one that was refused, and has yet to be accepted itself.
    is_on_trial: AtomicBool,
    is_refused: AtomicBool,
}

impl OAuth {
    /// None unless the token comes from an OAuth server.
    pub fn of(token: &Option<Token>) -> anyhow::Result<Option<Arc<Self>>> {
        let Some(Token::OAuth { oauth }) = token else { return Ok(None) };
        Ok(Some(Arc::new(Self {
            config: OAuthConfig::clone(oauth),
            client: outbound::client().timeout(TIMEOUT).build()?,
            current: ArcSwapOption::empty(),
            failure: Arc::default(),
        })))
    }

    /// The last one that it got.
    pub fn latest(&self) -> Option<Arc<Grant>> {
        self.current.load_full()
    }

    /// Only a call that finds no usable token waits. The error holds no secret, and follows the name of what was called.
    pub async fn grant(self: &Arc<Self>) -> Result<Arc<Grant>, String> {
        let usable = self.latest().filter(|it| it.lasts(USE_UNTIL));
        if let Some(grant) = usable.clone().filter(|it| it.lasts(RENEW_AFTER)) {
            return Ok(grant);
        }
        let (this, lock) = (self.clone(), self.failure.clone());
        let turn = match (lock.clone().try_lock_owned(), &usable) {
            (Ok(turn), _) => turn,
            (Err(_), Some(grant)) => return Ok(grant.clone()),
            (Err(_), None) => lock.lock_owned().await,
        };
        // A task of its own, since others wait for it even if this call ends.
        let renewed = tokio::spawn(async move { this.renew(&mut *{ turn }).await });
        match usable {
            Some(grant) => Ok(grant),
            None => renewed.await.map_err(|it| it.to_string())?,
        }
    }

    async fn renew(&self, failure: &mut Option<Failure>) -> Result<Arc<Grant>, String> {
        let before = self.latest();
        if let Some(grant) = before.clone().filter(|it| it.lasts(RENEW_AFTER)) {
            return Ok(grant);
        }
        if let Some(failure) = failure.as_ref().filter(|it| it.at.elapsed() < it.pause) {
            return Err(failure.cause.clone());
        }
        match self.fetch().await {
            Ok(grant) => {
                let was_refused = before.is_some_and(|it| it.is_refused.load(Ordering::Relaxed));
                let grant = Arc::new(Grant { is_on_trial: was_refused.into(), ..grant });
                self.current.store(Some(grant.clone()));
                *failure = None;
                Ok(grant)
            }
            Err(error) => {
                let server = self.config.token_url.origin().ascii_serialization();
                tracing::warn!(server, error, "cannot get an OAuth token");
                let pause = failure.as_ref().map_or(PAUSES[0], |it| PAUSES[1].min(it.pause * 2));
                let cause = format!("cannot be called, since its OAuth server {error}");
                *failure = Some(Failure { cause: cause.clone(), at: Instant::now(), pause });
                Err(cause)
            }
        }
    }

    async fn fetch(&self) -> Result<Grant, String> {
        let asked_at = Instant::now();
        let response = self.request().send().await;
        let response = response.map_err(|it| format!("is unreachable: {}", outbound::cause(it)))?;
        let (status, mut reply) = (response.status(), reqwest::Body::from(response));
        let reply = body::read(&mut reply, MAX_REPLY_BYTES, Room::Unlimited, TIMEOUT).await;
        let reply: Value = serde_json::from_slice(&reply.unwrap_or_default()).unwrap_or_default();
        if !status.is_success() {
            // Its own words may quote the secret, and the standard's codes do not.
            let prefixes = ["invalid_", "unauthorized_", "unsupported_", "access_"];
            let code = reply["error"].as_str().filter(|code| {
                code.bytes().all(|it| it.is_ascii_lowercase() || it == b'_')
                    && prefixes.iter().any(|it| code.starts_with(it))
            });
            let code = code.map(|it| format!(" ({it:.40})")).unwrap_or_default();
            return Err(format!("answered HTTP {status}{code}"));
        }
        let token = reply["access_token"].as_str().filter(|it| !it.is_empty());
        let header = token.and_then(|it| HeaderValue::try_from(format!("Bearer {it}")).ok());
        let mut header = header.ok_or("gave no `access_token`")?;
        header.set_sensitive(true);
        // Microsoft's first endpoint writes it as a string.
        let seconds = &reply["expires_in"];
        let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok());
        let lifetime = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
        let lifetime = lifetime.filter(|it| !it.is_zero()).unwrap_or(USUAL_LIFETIME);
        let (is_on_trial, is_refused) = Default::default();
        Ok(Grant {
            header,
            asked_at,
            lifetime: lifetime.min(LONGEST_LIFETIME),
            is_on_trial,
            is_refused,
        })
    }

    fn request(&self) -> reqwest::RequestBuilder {
        let OAuthConfig { token_url, client_id, client_secret, scope, params, secret_in_body } =
            &self.config;
        let client = [client_id.expose(), client_secret.expose()];
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials").extend_pairs(params);
        form.extend_pairs(scope.iter().map(|scope| ("scope", scope)));
        let mut request = self.client.post(token_url.as_str()).header(ACCEPT, "application/json");
        if *secret_in_body {
            form.extend_pairs(["client_id", "client_secret"].into_iter().zip(client));
        } else {
            let [id, secret] =
                client.map(|it| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes())));
            request = request.basic_auth(id, Some(secret));
        }
        request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.finish())
    }
}

impl Grant {
    fn lasts(&self, share: f64) -> bool {
        !self.is_refused.load(Ordering::Relaxed)
            && self.asked_at.elapsed() < self.lifetime.mul_f64(share)
    }

    pub fn authorize(&self, headers: &mut HeaderMap) {
        headers.insert(AUTHORIZATION, self.header.clone());
    }

    pub fn secret(&self) -> &str {
        self.header.to_str().unwrap_or_default().trim_start_matches("Bearer ")
    }

    /// Takes in the status that a request with it got, and says whether a new token may do better.
    /// A server does not act on a request whose token it refuses, so that one may be sent again.
    pub fn is_stale(&self, status: StatusCode) -> bool {
        if status != StatusCode::UNAUTHORIZED {
            self.is_on_trial.store(false, Ordering::Relaxed);
            return false;
        }
        let is_hopeless =
            self.is_on_trial.load(Ordering::Relaxed) && self.asked_at.elapsed() < REFUSED_PAUSE;
        self.is_refused.fetch_or(!is_hopeless, Ordering::Relaxed);
        !is_hopeless
    }
}

/// A token for a table that has an OAuth client.
pub async fn grant(oauth: &Option<Arc<OAuth>>) -> Result<Option<Arc<Grant>>, String> {
    match oauth {
        Some(oauth) => Box::pin(oauth.grant()).await.map(Some),
        None => Ok(None),
    }
}
