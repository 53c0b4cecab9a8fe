//! Joins a JavaScript or TypeScript policy, its imports and the globals that QuickJS lacks in one script.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::language::template_file;
use super::project::Project;
use super::tool::NODE;

/// Every project already ignores `node_modules`, and npm leaves its hidden folders alone.
const FOLDER: &str = "node_modules/.modalgate";

const ESBUILD: &str = "node_modules/.bin/esbuild";

pub const NPM_INSTALL: [&str; 5] =
    ["install", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];

/// Bundles the project, and gives the arguments that tell componentize-qjs what to build.
pub fn bundle(project: &Project) -> Result<[String; 3]> {
    let esbuild = project.folder.join(ESBUILD);
    if !esbuild.exists() {
        install_esbuild(project)?;
    }
    let globals = template_file!("quickjs/globals.js").replace("{{version}}", &version(project)?);
    project.write(&format!("{FOLDER}/globals.js"), globals)?;
    let entry = template_file!("quickjs/entry.js").replace("{{source}}", project.source());
    project.write(&format!("{FOLDER}/entry.js"), entry)?;
    NODE.run(
        Command::new(esbuild)
            .current_dir(&project.folder)
            .args([format!("{FOLDER}/entry.js"), format!("--outfile={FOLDER}/bundle.js")])
            .args(["--bundle", "--format=esm", "--target=es2023", "--log-level=warning"])
            // QuickJS is neither Node.js nor a browser.
            .args(["--platform=neutral", "--main-fields=module,main"])
            .args(["--external:modalgate:*", "--external:wasi:*", "--sourcemap=external"]),
    )?;
    let script = format!("{FOLDER}/source-lines.mjs");
    project.write(&script, template_file!("quickjs/source-lines.js"))?;
    NODE.run(
        Command::new("node")
            .current_dir(&project.folder)
            .args([script, format!("{FOLDER}/bundle.js")]),
    )?;

    let wit = project.folder.join(FOLDER).join("wit");
    let _ = fs::remove_dir_all(&wit);
    copy_folder(&project.folder.join("wit"), &wit).context("cannot copy wit/")?;
    project.write(&format!("{FOLDER}/wit/with-random.wit"), template_file!("quickjs/world.wit"))?;
    project
        .write(&format!("{FOLDER}/wit/deps/random.wit"), template_file!("quickjs/random.wit"))?;
    Ok([
        format!("--wit={FOLDER}/wit"),
        "--world=policy-with-random".into(),
        format!("--js={FOLDER}/bundle.js"),
    ])
}

/// For a project whose `package.json` does not name it. Neither that file nor its lock changes.
fn install_esbuild(project: &Project) -> Result<()> {
    let template: Value = template_file!("javascript/package.json").parse()?;
    let version = template["devDependencies"]["esbuild"].as_str().unwrap_or_default();
    eprintln!("Adding esbuild {version} to node_modules");
    NODE.run(
        Command::new("npm")
            .current_dir(&project.folder)
            .args(NPM_INSTALL)
            .args(["--no-save", &format!("esbuild@{version}")]),
    )
}

/// The version of the interface that the project is on, which may be older than this host's.
fn version(project: &Project) -> Result<String> {
    let wit = fs::read_to_string(project.folder.join("wit/policy.wit"))?;
    let version = wit
        .lines()
        .find_map(|line| line.trim().strip_prefix("package modalgate:policy@")?.split_once(';'));
    Ok(version.context("wit/policy.wit is not the package modalgate:policy")?.0.into())
}

fn copy_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to)? } else { fs::copy(from, to).map(drop)? }
    }
    Ok(())
}
