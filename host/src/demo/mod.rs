//! What the demo is made of: built-in agents, sample media, and a folder to run the proxy from.
//!
//! It uses the proxy only as an operator would, through files and HTTP.

mod agents;
mod caller;
mod sketch;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use tempfile::TempDir;

use crate::config::{self, Source};
use crate::inference::ModelFiles;
use crate::policy::BUNDLED;
use crate::samples::{CARD, PICTURE, SPEECH};
use crate::transcode::Transcoders;

pub use caller::{Caller, Sent};
pub use sketch::sketch;

pub const EXPERIMENT: &str = "native-vs-text";
pub const LEARNING: &str = "adaptive-vs-fixed";
pub const ROLLOUT: &str = "go-native";

/// The demo's folder, which is removed when the demo ends.
pub struct DemoFolder(TempDir);

impl DemoFolder {
    /// Starts the agents, and writes a configuration for them.
    pub async fn set_up() -> Result<Self> {
        let stage = Self(
            TempDir::with_prefix("modalgate-demo-").context("cannot make a temporary folder")?,
        );
        let config =
            include_str!("modalgate.toml").replace("AGENTS", &agents::start().await?.to_string());
        stage.write(config::DEFAULT_FILE, config.as_bytes())?;
        for (name, content) in [SPEECH, PICTURE, CARD] {
            stage.write(name, content)?;
        }
        for (name, component) in BUNDLED.iter().map(|it| (it.name, it.component)) {
            stage.write(&format!("bundled/{name}.wasm"), component)?;
        }
        stage.make_live("capability-only")?;
        Ok(stage)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder().join(config::DEFAULT_FILE)
    }

    /// Copies a bundled policy over the one that the agents use.
    pub fn make_live(&self, policy: &str) -> Result<()> {
        self.write(
            "policies/live.wasm",
            &std::fs::read(self.folder().join(format!("bundled/{policy}.wasm")))?,
        )
    }

    /// Downloads the speech model, and says whether the caption model happens to be here.
    pub async fn get_models(&self) -> Result<bool> {
        let config = Source { file: Some(self.config_file()), ..Source::default() }.load()?;
        let transcoders = Transcoders::new(&config, None)?;
        let models = |name: &'static str| {
            transcoders.iter().filter(move |it| it.name == name).flat_map(|it| it.backend.models())
        };
        let mut speech = models("audio");
        let whisper = speech.next().context("the embedded transcoders are missing")?;
        whisper
            .pull()
            .await
            .with_context(|| format!("cannot get the speech model {}", whisper.0))?;
        // Whisper can do without the voice model.
        let _ = join_all(speech.map(ModelFiles::pull)).await;
        Ok(models("image").any(|it| it.is_present()))
    }

    pub fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let path = self.folder().join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(self.folder()))?;
        std::fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))
    }
}
