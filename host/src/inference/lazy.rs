//! A model that loads when it is first needed, and the threads that run it.

use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::OnceCell;

use super::files::{Local, ModelFiles};
use super::weights::Precision;

type Load<M> = fn(&Local, Precision) -> Result<M>;

/// A failed load is tried again by the next part.
pub struct Lazy<M> {
    pub files: ModelFiles,
    precision: Precision,
    load: Load<M>,
    loaded: Arc<OnceCell<Arc<Loaded<M>>>>,
}

pub struct Loaded<M> {
    model: M,
    /// Its own, since a thread that took up another model's long job would hold up a short one.
    threads: ThreadPool,
}

impl<M: Send + Sync + 'static> Lazy<M> {
    pub fn new(name: &str, precision: Precision, load: Load<M>) -> Self {
        Self { files: ModelFiles(name.to_owned()), precision, load, loaded: Arc::default() }
    }

    pub async fn get(&self) -> Result<Arc<Loaded<M>>> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded.clone());
        }
        let (files, precision, load) = (self.files.clone(), self.precision, self.load);
        let load = async move {
            let local = files.pull().await?;
            let loaded = tokio::task::spawn_blocking(move || {
                let threads = ThreadPoolBuilder::new().thread_name(|_| "model".into()).build()?;
                let model = threads.install(|| load(&local, precision))?;
                anyhow::Ok(Arc::new(Loaded { model, threads }))
            });
            let loaded = loaded.await??;
            tracing::info!(model = files.0, weights = precision.name(), "model loaded");
            anyhow::Ok(loaded)
        };
        // Its own task, so that a download outlives the caller who started it.
        let cell = self.loaded.clone();
        let loaded = tokio::spawn(async move { cell.get_or_try_init(|| load).await.cloned() });
        loaded.await?.with_context(|| format!("cannot load the model {}", self.files.0))
    }
}

impl<M> std::ops::Deref for Loaded<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.model
    }
}

impl<M: Sync> Loaded<M> {
    /// It blocks until `work` is done.
    pub fn run<T: Send>(&self, work: impl FnOnce(&M) -> T + Send) -> T {
        self.threads.install(|| work(&self.model))
    }
}
