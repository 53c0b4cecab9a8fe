//! Connections, and the schema's migrations.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyPool, Connection, SqlSafeStr};
use tokio::sync::OnceCell;

use crate::config::StoreLocation;

/// A released migration is never edited, since its checksum is in every store. Add another.
const MIGRATIONS: [(&str, &str); 4] = [
    ("records", include_str!("migrations/0001_records.sql")),
    ("packed decisions", include_str!("migrations/0002_packed_decisions.sql")),
    ("guards", include_str!("migrations/0003_guards.sql")),
    ("state", include_str!("migrations/0004_state.sql")),
];

/// For PostgreSQL. The number is "modalgat" in ASCII.
const MIGRATION_LOCK: &str = "SELECT pg_advisory_xact_lock(7885631842142347636)::text";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// For work that a request or a poll waits on. Reports may take as long as they need.
const PROMPT: Duration = Duration::from_secs(10);

/// A commit is on disk when it returns, and readers do not block the writer.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

#[derive(Debug, Clone, thiserror::Error)]
#[error("the store is unavailable: {0}")]
pub struct Error(pub(super) String);

pub type Result<T> = std::result::Result<T, Error>;

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self(match error {
            sqlx::Error::PoolTimedOut => format!("no connection within {CONNECT_TIMEOUT:?}"),
            other => other.to_string(),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Serve,
    /// Leaves everything as it is: nothing is created, migrated or cached.
    Check,
}

pub struct Database {
    /// For lookups and polls, which must not queue behind reports.
    lookups: AnyPool,
    reports: AnyPool,
    /// SQLite takes one writer at a time, and queueing here beats its sleeping and retrying.
    writes: AnyPool,
    folder: Option<PathBuf>,
    migrated: OnceCell<()>,
}

impl Database {
    pub fn open(location: &StoreLocation, purpose: Purpose) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let (url, folder) = match location {
            StoreLocation::Postgres(url) => (url.to_string(), None),
            StoreLocation::Sqlite(file) => {
                let url = url::Url::from_file_path(file)
                    .map_err(|()| anyhow!("store.url has no usable path"))?;
                let mode = if purpose == Purpose::Serve { "rwc" } else { "rw" };
                (format!("sqlite://{}?mode={mode}", url.path()), file.parent().map(PathBuf::from))
            }
        };
        let is_sqlite = folder.is_some();
        let pool = |size: u32| {
            let options =
                AnyPoolOptions::new().max_connections(size).acquire_timeout(CONNECT_TIMEOUT);
            let options = match is_sqlite {
                true => options.test_before_acquire(false).after_connect(|connection, _| {
                    Box::pin(async move {
                        sqlx::raw_sql(SQLITE_SETTINGS).execute(connection).await.map(drop)
                    })
                }),
                false => options,
            };
            options.connect_lazy(&url).context("store.url")
        };
        let writes = pool(if is_sqlite { 1 } else { 4 })?;
        let migrated = OnceCell::new_with((purpose == Purpose::Check).then_some(()));
        Ok(Self { lookups: pool(4)?, reports: pool(4)?, writes, folder, migrated })
    }

    pub async fn lookups(&self) -> Result<&AnyPool> {
        self.migrate().await.map(|()| &self.lookups)
    }

    pub async fn reports(&self) -> Result<&AnyPool> {
        self.migrate().await.map(|()| &self.reports)
    }

    pub async fn writes(&self) -> Result<&AnyPool> {
        self.migrate().await.map(|()| &self.writes)
    }

    async fn migrate(&self) -> Result<()> {
        let migrate = || async {
            if let Some(folder) = &self.folder {
                let made = tokio::fs::create_dir_all(folder).await;
                made.map_err(|error| {
                    Error(format!("cannot create {}: {error}", folder.display()))
                })?;
            }
            let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
                Migration::new(
                    version,
                    name.into(),
                    MigrationType::Simple,
                    sql.into_sql_str(),
                    false,
                )
            });
            // Detached, so that an attempt which is cut short takes its lock with it.
            let mut connection = self.writes.acquire().await?.detach();
            let mut migrator = Migrator::with_migrations(migrations.collect());
            let explain = |error| match error {
                MigrateError::VersionMissing(_) => {
                    Error("a newer modalgate has upgraded it".into())
                }
                other => Error(other.to_string()),
            };
            if self.folder.is_some() {
                return migrator.run_direct(None, &mut connection, false).await.map_err(explain);
            }
            // The migrator's own lock is a session's, which a pooler would leave on a shared connection.
            let mut transaction = connection.begin().await?;
            sqlx::raw_sql(MIGRATION_LOCK).execute(&mut *transaction).await?;
            migrator
                .set_locking(false)
                .run_direct(None, &mut *transaction, false)
                .await
                .map_err(explain)?;
            Ok(transaction.commit().await?)
        };
        self.migrated.get_or_try_init(migrate).await.copied()
    }
}

/// Bounds work on a connection whose other end may have vanished without a word.
pub async fn promptly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let done = tokio::time::timeout(PROMPT, work).await;
    done.unwrap_or_else(|_| Err(Error(format!("no answer within {PROMPT:?}"))))
}
