//! The component that a command works on, and `policy inspect`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use serde_json::{Value, json};

use crate::authoring::{self, Project};
use crate::cli::output::{say, say_json};
use crate::config::Policies;
use crate::policy::{BUNDLED, Origin, Policy, Sandbox, read_component};

#[derive(Args)]
pub struct Target {
    /// A component, a project's folder, or a bundled policy's name
    #[arg(value_name = "FILE", default_value = ".")]
    path: PathBuf,
}

pub struct Component {
    pub name: String,
    pub bytes: Vec<u8>,
    pub file: PathBuf,
}

impl Target {
    pub fn read(&self) -> Result<Component> {
        let bundled = BUNDLED
            .iter()
            .map(|it| (it.name, it.component))
            .find(|(name, _)| self.path == Path::new(name) && !self.path.exists());
        if let Some((name, bytes)) = bundled {
            return Ok(Component {
                name: name.to_string(),
                bytes: bytes.to_vec(),
                file: self.path.clone(),
            });
        }
        let file = if self.path.is_dir() {
            built(&Project::open(&self.path)?)?
        } else {
            self.path.clone()
        };
        let bytes = read_component(&file).with_context(|| file.display().to_string())?;
        Ok(Component { name: authoring::name_of(&file), bytes, file })
    }
}

fn built(project: &Project) -> Result<PathBuf> {
    let file = project.component();
    ensure!(file.exists(), "there is no {}; run `modalgate policy build` first", file.display());
    if project.sources().into_values().max() > file.metadata()?.modified().ok() {
        eprintln!(
            "warning: the source has changed since {}.wasm was built; run `modalgate policy build`",
            project.name
        );
    }
    Ok(file)
}

impl Component {
    pub fn compile(&self, sandbox: &Arc<Sandbox>) -> Result<Arc<Policy>> {
        let policy = Policy::compile(sandbox, &self.name, &self.bytes, Origin::Folder);
        policy.map(Arc::new).with_context(|| self.file.display().to_string())
    }
}

/// The host's defaults, unless its configuration has others.
#[derive(Args)]
pub struct Limits {
    /// The deadline for one decision [default: 100ms]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// The memory for one decision [default: 128MiB]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
}

impl Limits {
    pub fn get(&self) -> Policies {
        let usual = Policies::default();
        Policies {
            timeout: self.timeout.unwrap_or(usual.timeout),
            memory: self.memory.unwrap_or(usual.memory),
            ..usual
        }
    }
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    target: Target,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn inspect(options: Inspect) -> Result<()> {
    let component = options.target.read()?;
    let policy = component.compile(&authoring::sandbox()?)?;
    let (version, imports, size) =
        (&policy.interface.version, &policy.interface.imports, component.bytes.len());
    if options.json {
        let imports =
            imports.iter().map(|(name, functions)| json!({ "name": name, "functions": functions }));
        say_json(&json!({
            "name": component.name,
            "digest": policy.digest(),
            "sha256": policy.sha256,
            "bytes": size,
            "interface": version,
            "imports": imports.collect::<Value>(),
        }));
        return Ok(());
    }
    say(format!(
        "policy     {}\nsha256     {}\nsize       {}",
        policy.label,
        policy.sha256,
        ByteSize(size as u64)
    ));
    say(format!(
        "interface  modalgate:policy@{version}\nimports{}",
        if imports.is_empty() { "    none" } else { "" }
    ));
    for (name, functions) in imports {
        say(match name.starts_with("wasi:") {
            true => format!("  {name}"),
            false => format!("  {name}: {}", functions.join(", ")),
        });
    }
    Ok(())
}
