//! A component as an OCI artifact: a manifest, a configuration that describes it, and one layer.

use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde_json::{Value, json};

use super::client::{MANIFEST, Repository, digest_of};
use crate::config::sha256_of;
use crate::policy::{MAX_COMPONENT_BYTES, Policy};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";

/// The component that a manifest names.
#[derive(Clone)]
pub struct Layer {
    /// The manifest's digest.
    manifest: String,
    pub sha256: String,
    size: usize,
}

impl Layer {
    pub async fn pull(&self, repository: &mut Repository) -> Result<Bytes> {
        repository.blob(&format!("sha256:{}", self.sha256), self.size).await
    }
}

/// What `version`, a tag or a digest, stands for now. `known` is what it stood for last time.
pub async fn resolve(
    repository: &mut Repository,
    version: &str,
    known: Option<&Layer>,
) -> Result<Layer> {
    if let Some(known) = known
        && (version == known.manifest
            || repository.manifest_digest(version).await?.is_some_and(|it| it == known.manifest))
    {
        return Ok(known.clone());
    }
    let bytes = repository.manifest(version).await?;
    let manifest: Value = serde_json::from_slice(&bytes).context("its manifest is not JSON")?;
    let layers = manifest["layers"].as_array().into_iter().flatten();
    let [layer] = Vec::from_iter(layers.filter(|layer| layer["mediaType"] == LAYER))[..] else {
        bail!("it is not a Wasm artifact, which has one layer of type {LAYER}");
    };
    let sha256 =
        layer["digest"].as_str().and_then(sha256_of).context("its layer has no SHA-256")?;
    let size = layer["size"].as_u64().context("its layer has no size")?;
    ensure!(size <= MAX_COMPONENT_BYTES as u64, "it is larger than 256 MiB");
    Ok(Layer { manifest: digest_of(&bytes), sha256: sha256.into(), size: size as usize })
}

/// Gives the manifest's digest. `component` is what `policy` was compiled from.
pub async fn publish(
    repository: &mut Repository,
    tag: &str,
    policy: &Policy,
    component: Bytes,
    created: SystemTime,
) -> Result<String> {
    let config = json!({
        "created": humantime::format_rfc3339_seconds(created).to_string(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [digest_of(&component)],
        "component": { "exports": policy.interface.export_names, "imports": policy.interface.import_names },
    });
    let config = Bytes::from(config.to_string());
    let describe = |media_type: &str, blob: &Bytes| json!({ "mediaType": media_type, "digest": digest_of(blob), "size": blob.len() });
    let mut layer = describe(LAYER, &component);
    // Generic clients save a layer under this name, and skip one that has none.
    let name = policy.label.split('@').next().unwrap_or_default();
    layer["annotations"] = json!({ "org.opencontainers.image.title": format!("{name}.wasm") });
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": describe(CONFIG, &config),
        "layers": [layer],
    });
    let manifest = Bytes::from(manifest.to_string());
    repository.put_blob(component).await?;
    repository.put_blob(config).await?;
    repository.put_manifest(tag, manifest.clone()).await?;
    Ok(digest_of(&manifest))
}
