//! `[limits]` and `[shutdown]`: how much the proxy takes on, and how long it waits.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub body: ByteSize,
    pub reply: ByteSize,
    buffered: Option<ByteSize>,
    pub connections: usize,
    pub parts: usize,
    #[serde(with = "humantime_serde")]
    pub audio: Duration,
    pub image_pixels: u64,
    decoded: Option<ByteSize>,
    pub pages: usize,
    pub unpacked: ByteSize,
    pub fetch_hosts: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub fetch_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub read_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub write_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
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
            read_timeout: Duration::from_secs(30),
            write_timeout: Duration::from_secs(60),
        }
    }
}

impl Limits {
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

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// How long new connections are still taken, while a load balancer notices the failing readiness.
    #[serde(with = "humantime_serde")]
    pub delay: Duration,
    #[serde(with = "humantime_serde")]
    pub drain: Duration,
}

impl Default for Shutdown {
    /// With the flush that follows, within the 30 s that Kubernetes allows by default.
    fn default() -> Self {
        Self { delay: Duration::ZERO, drain: Duration::from_secs(25) }
    }
}
