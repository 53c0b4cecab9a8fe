//! `policy new` and `policy build`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use serde_json::json;

use crate::authoring::{self, Language, Project};
use crate::cli::output::{printable, say, say_json};
use crate::policy::Sandbox;

const WATCH_POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct New {
    /// The folder to create. Its name becomes the policy's
    dir: PathBuf,
    /// The policy's language
    #[arg(long, short, value_enum, ignore_case = true, default_value = "rust")]
    lang: Language,
}

pub fn new(New { dir, lang }: New) -> Result<()> {
    let project = Project::create(&dir, lang)?;
    say(format!(
        "Created {}. The policy is in {}; from that folder:\n",
        dir.display(),
        project.source()
    ));
    say(format!(
        "    modalgate policy build\n    modalgate policy test\n    modalgate policy push {}.wasm",
        project.name
    ));
    Ok(())
}

#[derive(Args)]
pub struct Build {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the component [default: NAME.wasm in the project]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Build again whenever a source file is saved
    #[arg(long, short)]
    watch: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn build(options: Build) -> Result<()> {
    let (project, sandbox) = (Project::open(&options.dir)?, authoring::sandbox()?);
    let output = match options.output {
        Some(folder)
            if folder.is_dir() || folder.as_os_str().as_encoded_bytes().ends_with(b"/") =>
        {
            folder.join(format!("{}.wasm", project.name))
        }
        output => output.unwrap_or_else(|| project.component()),
    };
    loop {
        // Taken first, so that a save during the build is not missed.
        let built_from = project.sources();
        match build_once(&project, &sandbox, &output, options.json) {
            result if !options.watch => return result,
            Err(error) => eprintln!("error: {}", printable(&format!("{error:#}"))),
            Ok(()) => {}
        }
        eprintln!("Waiting for a change; Ctrl-C stops.");
        let mut seen = built_from.clone();
        // Until the files differ, and have come to rest.
        loop {
            sleep(WATCH_POLL);
            let before = std::mem::replace(&mut seen, project.sources());
            if seen == before && seen != built_from {
                break;
            }
        }
    }
}

fn build_once(project: &Project, sandbox: &Arc<Sandbox>, output: &Path, json: bool) -> Result<()> {
    let started = Instant::now();
    let (policy, size) = project.build(sandbox, output)?;
    match json {
        true => say_json(
            &json!({ "file": output.to_string_lossy(), "digest": policy.digest(), "sha256": policy.sha256, "bytes": size }),
        ),
        false => say(format!(
            "Built {} ({}) in {:.1?}: {}",
            policy.label,
            ByteSize(size as u64),
            started.elapsed(),
            output.display()
        )),
    }
    Ok(())
}
