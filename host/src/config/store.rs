//! `[store]`: where records are kept, and for how long.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::schema;
use super::secret::Setting;

/// The database that holds the decision log, experiment results, pushed policies and their state.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    /// A `sqlite://` or `postgres://` URL, as a string or a secret. Default: `"sqlite://.modalgate/state.db"`.
    pub(super) url: Setting,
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
            retention: Duration::from_secs(30 * 24 * 3600),
            location: StoreLocation::default(),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum StoreLocation {
    Sqlite(PathBuf),
    /// A URL, which may hold a password.
    Postgres(url::Url),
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
            Self::Postgres(url) => {
                write!(formatter, "PostgreSQL at {}", url.host_str().unwrap_or("its socket"))
            }
        }
    }
}

impl StoreConfig {
    pub(super) fn resolve(&mut self, base: &Path) -> Result<()> {
        ensure!(self.retention >= Duration::from_secs(1), "store.retention must be at least 1s");
        let url = self.url.expose();
        self.location = match (url.split_once("://"), url.parse()) {
            (Some(("sqlite", file)), _) if !file.is_empty() => {
                StoreLocation::Sqlite(base.join(file.split('?').next().unwrap_or(file)))
            }
            (Some(("postgres" | "postgresql", _)), Ok(url)) => StoreLocation::Postgres(url),
            _ => bail!("store.url must be sqlite://FILE or a postgres:// URL"),
        };
        Ok(())
    }
}
