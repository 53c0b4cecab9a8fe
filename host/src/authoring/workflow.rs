//! Starts a project from its template, and builds it.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::language::{Language, SHARED};
use super::project::Project;
use super::{bindings, toolchains};
use crate::config;
use crate::policy::{Origin, Policy, Sandbox, WIT};

const DECLARATIONS: &str = include_str!("../../../wit/policy.d.ts");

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
            ("{{helper}}", template.helper.0),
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

    /// `output` is replaced in one step, and only by a component that this host can run.
    pub fn build(&self, sandbox: &Arc<Sandbox>, output: &Path) -> Result<(Policy, usize)> {
        if !self.folder.join("wit/policy.wit").exists() {
            self.write_interface()?;
        }
        bindings::write(self)?;
        let component = toolchains::compile(self)?;
        let policy =
            Policy::compile(sandbox, &super::local::name_of(output), &component, Origin::Folder)
                .context("the component is not a policy")?;
        replace(output, &component)
            .with_context(|| format!("cannot write {}", output.display()))?;
        Ok((policy, component.len()))
    }

    /// The helper module comes with the interface that it wraps, but never over an author's file.
    fn write_interface(&self) -> Result<()> {
        let (helper, text) = self.language.template().helper;
        if !self.folder.join(helper).exists() {
            self.write(helper, text)?;
        }
        if matches!(self.language, Language::Javascript | Language::Typescript) {
            self.write("wit/policy.d.ts", DECLARATIONS)?;
        }
        self.write("wit/policy.wit", WIT)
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
