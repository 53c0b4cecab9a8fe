//! A version on its way from bytes to machine code, on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};

use super::component::Policy;
use super::watch::Hint;

/// Larger than any real component, and small enough to read whole.
pub const MAX_COMPONENT_BYTES: usize = 256 << 20;

type Built = Result<Arc<Policy>, String>;

#[derive(Clone)]
pub struct Build(Arc<OnceLock<Built>>);

impl Build {
    /// An error starts with `what`. `hints` is told when the build ends.
    pub fn start(
        what: String,
        hints: &Sender<Hint>,
        load: impl FnOnce() -> Result<Arc<Policy>> + Send + 'static,
    ) -> Self {
        let build = Self(Arc::default());
        let (result, hints) = (build.0.clone(), hints.clone());
        std::thread::spawn(move || {
            let loaded = catch_unwind(AssertUnwindSafe(load))
                .unwrap_or_else(|_| Err(anyhow!("the compiler crashed")));
            result.get_or_init(|| loaded.map_err(|error| format!("{what}: {error:#}")));
            let _ = hints.send(Hint::Wake);
        });
        build
    }

    /// One that stands for a version that is not yet known, and never ends.
    pub fn pending() -> Self {
        Self(Arc::default())
    }

    pub fn done(policy: Arc<Policy>) -> Self {
        Self(Arc::new(Ok(policy).into()))
    }

    /// None while it compiles.
    pub fn result(&self) -> Option<Built> {
        self.0.get().cloned()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.0.get(), Some(Err(_)))
    }

    /// Whether anything holds it besides this handle, such as its thread.
    pub fn is_awaited(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn wait(&self) -> Built {
        self.0.wait().clone()
    }
}

pub fn read_component(path: &Path) -> Result<Vec<u8>> {
    let size = path.metadata().context("cannot read it")?.len();
    ensure!(size <= MAX_COMPONENT_BYTES as u64, "it is larger than 256 MiB");
    std::fs::read(path).context("cannot read it")
}
