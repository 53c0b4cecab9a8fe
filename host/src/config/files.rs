//! `[files]`, and the address at which agents reach the proxy for files and webhooks.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::schema;
use super::store::{StoreLocation, data_path};
use super::url::HttpUrl;

/// Where files are kept that go to agents as URLs, because of their `max_inline`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FilesConfig {
    /// A directory, or `s3://BUCKET/PREFIX`. Default: a directory `files` beside the store.
    pub(super) url: Option<String>,
    /// How long an agent can fetch a file, after which it is deleted.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub ttl: Duration,
    /// The total size of the files that are kept.
    #[schemars(with = "schema::Size")]
    pub size: ByteSize,
    #[serde(skip)]
    pub location: FilesLocation,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FilesLocation {
    Folder(PathBuf),
    Bucket { name: String, prefix: String },
}

impl Default for FilesLocation {
    fn default() -> Self {
        Self::Folder(PathBuf::new())
    }
}

impl Default for FilesConfig {
    fn default() -> Self {
        let (ttl, size) = (Duration::from_secs(3600), ByteSize::gib(10));
        Self { url: None, ttl, size, location: FilesLocation::default() }
    }
}

impl FilesConfig {
    pub(super) fn resolve(&mut self, base: &Path, store: &StoreLocation) -> Result<()> {
        ensure!(self.ttl >= Duration::from_secs(1), "files.ttl must be at least 1s");
        let url = self.url.as_deref().map(|it| it.split_once("://").unwrap_or(("file", it)));
        self.location = match (url, store) {
            (None, StoreLocation::Sqlite(file)) => {
                FilesLocation::Folder(file.with_file_name("files"))
            }
            (None, _) => FilesLocation::Folder(data_path(base, ".modalgate/files".as_ref())),
            (Some(("file", folder)), _) if !folder.is_empty() => {
                FilesLocation::Folder(base.join(folder))
            }
            (Some(("s3", path)), _) if !path.is_empty() && !path.starts_with('/') => {
                ensure!(cfg!(feature = "s3"), "files.url: this build lacks the `s3` feature");
                let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
                FilesLocation::Bucket { name: name.into(), prefix: prefix.into() }
            }
            _ => bail!("files.url must be a directory or s3://BUCKET/PREFIX"),
        };
        Ok(())
    }
}

/// The URL of a listener, if an agent at this URL can reach it.
pub(super) fn listener_url(
    mut listen: SocketAddr,
    has_tls: bool,
    agent: &HttpUrl,
) -> Option<HttpUrl> {
    let host = agent.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_here = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    if listen.ip().is_unspecified() {
        listen.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let scheme = if has_tls { "https" } else { "http" };
    format!("{scheme}://{listen}").parse().ok().filter(|_| is_here || !listen.ip().is_loopback())
}
