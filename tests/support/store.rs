//! A store that outlives proxies: a SQLite file, or a PostgreSQL server of the test's own.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use super::{Proxy, run};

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

    pub fn start(&self) {
        let options = format!("-h '' -k {}", self.folder.path().display());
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
        let owner = self.folder.path().metadata().unwrap();
        let mut command = Command::new(newest.join("bin").join(name));
        command.current_dir(&self.folder).env("PGDATA", "data").uid(owner.uid()).gid(owner.gid());
        command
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
