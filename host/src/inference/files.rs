//! Finds a model's files, in a folder or on the hub.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::hub::Repository;
use super::weights::{Precision, Weights};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];
const GENERATION_CONFIG: &str = "generation_config.json";

/// A model's name on the hub, or the absolute path of its folder.
#[derive(Debug, Clone)]
pub struct ModelFiles(pub String);

/// The folder on this machine that holds a model's files.
pub struct Local(PathBuf);

impl ModelFiles {
    /// Downloads what the hub's cache does not hold yet.
    pub async fn pull(&self) -> Result<Local> {
        if Path::new(&self.0).is_absolute() {
            return self.locate();
        }
        let repository = Repository::new(&self.0)?;
        // Twice, since a file from a newer commit leaves the others behind in the older one.
        for file in FILES.into_iter().chain(FILES) {
            if repository.cached(file).is_none() {
                repository.download(file).await?;
            }
        }
        let local = self.locate()?;
        let config: Value = local.config().unwrap_or_default();
        if config["model_type"] == "whisper"
            && config["suppress_tokens"][0].is_null()
            && repository.cached(GENERATION_CONFIG).is_none()
        {
            // Not every model has one.
            let _ = repository.download(GENERATION_CONFIG).await;
        }
        Ok(local)
    }

    pub fn is_present(&self) -> bool {
        self.locate().is_ok()
    }

    fn locate(&self) -> Result<Local> {
        let mut folder = PathBuf::from(&self.0);
        if !folder.is_absolute() {
            folder = Repository::new(&self.0)?.cached(CONFIG).context("it is not in the cache")?;
            folder.pop();
        }
        for path in FILES.map(|file| folder.join(file)) {
            ensure!(path.is_file(), "{} is missing", path.display());
        }
        Ok(Local(folder))
    }
}

impl Local {
    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&std::fs::read(self.0.join(CONFIG))?)
            .context("config.json is not this kind of model's")
    }

    /// Where newer models keep what is only about generating text. Null for a model without one.
    pub fn generation_config(&self) -> Value {
        let json = std::fs::read(self.0.join(GENERATION_CONFIG)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let tokenizer = Tokenizer::from_file(self.0.join(TOKENIZER));
        tokenizer.map_err(anyhow::Error::from_boxed).context(TOKENIZER)
    }

    pub fn weights(&self, precision: Precision) -> Result<Weights> {
        Weights::open(&self.0.join(WEIGHTS), precision).context(WEIGHTS)
    }
}
