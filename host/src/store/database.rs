//! Connections, and the schema's migrations.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyPool, Connection, SqlSafeStr};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use super::tunnel::Tunnel;
use crate::config::StoreLocation;

/// A released migration is never edited, since its checksum is in every store. Add another.
const MIGRATIONS: [(&str, &str); 7] = [
    ("records", include_str!("migrations/0001_records.sql")),
    ("packed decisions", include_str!("migrations/0002_packed_decisions.sql")),
    ("guards", include_str!("migrations/0003_guards.sql")),
    ("state", include_str!("migrations/0004_state.sql")),
    ("totals", include_str!("migrations/0005_totals.sql")),
    ("pulled policies", include_str!("migrations/0006_pulled_policies.sql")),
    ("safe defaults", include_str!("migrations/0007_safe_defaults.sql")),
];

/// For PostgreSQL. The number is "modalgat" in ASCII.
const MIGRATION_LOCK: &str = "SELECT pg_advisory_xact_lock(7885631842142347636)::text";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

const MIGRATION_TIMEOUT: Duration = Duration::from_secs(30 * 60);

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
    purpose: Purpose,
    /// Open for as long as the pools are.
    _tunnel: Option<Tunnel>,
    is_migrated: AtomicBool,
    /// A task of its own, since a large store's migration outlasts whoever started it.
    migration: Mutex<Option<JoinHandle<Result<()>>>>,
    /// Held while totals are counted, and while old decisions are indexed.
    pub(super) counting: Mutex<()>,
    pub(super) indexing: Mutex<()>,
}

impl Database {
    pub fn open(location: &StoreLocation, purpose: Purpose) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let mut tunnel = None;
        let (url, folder) = match location {
            StoreLocation::Postgres(postgres) => {
                let opened =
                    postgres.verification.as_ref().map(|it| Tunnel::open(&postgres.url, it));
                tunnel = opened.transpose().context("store.url")?;
                (tunnel.as_ref().map_or(&postgres.url, |it| &it.url).to_string(), None)
            }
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
        Ok(Self {
            lookups: pool(4)?,
            reports: pool(4)?,
            writes,
            folder,
            purpose,
            _tunnel: tunnel,
            is_migrated: (purpose == Purpose::Check).into(),
            migration: Mutex::default(),
            counting: Mutex::default(),
            indexing: Mutex::default(),
        })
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

    /// It takes as long as the store needs, and fails at once if that is down.
    pub async fn migrate(&self) -> Result<()> {
        if self.is_migrated.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut migration = self.migration.lock().await;
        if self.is_migrated.load(Ordering::Acquire) {
            return Ok(());
        }
        let start = || {
            let work = tokio::time::timeout(
                MIGRATION_TIMEOUT,
                migrate(self.writes.clone(), self.folder.clone()),
            );
            tokio::spawn(async {
                work.await.unwrap_or_else(|_| Err(Error("its migration timed out".into())))
            })
        };
        let ended = migration.get_or_insert_with(start).await;
        *migration = None;
        ended.map_err(|error| Error(error.to_string()))??;
        self.is_migrated.store(true, Ordering::Release);
        Ok(())
    }

    /// It changes nothing, but a store that is read-only, locked or down refuses it.
    pub async fn check_writable(&self) -> Result<()> {
        let query = sqlx::query("DELETE FROM policy_events WHERE position < 0");
        promptly(async { Ok(query.execute(self.writes().await?).await.map(drop)?) }).await
    }

    pub(super) fn is_checked(&self) -> bool {
        self.purpose == Purpose::Check
    }

    pub fn is_migrating(&self) -> bool {
        !self.is_migrated.load(Ordering::Acquire)
            && self.migration.try_lock().ok().is_none_or(|it| it.is_some())
    }
}

/// `folder` is SQLite's.
async fn migrate(pool: AnyPool, folder: Option<PathBuf>) -> Result<()> {
    if let Some(folder) = &folder {
        let made = tokio::fs::create_dir_all(folder).await;
        made.map_err(|error| Error(format!("cannot create {}: {error}", folder.display())))?;
    }
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    // Detached, so that an attempt which is cut short takes its lock with it.
    let mut connection = pool.acquire().await?.detach();
    let mut migrator = Migrator::with_migrations(migrations.collect());
    let explain = |error| match error {
        MigrateError::VersionMissing(_) => Error("a newer modalgate has upgraded it".into()),
        other => Error(other.to_string()),
    };
    if folder.is_some() {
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
}

/// Bounds work on a connection whose other end may have vanished without a word.
pub async fn promptly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let done = tokio::time::timeout(PROMPT, work).await;
    done.unwrap_or_else(|_| Err(Error(format!("no answer within {PROMPT:?}"))))
}
