//! A store that outlives proxies: a SQLite file, or a PostgreSQL server of the test's own.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use sqlx::{AnyConnection, Connection};
use tempfile::TempDir;

use super::{Folder, Proxy, free_port, run};

const NOBODY: u32 = 65534;

/// Runs each named `async fn(Store)` as two tests, one on each database.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test] async fn $test() { super::$test(super::Store::sqlite()).await })+
        }
        mod postgres {
            $(#[tokio::test] async fn $test() { super::$test(super::Store::postgres()).await })+
        }
    };
}
pub(crate) use on_both_stores;

pub struct Store {
    pub url: String,
    folder: TempDir,
}

impl Store {
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { url: format!("sqlite://{}/state.db", folder.path().display()), folder }
    }

    /// It listens only on a socket in its own folder, so tests cannot collide on a port.
    pub fn postgres() -> Self {
        let folder = TempDir::new().unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let url = format!("postgres://test@localhost/postgres?host={}", folder.path().display());
        let store = Self { url, folder };
        run(store.tool("initdb").args([
            "--no-sync",
            "--username=test",
            "--encoding=UTF8",
            "--locale=C",
        ]));
        store.start();
        store
    }

    /// One that also listens on the port that it gives, with these `certificates`.
    pub fn postgres_with_tls(certificates: &Folder) -> (Self, u16) {
        let (store, port) = (Self::postgres(), free_port());
        store.stop();
        let owner = store.folder.path().metadata().unwrap().uid();
        for (from, to) in [("cert.pem", "data/server.crt"), ("key.pem", "data/server.key")] {
            let to = store.folder.path().join(to);
            std::fs::copy(certificates.path(from), &to).unwrap();
            std::os::unix::fs::chown(to, Some(owner), None).unwrap();
        }
        store.start_with(&format!("-h 127.0.0.1 -p {port} -l"));
        (store, port)
    }

    /// `sqlite` or `postgres`.
    pub fn kind(&self) -> &str {
        self.url.split_once(':').unwrap().0
    }

    /// Fills a store that no proxy has used from the `sqlite.db` or the `postgres.sql` in `fixture`.
    pub fn load(&self, fixture: &Path) {
        if let Some(file) = self.url.strip_prefix("sqlite://") {
            // Not `copy`, which would keep the permissions of a read-only checkout.
            std::fs::write(file, std::fs::read(fixture.join("sqlite.db")).unwrap()).unwrap();
        } else {
            // On standard input, since the folder's owner may not be able to read the checkout.
            let dump = File::open(fixture.join("postgres.sql")).unwrap();
            let flags = ["--no-psqlrc", "--set=ON_ERROR_STOP=1", &self.url];
            run(self.tool("psql").args(flags).stdin(dump));
        }
    }

    pub async fn connect(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        AnyConnection::connect(&self.url).await.unwrap()
    }

    /// Keeps every other writer out of SQLite, until it is dropped.
    pub async fn lock(&self) -> AnyConnection {
        let mut connection = self.connect().await;
        sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut connection).await.unwrap();
        connection
    }

    pub fn start(&self) {
        self.start_with("-h ''");
    }

    fn start_with(&self, options: &str) {
        let options = format!("{options} -k {}", self.folder.path().display());
        run(self.tool("pg_ctl").args(["start", "--log=log", "-o", &options]));
    }

    /// As in a crash, with no goodbye to its clients.
    pub fn stop(&self) {
        run(self.tool("pg_ctl").args(["stop", "--mode=immediate"]));
    }

    /// PostgreSQL will not run as root, so its tools run as the folder's owner.
    fn tool(&self, name: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").expect("run scripts/test");
        let newest = versions.map(|it| it.unwrap().path()).max().unwrap();
        let mut command = Command::new(newest.join("bin").join(name));
        self.as_owner(&mut command).env("PGDATA", "data");
        command
    }

    /// Makes a program run in the store's folder, as its owner.
    pub fn as_owner<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let owner = self.folder.path().metadata().unwrap();
        command.current_dir(&self.folder).uid(owner.uid()).gid(owner.gid())
    }

    /// `config` with this store.
    pub fn config(&self, config: &str) -> String {
        format!("store.url = {:?}\n{config}", self.url)
    }

    /// A new replica on this store.
    pub async fn proxy(&self, config: &str) -> Proxy {
        Proxy::start(&self.config(config)).await
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.folder.path().join("data/postmaster.pid").exists() {
            self.stop();
        }
    }
}
