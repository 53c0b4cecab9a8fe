//! `[limits]` and `[shutdown]`: how much the proxy takes on, and how long it waits.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::schema;

/// Limits on sizes, connections and waiting times.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest request body, part fetched by URL, document's text or converted file. Default: "32MiB", or "128MiB" if an agent has `max_inline`.
    #[serde(rename = "body")]
    #[schemars(with = "Option<schema::Size>")]
    given_body: Option<ByteSize>,
    #[serde(skip)]
    pub body: ByteSize,
    /// The largest non-streaming reply from an agent, or event of a stream.
    #[schemars(with = "schema::Size")]
    pub reply: ByteSize,
    /// The total size of large bodies in memory; at least `body`. Default: "1GiB", or `body` if larger.
    #[schemars(with = "Option<schema::Size>")]
    buffered: Option<ByteSize>,
    /// The most open connections plus HTTP/2 streams on the traffic listener.
    pub connections: usize,
    /// The most parts in one message.
    pub parts: usize,
    /// The longest audio clip to transcode or convert.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub audio: Duration,
    /// The largest image to transcode or convert, as its width times its height.
    pub image_pixels: u64,
    /// The total size of decoded images and audio in memory. Default: "768MiB", or what the largest allowed one needs.
    #[schemars(with = "Option<schema::Size>")]
    decoded: Option<ByteSize>,
    /// The most scanned pages read in one document, and the most pages of a TIFF. 0 skips scans in documents.
    pub pages: usize,
    /// The largest uncompressed size of one Office or OpenDocument file.
    #[schemars(with = "schema::Size")]
    pub unpacked: ByteSize,
    /// The non-public hosts that parts may be fetched from, and notifications posted to: names or addresses, with no scheme, port or path.
    pub fetch_hosts: Vec<String>,
    /// The time limit for fetching one part given by URL, including redirects.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub fetch_timeout: Duration,
    /// The total size of the push notifications that wait for their callers' webhooks.
    #[schemars(with = "schema::Size")]
    pub notifications: ByteSize,
    /// How long a push notification is tried again.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub notification_retry: Duration,
    /// The longest pause while a request body arrives.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub read_timeout: Duration,
    /// How long a caller may leave a reply unread.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub write_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            given_body: None,
            body: ByteSize::mib(32),
            reply: ByteSize::mib(128),
            buffered: None,
            connections: 20_000,
            parts: 1024,
            audio: Duration::from_secs(600),
            image_pixels: 64_000_000,
            decoded: None,
            pages: 50,
            unpacked: ByteSize::mib(256),
            fetch_hosts: Vec::new(),
            fetch_timeout: Duration::from_secs(30),
            notifications: ByteSize::gib(1),
            notification_retry: Duration::from_secs(24 * 3600),
            read_timeout: Duration::from_secs(30),
            write_timeout: Duration::from_secs(60),
        }
    }
}

impl Limits {
    pub(super) fn resolve(&mut self, hands_over_files: bool) {
        self.body = self.given_body.unwrap_or(if hands_over_files {
            ByteSize::mib(128)
        } else {
            self.body
        });
    }

    /// The bytes of all the bodies that are held at once.
    pub fn buffered(&self) -> ByteSize {
        self.buffered.unwrap_or(ByteSize::gib(1).max(self.body))
    }

    /// The bytes of all the pictures and sound that are held decoded at once. By default there is
    /// room for the largest picture and the longest clip that the other limits let in.
    pub fn decoded(&self) -> ByteSize {
        let (picture, clip) =
            (self.image_pixels.saturating_mul(12), self.audio.as_secs().saturating_mul(64_000));
        self.decoded.unwrap_or(ByteSize::mib(768).max(ByteSize(picture.max(clip))))
    }

    pub(super) fn check(&self) -> Result<()> {
        let zeroes = [
            ("body", self.body.0 == 0),
            ("reply", self.reply.0 == 0),
            ("connections", self.connections == 0),
            ("parts", self.parts == 0),
            ("audio", self.audio.is_zero()),
            ("image_pixels", self.image_pixels == 0),
            ("decoded", self.decoded().0 == 0),
            ("unpacked", self.unpacked.0 == 0),
            ("fetch_timeout", self.fetch_timeout.is_zero()),
            ("notifications", self.notifications.0 == 0),
            ("read_timeout", self.read_timeout.is_zero()),
            ("write_timeout", self.write_timeout.is_zero()),
        ];
        for (key, is_zero) in zeroes {
            ensure!(!is_zero, "limits.{key} must be more than zero");
        }
        ensure!(
            self.buffered() >= self.body,
            "limits.buffered must be at least limits.body, which is {}",
            self.body
        );
        for host in &self.fetch_hosts {
            ensure!(
                host.parse::<std::net::IpAddr>().is_ok() || url::Host::parse(host).is_ok(),
                "limits.fetch_hosts: {host:?} is not a host name or address; leave out the scheme, port and path"
            );
        }
        Ok(())
    }
}

/// The timing of a graceful shutdown.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// How long new connections are still accepted after the readiness check starts failing. It may be "0s".
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub delay: Duration,
    /// How long open calls and streams have to finish after `delay`. It may be "0s".
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub drain: Duration,
}

impl Default for Shutdown {
    /// With the flush that follows, within the 30 s that Kubernetes allows by default.
    fn default() -> Self {
        Self { delay: Duration::ZERO, drain: Duration::from_secs(25) }
    }
}
