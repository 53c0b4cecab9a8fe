//! Fetches a part that is given by URL, without letting callers reach private addresses.

use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use reqwest::Response;
use url::Url;

use super::error::Error;
use crate::config::Limits;
use crate::net::body::{self, ReadError, Room};
use crate::net::guard::GuardedClient;
use crate::net::outbound;

const MAX_REDIRECTS: usize = 5;

pub struct Fetcher {
    client: GuardedClient,
    most_bytes: ByteSize,
    buffered: ByteSize,
    timeout: Duration,
}

impl Fetcher {
    pub fn new(limits: &Limits) -> Self {
        Self {
            client: GuardedClient::new(&limits.fetch_hosts),
            most_bytes: limits.body,
            buffered: limits.buffered(),
            timeout: limits.fetch_timeout,
        }
    }

    /// The content, and the `Content-Type` that it is served with.
    pub async fn fetch(&self, url: &str) -> Result<(Bytes, Option<String>), Error> {
        let fetch = async {
            let response = self.follow(url).await.map_err(Error::Fetch)?;
            let served = response.headers().get("content-type").and_then(|it| it.to_str().ok());
            let served = served.map(String::from);
            Ok((download(response, self.most_bytes, Some(self.buffered)).await?, served))
        };
        tokio::time::timeout(self.timeout, fetch).await.map_err(|_| {
            let timeout = humantime::format_duration(self.timeout);
            Error::Fetch(format!("it timed out after {timeout} (limits.fetch_timeout)"))
        })?
    }

    async fn follow(&self, url: &str) -> Result<Response, String> {
        let mut url = Url::parse(url).map_err(|error| format!("it is not a URL: {error}"))?;
        for _ in 0..=MAX_REDIRECTS {
            let client = self.client.for_url(&url).await?;
            let response = client.get(url.clone()).send().await.map_err(outbound::cause)?;
            let location =
                response.headers().get("location").and_then(|it| url.join(it.to_str().ok()?).ok());
            match (response.status(), location) {
                (status, Some(location)) if status.is_redirection() => url = location,
                (status, _) if status.is_success() => return Ok(response),
                (status, _) => return Err(format!("the server answered HTTP {status}")),
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }
}

/// A body of at most `most` bytes, which counts as buffered for as long as it is held. It is refused
/// if it would take all bodies past `buffered`. The caller sets the deadline.
pub async fn download(
    response: Response,
    most: ByteSize,
    buffered: Option<ByteSize>,
) -> Result<Bytes, Error> {
    let room = buffered.map_or(Room::Unlimited, |limit| Room::Refuse(limit.0));
    let read = body::read(&mut reqwest::Body::from(response), most.0, room, Duration::MAX).await;
    read.map_err(|error| match error {
        ReadError::TooLarge => Error::Fetch(format!("it is larger than the limit of {most}")),
        ReadError::NoRoom => Error::NoRoom(buffered.unwrap_or_default()),
        ReadError::Stalled => Error::Fetch("it stalled".into()),
        ReadError::Broken(cause) => Error::Fetch(cause),
    })
}
