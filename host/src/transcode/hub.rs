//! Finds a model's files, in a folder or on the Hugging Face hub, and loads it on first use.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use hf_hub::HFClient;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;
use tokio::sync::{OnceCell, watch};
use tokio::time::timeout;

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const GENERATION_CONFIG: &str = "generation_config.json";
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A model's name on the hub, or the absolute path of its folder.
#[derive(Debug, Clone)]
pub struct ModelFiles(pub String);

/// The paths of a model's files on this machine.
pub struct Local([PathBuf; 3]);

impl ModelFiles {
    /// Downloads what the hub's cache does not hold yet.
    pub async fn pull(&self) -> Result<Local> {
        self.locate(true).await
    }

    pub async fn is_present(&self) -> bool {
        self.locate(false).await.is_ok()
    }

    async fn locate(&self, download: bool) -> Result<Local> {
        let Self(name) = self;
        let mut paths = FILES.map(|file| Path::new(name).join(file));
        if Path::new(name).is_absolute() {
            for path in &paths {
                ensure!(path.is_file(), "{} is missing", path.display());
            }
            return Ok(Local(paths));
        }
        let (owner, model) = hf_hub::split_id(name);
        let repository = HFClient::new()?.model(owner, model);
        let find = async |file: &'static str| {
            let request = || repository.download_file().filename(file);
            match request().local_files_only(true).send().await {
                Err(_) if download && is_offline() => {
                    bail!("{file} has not been downloaded, and HF_HUB_OFFLINE is set")
                }
                Err(_) if download => {
                    tracing::info!(model = name, file, "downloading");
                    let (bar, progress) = Bar::new(format!("{name} {file}"));
                    let pulled = tokio::select! {
                        pulled = request().progress(bar).send() => pulled.map_err(Into::into),
                        error = stall(progress) => Err(error),
                    };
                    pulled.with_context(|| format!("cannot download {file}; with no access to the hub, set `model` to a folder"))
                }
                cached => Ok(cached?),
            }
        };
        for (file, path) in FILES.into_iter().zip(&mut paths) {
            *path = find(file).await?;
        }
        let local = Local(paths);
        let config: Value = local.config().unwrap_or_default();
        if config["model_type"] == "whisper" && config["suppress_tokens"][0].is_null() {
            // Not every model has one.
            let _ = find(GENERATION_CONFIG).await;
        }
        Ok(local)
    }
}

/// As the hub's own library reads it.
fn is_offline() -> bool {
    std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|it| ["1", "on", "yes", "true"].contains(&&*it.to_lowercase()))
}

/// Ends once a download has not moved for too long.
async fn stall(mut progress: watch::Receiver<u64>) -> anyhow::Error {
    let seconds = std::env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|it| it.parse().ok());
    let patience = seconds.map_or(STALL_TIMEOUT, Duration::from_secs);
    while let Ok(moved) = timeout(patience, progress.changed()).await {
        if moved.is_err() {
            std::future::pending::<()>().await;
        }
    }
    anyhow!("it timed out: nothing came for {patience:?} (HF_HUB_DOWNLOAD_TIMEOUT)")
}

impl Local {
    pub fn folder(&self) -> &Path {
        self.0[0].parent().expect("a file has a folder")
    }

    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&std::fs::read(&self.0[0])?)
            .context("config.json is not this kind of model's")
    }

    /// Where newer models keep what is only about generating text. Null for a model without one.
    pub fn generation_config(&self) -> Value {
        let json = std::fs::read(self.folder().join(GENERATION_CONFIG)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        Tokenizer::from_file(&self.0[1]).map_err(anyhow::Error::from_boxed).context(FILES[1])
    }

    #[expect(unsafe_code, reason = "reading the weights instead would double the peak memory")]
    pub fn weights(&self) -> Result<VarBuilder<'static>> {
        // SAFETY: the mapping lasts only while tensors are copied out of it, and the hub's cache
        // replaces files by renaming, never in place.
        let mapped =
            unsafe { VarBuilder::from_mmaped_safetensors(&self.0[2..], DType::F32, &Device::Cpu) };
        mapped.context(FILES[2])
    }
}

/// A model that loads when it is first needed. A failed load is tried again by the next part.
pub struct Lazy<M> {
    pub files: ModelFiles,
    load: fn(&Local) -> Result<M>,
    model: Arc<OnceCell<Arc<M>>>,
}

impl<M: Send + Sync + 'static> Lazy<M> {
    pub fn new(name: &str, load: fn(&Local) -> Result<M>) -> Self {
        Self { files: ModelFiles(name.to_owned()), load, model: Arc::default() }
    }

    pub async fn get(&self) -> Result<Arc<M>> {
        if let Some(model) = self.model.get() {
            return Ok(model.clone());
        }
        let (files, load, model) = (self.files.clone(), self.load, self.model.clone());
        let load = async move {
            let local = files.pull().await?;
            let loaded = tokio::task::spawn_blocking(move || load(&local)).await??;
            tracing::info!(model = files.0, "model loaded");
            anyhow::Ok(Arc::new(loaded))
        };
        // Its own task, so that a download outlives the caller who started it.
        let loaded = tokio::spawn(async move { model.get_or_try_init(|| load).await.cloned() });
        loaded.await?.with_context(|| format!("cannot load the model {}", self.files.0))
    }
}

/// It also tells a watcher how many bytes have come.
struct Bar(ProgressBar, watch::Sender<u64>);

impl Bar {
    fn new(label: String) -> (Self, watch::Receiver<u64>) {
        let template = "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_message(label);
        let (position, progress) = watch::channel(0);
        (Self(bar.with_finish(ProgressFinish::AndClear), position), progress)
    }
}

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed)
            }
            DownloadEvent::Progress { files } => {
                self.0.set_position(files.iter().map(|file| file.bytes_completed).sum());
            }
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
        let position = self.0.position();
        self.1.send_if_modified(|known| std::mem::replace(known, position) != position);
    }
}
