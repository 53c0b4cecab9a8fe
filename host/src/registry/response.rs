//! Reads a registry's answers, within limits.

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use bytesize::ByteSize;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use reqwest::Response;
use serde_json::Value;

use crate::a2a::error::excerpt;
use crate::net::body::cause;

/// For a manifest, a token or an error. The distribution specification lets registries stop there too.
pub const MAX_JSON_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the registry answered HTTP {status}{words}")]
pub struct Refusal {
    pub status: http::StatusCode,
    words: String,
}

/// Only the cause, since a URL that a registry redirects to may hold a signature.
pub fn unreachable(error: reqwest::Error) -> anyhow::Error {
    anyhow!("the registry is unreachable: {}", cause(&error.without_url()))
}

/// The response if it is a success, and else the registry's own words.
pub async fn successful(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = read(response, MAX_JSON_BYTES).await.unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let words = body["errors"][0]["message"].as_str().map(|it| format!(": {}", excerpt(it, 200)));
    Err(Refusal { status, words: words.unwrap_or_default() }.into())
}

pub async fn read(response: Response, most: usize) -> Result<Bytes> {
    match Limited::new(reqwest::Body::from(response), most).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            bail!("the registry sent more than {}", ByteSize(most as u64))
        }
        Err(error) => bail!("the registry broke off: {}", cause(&*error)),
    }
}
