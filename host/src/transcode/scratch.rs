//! A temporary folder that does not outlast its process, however that ends.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub struct Scratch {
    folder: TempDir,
    /// It removes the folder when its input ends, which is at the latest when this process dies.
    sweeper: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut sweeper = Command::new("/bin/sh");
        sweeper.args(["-c", r#"read -r _; command -p rm -rf -- "$0""#]).arg(folder.path());
        sweeper.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, a signal to the proxy's does not reach it.
        let sweeper = sweeper.process_group(0).spawn().context("cannot start /bin/sh")?;
        Ok(Self { folder, sweeper })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.sweeper.wait();
    }
}
