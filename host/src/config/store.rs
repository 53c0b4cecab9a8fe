//! `[store]`: where records are kept, and for how long.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::postgres::PostgresUrl;
use super::schema;
use super::secret::{Secret, Setting};

/// The database that holds the decision log, experiment results, pushed policies and their state.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    /// A `sqlite://` or `postgres://` URL, as a string or a secret. Default: `"sqlite://.modalgate/state.db"`.
    pub(super) url: Setting,
    /// A secret that encrypts the secrets in policies' state. Default: a key file beside a SQLite store, or PostgreSQL's password.
    pub(super) key: Option<Secret>,
    /// How long records are kept; at least "1s".
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub retention: Duration,
    #[serde(skip)]
    pub location: StoreLocation,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            url: Setting::Plain("sqlite://.modalgate/state.db".into()),
            key: None,
            retention: Duration::from_secs(30 * 24 * 3600),
            location: StoreLocation::default(),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum StoreLocation {
    Sqlite(PathBuf),
    /// One for each host. It is never empty.
    Postgres(Vec<PostgresUrl>),
}

impl StoreLocation {
    /// Whether it is a file that the first `serve` has yet to create.
    pub fn is_unmade(&self) -> bool {
        matches!(self, Self::Sqlite(file) if !file.exists())
    }
}

impl Default for StoreLocation {
    fn default() -> Self {
        Self::Sqlite(PathBuf::new())
    }
}

impl std::fmt::Debug for StoreLocation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(file) => write!(formatter, "{}", file.display()),
            Self::Postgres(it) => {
                write!(formatter, "PostgreSQL at {}", it[0].url.host_str().unwrap_or("its socket"))
            }
        }
    }
}

/// `path` under `base`. Until there is a `.modalgate` there, `MODALGATE_DATA` may name a directory to
/// use in its place, since a container's configuration is often read-only.
pub(super) fn data_path(base: &Path, path: &Path) -> PathBuf {
    let elsewhere =
        std::env::var_os("MODALGATE_DATA").filter(|_| !base.join(".modalgate").exists());
    match elsewhere.zip(path.strip_prefix(".modalgate").ok()) {
        Some((folder, rest)) => base.join(folder).join(rest),
        None => base.join(path),
    }
}

impl StoreConfig {
    /// What all replicas know and the database's files do not: `key`, or else PostgreSQL's password.
    pub fn passphrase(&self) -> Option<String> {
        let password = || match &self.location {
            StoreLocation::Postgres(it) => it[0].password(),
            StoreLocation::Sqlite(_) => None,
        };
        self.key.as_ref().map(|it| it.expose().to_owned()).or_else(password)
    }

    pub(super) fn resolve(&mut self, base: &Path) -> Result<()> {
        ensure!(self.retention >= Duration::from_secs(1), "store.retention must be at least 1s");
        let url = self.url.expose();
        self.location = match url.split_once("://") {
            Some(("sqlite", file)) if !file.is_empty() => StoreLocation::Sqlite(data_path(
                base,
                file.split('?').next().unwrap_or(file).as_ref(),
            )),
            Some(("postgres" | "postgresql", _)) => {
                StoreLocation::Postgres(PostgresUrl::parse(url).context("store.url")?)
            }
            _ => bail!("store.url must be sqlite://FILE or a postgres:// URL"),
        };
        Ok(())
    }
}
