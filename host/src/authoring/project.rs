//! A folder that holds one policy's source.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::language::{Language, SHARED};
use super::{bindings, toolchains};
use crate::config;
use crate::policy::{Origin, Policy, Sandbox, WIT};

const DECLARATIONS: &str = include_str!("../../../wit/policy.d.ts");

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
    pub fn create(folder: &Path, language: Language) -> Result<Self> {
        let folder = fs::canonicalize(folder).or_else(|_| std::path::absolute(folder))?;
        let project = Self::at(folder, language);
        let Self { folder, name, .. } = &project;
        config::check_name(name).context("the folder's name becomes the policy's")?;
        let mut present = fs::read_dir(folder).into_iter().flatten().flatten();
        ensure!(
            present.all(|entry| entry.file_name() == ".git"),
            "{} is not empty; name a new folder",
            folder.display()
        );

        let template = language.template();
        let is_crate_name = name.starts_with(|it: char| it.is_ascii_alphabetic());
        let package = format!(
            "{}{}",
            if is_crate_name { "" } else { "policy-" },
            name.replace('.', "-").to_lowercase()
        );
        let values = [
            ("{{name}}", name.as_str()),
            ("{{crate}}", &package),
            ("{{source}}", template.source),
            ("{{notes}}\n", template.notes),
        ];
        for (path, text) in SHARED.iter().chain(template.files) {
            let text =
                values.iter().fold(text.to_string(), |text, (key, value)| text.replace(key, value));
            project.write(path.trim_end_matches(".tmpl"), text)?;
        }
        project.write(".gitignore", [template.generated, &["/*.wasm", ""]].concat().join("\n"))?;
        project.write_interface()?;
        bindings::write(&project)?;
        Ok(project)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let absolute = fs::canonicalize(folder)
            .with_context(|| format!("cannot open {}", folder.display()))?;
        let language = Language::of_project(&absolute).with_context(|| {
            let markers = Vec::from_iter(Language::value_variants().iter().map(|it| it.marker())).join(", ");
            format!("{} is not a policy's project: it has none of {markers}; `modalgate policy new` starts one", absolute.display())
        })?;
        Ok(Self::at(absolute, language))
    }

    fn at(folder: PathBuf, language: Language) -> Self {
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

    /// `output` is replaced in one step, and only by a component that this host can run.
    pub fn build(&self, sandbox: &Arc<Sandbox>, output: &Path) -> Result<(Policy, usize)> {
        if !self.folder.join("wit/policy.wit").exists() {
            self.write_interface()?;
        }
        bindings::write(self)?;
        let component = toolchains::compile(self)?;
        let policy = Policy::compile(sandbox, &super::name_of(output), &component, Origin::Folder)
            .context("the component is not a policy")?;
        replace(output, &component)
            .with_context(|| format!("cannot write {}", output.display()))?;
        Ok((policy, component.len()))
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

    fn write_interface(&self) -> Result<()> {
        if matches!(self.language, Language::Javascript | Language::Typescript) {
            self.write("wit/policy.d.ts", DECLARATIONS)?;
        }
        self.write("wit/policy.wit", WIT)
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

/// The temporary file is hidden, so a host that watches the folder sees only the whole component.
fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("it is not a file's path")?;
    fs::create_dir_all(folder)?;
    let mut file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.persist(path).map_err(|refused| refused.error)?;
    Ok(())
}
