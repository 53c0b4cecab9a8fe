//! Fetches a part that is given by URL, without letting callers reach private addresses.

mod guard;

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use bytesize::ByteSize;
use reqwest::{Client, Response};
use tokio::sync::OnceCell;
use url::Url;

use super::Error;
use crate::a2a::media;
use crate::config::Limits;
use guard::Guard;

const MAX_REDIRECTS: usize = 5;

pub struct Fetcher {
    guard: Arc<Guard>,
    /// Made on first use, since it reads the system's certificates.
    client: OnceCell<Client>,
    most_bytes: u64,
    timeout: Duration,
}

impl Fetcher {
    pub fn new(limits: &Limits) -> Self {
        let guard = Arc::new(Guard::new(&limits.fetch_hosts));
        Self {
            guard,
            client: OnceCell::new(),
            most_bytes: limits.body.0,
            timeout: limits.fetch_timeout,
        }
    }

    /// The content must be what the policy was told, which is `media_type`.
    pub async fn fetch(&self, url: &str, media_type: &str) -> Result<Bytes, Error> {
        let content =
            tokio::time::timeout(self.timeout, self.follow(url)).await.unwrap_or_else(|_| {
                Err(format!(
                    "it timed out after {} (limits.fetch_timeout)",
                    humantime::format_duration(self.timeout)
                ))
            });
        let content = content.map_err(Error::Fetch)?;
        let head = &content[..content.len().min(media::HEAD_BYTES)];
        media::classify(Some(media_type), None, head)
            .map_err(|it| Error::Unreadable(it.to_string()))?;
        Ok(content)
    }

    async fn follow(&self, url: &str) -> Result<Bytes, String> {
        // A proxy from the environment would resolve names itself, out of the guard's sight.
        let build = || async {
            let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            let client = client.user_agent(concat!("modalgate/", env!("CARGO_PKG_VERSION")));
            client.dns_resolver(self.guard.clone()).build().map_err(cause)
        };
        let client = self.client.get_or_try_init(build).await?;
        let mut url = Url::parse(url).map_err(|error| format!("it is not a URL: {error}"))?;
        for _ in 0..=MAX_REDIRECTS {
            self.guard.check_url(&url)?;
            let response = client.get(url.clone()).send().await.map_err(cause)?;
            let location =
                response.headers().get("location").and_then(|it| url.join(it.to_str().ok()?).ok());
            match (response.status(), location) {
                (status, Some(location)) if status.is_redirection() => url = location,
                (status, _) if status.is_success() => {
                    return read_at_most(response, self.most_bytes).await;
                }
                (status, _) => return Err(format!("the server answered HTTP {status}")),
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }
}

pub async fn read_at_most(mut response: Response, most: u64) -> Result<Bytes, String> {
    let too_large = || format!("it is larger than the limit of {}", ByteSize(most));
    if response.content_length().is_some_and(|length| length > most) {
        return Err(too_large());
    }
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        if (body.len() + chunk.len()) as u64 > most {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

/// The innermost cause, without the URL, whose query may hold a signature.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}
