//! A policy's project outside the checkout, with the real toolchains on its path.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{in_repository, modalgate, outcome, run};

static ENVIRONMENT: LazyLock<String> = LazyLock::new(|| {
    String::from_utf8(run(&mut Command::new(in_repository("scripts/author-env")))).unwrap()
});

pub struct Project {
    pub folder: PathBuf,
    name: String,
    _parent: TempDir,
}

impl Project {
    /// Rust projects share a target folder, so each test gives its own name.
    pub fn new(name: &str, language: &str) -> Self {
        let project = Self::named(name);
        run(modalgate().args(["policy", "new", "--lang", language]).arg(&project.folder));
        project
    }

    pub fn example(name: &str) -> Self {
        let project = Self::named(name);
        run(Command::new("cp")
            .arg("-R")
            .arg(in_repository("examples").join(name))
            .arg(&project.folder));
        project
    }

    fn named(name: &str) -> Self {
        let parent = tempfile::Builder::new().prefix("my policies é").tempdir().unwrap();
        Self { folder: parent.path().join(name), name: name.into(), _parent: parent }
    }

    /// `modalgate policy …` in the project's folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = modalgate();
        command
            .current_dir(&self.folder)
            .envs(ENVIRONMENT.lines().filter_map(|line| line.split_once('=')));
        command.arg("policy").args(arguments);
        command
    }

    pub fn policy(&self, arguments: &[&str]) -> (i32, String, String) {
        outcome(&mut self.command(arguments))
    }

    /// Builds it, passes its cases, and gives the component.
    pub fn proven(&self) -> Vec<u8> {
        for arguments in [&["build"][..], &["test", "--timeout=10s"]] {
            let (code, printed, noted) = self.policy(arguments);
            assert_eq!(code, 0, "{printed}{noted}");
        }
        self.component().unwrap()
    }

    pub fn component(&self) -> Option<Vec<u8>> {
        std::fs::read(self.folder.join(format!("{}.wasm", self.name))).ok()
    }

    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = std::fs::read_to_string(self.folder.join(file)).unwrap();
        assert!(text.contains(from), "{from:?} is not in {file}");
        std::fs::write(self.folder.join(file), text.replace(from, to)).unwrap();
    }
}
