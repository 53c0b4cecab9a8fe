//! One configured HTTP service.

use std::time::Instant;

use bytes::Bytes;
use bytesize::ByteSize;
use http::{HeaderMap, HeaderValue};
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use super::endpoint::Endpoint;
use super::failure::Failure;
use super::path;
use super::slots::Slots;
use crate::config::ServiceConfig;
use crate::net::cache::Cache;
use crate::net::connector::Connector;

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
    endpoint: Box<Endpoint>,
    slots: Slots,
    /// Each reply with the time at which it came.
    cache: Cache<(Instant, (u16, String))>,
}

impl Service {
    pub fn new(config: &ServiceConfig, shared: &Connector) -> anyhow::Result<Self> {
        let roots = config.ca.as_ref().map(|authority| authority.roots()).transpose()?;
        Ok(Self {
            endpoint: Endpoint::new(shared.trusting(roots)?, config.headers()?, &config.token)?,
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
        let body = body.map(|it| Bytes::from(it.to_owned()));
        let answer =
            self.endpoint.exchange(&url, headers, body, MAX_BODY, self.config.timeout).await?;
        let reply = (answer.status, answer.text_without(self.config.secrets()));
        // A service may treat a shadow otherwise, so what it tells one is not for live policies.
        if self.config.cache.is_some() && (200..300).contains(&answer.status) && !is_shadow {
            self.cache.put(key, (Instant::now(), reply.clone()), reply.1.len());
        }
        Ok(reply)
    }
}
