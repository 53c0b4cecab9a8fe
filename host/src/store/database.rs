//! Connections, and the schema's migrations.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Any, AnyPool, AssertSqlSafe, Connection, Encode, SqlSafeStr, Transaction, Type};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use super::error::{Error, Result, with_timeout};
use super::health::Health;
use super::primary::Primary;
use super::secrets::Secrets;
use super::tunnel::Tunnel;
use crate::config::{StoreConfig, StoreLocation};

/// A released migration is never edited, since its checksum is in every store. Add another.
const MIGRATIONS: [(&str, &str); 10] = [
    ("records", include_str!("migrations/0001_records.sql")),
    ("packed decisions", include_str!("migrations/0002_packed_decisions.sql")),
    ("guards", include_str!("migrations/0003_guards.sql")),
    ("state", include_str!("migrations/0004_state.sql")),
    ("totals", include_str!("migrations/0005_totals.sql")),
    ("pulled policies", include_str!("migrations/0006_pulled_policies.sql")),
    ("safe defaults", include_str!("migrations/0007_safe_defaults.sql")),
    ("blocks", include_str!("migrations/0008_blocks.sql")),
    ("usage", include_str!("migrations/0009_usage.sql")),
    ("webhooks", include_str!("migrations/0010_webhooks.sql")),
];

/// For PostgreSQL. The number is "modalgat" in ASCII.
const MIGRATION_LOCK: &str = "SELECT pg_advisory_xact_lock(7885631842142347636)::text";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

const MIGRATION_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A replica that freezes inside a transaction would hold its locks for as long as it stays frozen. So
/// the server ends a transaction whose client falls silent, and no statement waits long for a lock.
const POSTGRES_BEGIN: &str =
    "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '1s'; SET LOCAL lock_timeout = '3s'";

/// The same for a migration, which may have to wait for another replica's.
const POSTGRES_BEGIN_MIGRATION: &str =
    "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'";

/// A commit is on disk when it returns, and readers do not block the writer.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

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
    /// For what replies wait for, which must not queue behind background work. In SQLite it is `writes`.
    commits: AnyPool,
    pub health: Health,
    pub(super) secrets: Secrets,
    /// These can be long, so they may take only some of the connections for lookups.
    pub(super) feedback_lookups: tokio::sync::Semaphore,
    folder: Option<PathBuf>,
    purpose: Purpose,
    /// Open for as long as the pools are.
    _tunnels: Vec<Tunnel>,
    /// None unless the URL lists several hosts.
    primary: Option<Primary>,
    is_migrated: AtomicBool,
    /// A task of its own, since a large store's migration outlasts whoever started it.
    migration: Mutex<Option<JoinHandle<Result<()>>>>,
    /// Held while an earlier format's decisions are being moved.
    pub(super) old_decisions: Mutex<()>,
}

impl Database {
    pub fn open(config: &StoreConfig, purpose: Purpose) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let mut tunnels = Vec::new();
        let (urls, folder) = match &config.location {
            StoreLocation::Postgres(hosts) => {
                let mut urls = Vec::new();
                for host in hosts {
                    let tunnel = host.verification.as_ref().map(|it| Tunnel::open(&host.url, it));
                    let tunnel = tunnel.transpose().context("store.url")?;
                    urls.push(tunnel.as_ref().map_or(&host.url, |it| &it.url).to_string());
                    tunnels.extend(tunnel);
                }
                (urls, None)
            }
            StoreLocation::Sqlite(file) => {
                let url = url::Url::from_file_path(file)
                    .map_err(|()| anyhow!("store.url has no usable path"))?;
                let mode = if purpose == Purpose::Serve { "rwc" } else { "rw" };
                (
                    vec![format!("sqlite://{}?mode={mode}", url.path())],
                    file.parent().map(PathBuf::from),
                )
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
            options.connect_lazy(&urls[0]).context("store.url")
        };
        let writes = pool(if is_sqlite { 1 } else { 3 })?;
        let (lookups, reports, commits) =
            (pool(4)?, pool(4)?, if is_sqlite { writes.clone() } else { pool(1)? });
        let hosts = urls
            .iter()
            .map(|it| it.parse())
            .collect::<std::result::Result<Vec<_>, _>>()
            .context("store.url")?;
        let pools = [&lookups, &reports, &commits, &writes].map(AnyPool::clone);
        Ok(Self {
            primary: (hosts.len() > 1).then(|| Primary::follow(hosts, pools)),
            lookups,
            reports,
            commits,
            writes,
            health: Health::default(),
            secrets: Secrets::new(config),
            feedback_lookups: tokio::sync::Semaphore::new(2),
            folder,
            purpose,
            _tunnels: tunnels,
            is_migrated: (purpose == Purpose::Check).into(),
            migration: Mutex::default(),
            old_decisions: Mutex::default(),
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

    pub(super) async fn commits(&self) -> Result<&AnyPool> {
        self.migrate().await.map(|()| &self.commits)
    }

    /// Every transaction begins here, so that none can hold up another replica.
    pub(super) async fn begin(&self) -> Result<Transaction<'static, Any>> {
        self.begin_on(self.writes().await?).await
    }

    pub(super) async fn begin_on(&self, pool: &AnyPool) -> Result<Transaction<'static, Any>> {
        Ok(pool
            .begin_with(if self.folder.is_some() { "BEGIN IMMEDIATE" } else { POSTGRES_BEGIN })
            .await?)
    }

    /// Runs a statement for as long as it deletes anything.
    pub(super) async fn delete_all<T: for<'q> Encode<'q, Any> + Type<Any>>(
        &self,
        sql: &str,
        values: &[T],
    ) -> Result<()> {
        loop {
            let query =
                values.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, it| query.bind(it));
            if query.execute(self.writes().await?).await?.rows_affected() == 0 {
                return Ok(());
            }
        }
    }

    /// It takes as long as the store needs, and fails at once if that is down.
    pub async fn migrate(&self) -> Result<()> {
        if let Some(primary) = &self.primary {
            Box::pin(primary.first_search()).await;
        }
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
                work.await
                    .unwrap_or_else(|_| Err(Error::Unavailable("its migration timed out".into())))
            })
        };
        let ended = migration.get_or_insert_with(start).await;
        *migration = None;
        ended.map_err(|error| Error::Unavailable(error.to_string()))??;
        self.is_migrated.store(true, Ordering::Release);
        Ok(())
    }

    /// It leaves nothing behind, but a store that is read-only, full, locked or down refuses it.
    pub async fn check_writable(&self) -> Result<()> {
        with_timeout(async {
            let (mut transaction, id) = (self.begin().await?, super::rows::new_id());
            for sql in [
                "INSERT INTO policy_events (position, event) VALUES (-1 - $1, '')",
                "DELETE FROM policy_events WHERE position = -1 - $1",
            ] {
                sqlx::query(sql).bind(id).execute(&mut *transaction).await?;
            }
            Ok(transaction.commit().await?)
        })
        .await
    }

    pub(super) async fn check_readable(&self) -> Result<()> {
        let query = sqlx::query("SELECT version FROM checkpoint_version");
        with_timeout(async { Ok(query.fetch_all(self.lookups().await?).await.map(drop)?) }).await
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
        made.map_err(|error| {
            Error::Unavailable(format!("cannot create {}: {error}", folder.display()))
        })?;
    }
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    // Detached, so that an attempt which is cut short takes its lock with it.
    let mut connection = pool.acquire().await?.detach();
    let mut migrator = Migrator::with_migrations(migrations.collect());
    let explain = |error| match error {
        MigrateError::VersionMissing(_) => {
            Error::Unavailable("a newer modalgate has upgraded it".into())
        }
        other => Error::Unavailable(other.to_string()),
    };
    if folder.is_some() {
        return migrator.run_direct(None, &mut connection, false).await.map_err(explain);
    }
    // The migrator's own lock is a session's, which a pooler would leave on a shared connection.
    let mut transaction = connection.begin_with(POSTGRES_BEGIN_MIGRATION).await?;
    sqlx::raw_sql(MIGRATION_LOCK).execute(&mut *transaction).await?;
    migrator
        .set_locking(false)
        .run_direct(None, &mut *transaction, false)
        .await
        .map_err(explain)?;
    Ok(transaction.commit().await?)
}
