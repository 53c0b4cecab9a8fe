//! The steps that C and Go would need wit-bindgen and wasm-tools for, done in this process.

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_component::{ComponentEncoder, StringEncoding};

use super::language::Language;
use super::project::Project;

/// Writes `bindings/` from the project's own WIT, for the languages whose tools do not.
pub fn write(project: &Project) -> Result<()> {
    let mut generator = match project.language {
        Language::C => wit_bindgen_c::Opts::default().build(),
        Language::Go => {
            let (pkg_name, export_pkg_name) =
                (Some("policy/bindings".into()), Some("policy".into()));
            wit_bindgen_go::Opts { pkg_name, export_pkg_name, ..Default::default() }.build()
        }
        _ => return Ok(()),
    };
    let ((mut resolve, world), mut files) = (world(project)?, Files::default());
    generator.generate(&mut resolve, world, &mut files)?;
    files.iter().try_for_each(|(name, content)| project.write(&format!("bindings/{name}"), content))
}

/// Tells a module which world it implements, where its compiler has not.
pub fn embed_world(project: &Project, module: &mut Vec<u8>) -> Result<()> {
    let (resolve, world) = world(project)?;
    wit_component::embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}

/// Wraps a core module as a component, in which WASI preview 1 calls become WASI 0.2 ones.
pub fn componentize(module: &[u8]) -> Result<Vec<u8>> {
    let wrapped = ComponentEncoder::default()
        .module(module)
        .and_then(|it| {
            it.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)
        })
        .and_then(|mut it| it.encode());
    wrapped.context("the compiled module does not implement the policy world")
}

fn world(project: &Project) -> Result<(Resolve, WorldId)> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_path(project.folder.join("wit")).context("cannot read wit/")?;
    let world = resolve.select_world(&[package], Some("policy"))?;
    Ok((resolve, world))
}
