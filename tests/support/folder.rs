//! A temporary folder in which commands run.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Value, modalgate, outcome_async};

pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, content)| folder.write(name, content));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write(self.0.path(), name, content.as_ref());
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| line.parse().unwrap()).collect()
    }

    /// The arguments are split at spaces.
    pub async fn run(&self, arguments: &str) -> (i32, String, String) {
        run_in(self.0.path(), &Vec::from_iter(arguments.split(' '))).await
    }

    /// The standard output of a command that must succeed.
    pub async fn printed(&self, arguments: &str) -> String {
        let (code, printed, noted) = self.run(arguments).await;
        assert_eq!(code, 0, "{noted}");
        printed
    }

    pub async fn json(&self, arguments: &str) -> Value {
        self.printed(&format!("{arguments} --json")).await.parse().unwrap()
    }

    /// The standard error of a command that must fail.
    pub async fn refusal(&self, arguments: &str) -> String {
        let (code, printed, noted) = self.run(arguments).await;
        assert_eq!(code, 1, "{printed}{noted}");
        noted
    }
}

pub async fn run_in(folder: &Path, arguments: &[&str]) -> (i32, String, String) {
    let mut command = modalgate();
    command.current_dir(folder).args(arguments);
    outcome_async(command).await
}

pub fn write(folder: &Path, name: &str, content: &[u8]) {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}
