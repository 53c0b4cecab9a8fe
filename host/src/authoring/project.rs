//! A folder that holds one policy's source.

use std::collections::BTreeMap;
use std::fs::{self};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::language::Language;

/// What builds write, and what cannot change the component.
const NOT_SOURCE: [&str; 10] = [
    "target",
    "node_modules",
    "bindings",
    "build",
    "__pycache__",
    "Cargo.lock",
    "package-lock.json",
    "go.sum",
    "cases.toml",
    "README.md",
];

pub struct Project {
    /// Absolute.
    pub folder: PathBuf,
    /// The folder's own name, which is also the policy's.
    pub name: String,
    pub language: Language,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self> {
        let absolute = fs::canonicalize(folder)
            .with_context(|| format!("cannot open {}", folder.display()))?;
        let language = Language::of_project(&absolute).with_context(|| {
            let markers = Vec::from_iter(Language::value_variants().iter().map(|it| it.marker())).join(", ");
            format!("{} is not a policy's project: it has none of {markers}; `modalgate policy new` starts one", absolute.display())
        })?;
        Ok(Self::at(absolute, language))
    }

    pub(super) fn at(folder: PathBuf, language: Language) -> Self {
        Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into(),
            folder,
            language,
        }
    }

    /// The file that holds the policy, within the folder.
    pub fn source(&self) -> &'static str {
        self.language.template().source
    }

    /// Where the component goes by default.
    pub fn component(&self) -> PathBuf {
        self.folder.join(format!("{}.wasm", self.name))
    }

    /// When each source file was last written.
    pub fn sources(&self) -> BTreeMap<PathBuf, SystemTime> {
        let (mut folders, mut sources) = (vec![self.folder.clone()], BTreeMap::new());
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with('.')
                    || name.ends_with(".wasm")
                    || name.ends_with('~')
                    || NOT_SOURCE.contains(&name.as_str())
                {
                    continue;
                }
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    true => folders.push(entry.path()),
                    false => sources.extend(
                        fs::metadata(entry.path())
                            .and_then(|it| it.modified())
                            .map(|at| (entry.path(), at)),
                    ),
                }
            }
        }
        sources
    }

    pub(super) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.join(path);
        let written = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
