//! One configured HTTP service.

use std::time::{Duration, Instant};

use bytes::Bytes;
use bytesize::ByteSize;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};
use url::Url;

use super::failure::Failure;
use super::path;
use super::slots::Slots;
use crate::config::{Secret, ServiceConfig};
use crate::net::body::{self, ReadError, Room};
use crate::net::cache::Cache;
use crate::net::client::{Address, Client};
use crate::net::connector::Connector;
use crate::net::headers::JSON;

const MAX_BODY: ByteSize = ByteSize::mib(1);
const CACHE_BYTES: usize = 16 << 20;

/// Who calls, and for which message.
pub struct Asker<'a> {
    pub policy: &'a str,
    pub is_shadow: bool,
    /// Those that tie the call to its message and its trace.
    pub headers: HeaderMap,
}

pub struct Service {
    pub config: ServiceConfig,
    client: Client,
    credentials: HeaderMap,
    slots: Slots,
    /// Each reply with the time at which it came.
    cache: Cache<(Instant, (u16, String))>,
}

impl Service {
    pub fn new(config: &ServiceConfig, shared: &Connector) -> anyhow::Result<Self> {
        let roots = config.ca.as_ref().map(|authority| authority.roots()).transpose()?;
        Ok(Self {
            client: Client::new(shared.trusting(roots)?),
            credentials: config.headers()?,
            slots: Slots::new(64),
            cache: Cache::new(CACHE_BYTES),
            config: config.clone(),
        })
    }

    /// The status and the body of the reply.
    pub async fn call(
        &self,
        path: &str,
        body: Option<&str>,
        Asker { policy, is_shadow, mut headers }: Asker<'_>,
    ) -> Result<(u16, String), Failure> {
        if self.config.policies.as_ref().is_some_and(|names| !names.iter().any(|it| it == policy)) {
            return Err(format!("does not list {policy} in its `policies`").into());
        }
        let url = path::under(&self.config.url, path).map_err(str::to_owned)?;
        if body.is_some_and(|it| {
            it.len() as u64 > MAX_BODY.0 || serde_json::from_str::<IgnoredAny>(it).is_err()
        }) {
            return Err(format!("takes a body of JSON, of at most {MAX_BODY}").into());
        }
        let key = Sha256::digest(serde_json::json!([policy, path, body]).to_string()).into();
        if let Some((at, reply)) = self.cache.get(&key)
            && Some(at.elapsed()) < self.config.cache
        {
            return Ok(reply);
        }

        let _slot = self.slots.take(is_shadow)?;
        if is_shadow {
            headers.insert("modalgate-shadow", HeaderValue::from_static("true"));
        }
        headers.extend(self.credentials.clone());
        let body = body.map(|it| Bytes::from(it.to_owned()));
        let (status, reply) =
            exchange(&self.client, &url, headers, body, MAX_BODY, self.config.timeout).await?;
        let reply = (status, without_secrets(&reply, self.config.secrets()));
        // A service may treat a shadow otherwise, so what it tells one is not for live policies.
        if self.config.cache.is_some() && (200..300).contains(&status) && !is_shadow {
            self.cache.put(key, (Instant::now(), reply.clone()), reply.1.len());
        }
        Ok(reply)
    }
}

/// A POST of JSON, or with no body a GET. It follows no redirect.
pub(super) async fn exchange(
    client: &Client,
    url: &Url,
    mut headers: HeaderMap,
    body: Option<Bytes>,
    most: ByteSize,
    timeout: Duration,
) -> Result<(u16, Bytes), String> {
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let method = body.as_ref().map_or(Method::GET, |_| Method::POST);
    headers.extend(body.as_ref().map(|_| (CONTENT_TYPE, JSON)));
    let late = || format!("gave no reply within {}", humantime::format_duration(timeout));
    let exchange = async {
        let address = Address::new(url).map_err(|error| error.to_string())?;
        let response = client.send(method, &address, headers, body.as_slice()).await;
        let (head, mut body) = response.map_err(|error| error.to_string())?.into_parts();
        match body::read(&mut body, most.0, Room::Unlimited, timeout).await {
            Ok(reply) => Ok((head.status.as_u16(), reply)),
            Err(ReadError::TooLarge | ReadError::NoRoom) => {
                Err(format!("gave a reply larger than the limit of {most}"))
            }
            Err(ReadError::Stalled) => Err(late()),
            Err(ReadError::Broken(cause)) => Err(format!("broke off the connection: {cause}")),
        }
    };
    tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| Err(late()))
}

/// Servers quote a token that they refuse, and some echo every header, in JSON or in a URL.
pub(super) fn without_secrets<'a>(
    reply: &[u8],
    secrets: impl Iterator<Item = &'a Secret>,
) -> String {
    // What stands before a space is a scheme, such as `Token`.
    let secrets = secrets.filter_map(|secret| secret.expose().rsplit(' ').next());
    let spellings = secrets.flat_map(|secret| {
        let encoded = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        [
            secret.to_owned(),
            secret.replace('/', r"\/"),
            secret.replace('=', r"\u003d"),
            secret.replace('+', r"\u002B"),
            encoded,
        ]
    });
    spellings
        .fold(String::from_utf8_lossy(reply).into_owned(), |text, it| text.replace(&it, "[secret]"))
}
