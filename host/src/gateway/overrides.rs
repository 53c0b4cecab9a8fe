//! The last version of each file that has overridden a bundled policy. It serves on when its file is
//! gone, also after a restart, since the bundled policy may protect less.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sha2::{Digest, Sha256};

use crate::policy::{BUNDLED, Build, Hint, Origin, Policy, PolicySet, Sandbox, read_component};
use crate::store::{self, Store};

pub struct Overrides {
    store: Arc<Store>,
    sandbox: Arc<Sandbox>,
    hints: Sender<Hint>,
    /// By the policy's name.
    kept: Mutex<BTreeMap<String, Kept>>,
}

#[derive(Clone)]
struct Kept {
    build: Build,
    /// Its SHA-256, until the store has it.
    unsaved: Option<String>,
}

impl Overrides {
    pub(super) fn new(store: Arc<Store>, sandbox: Arc<Sandbox>, hints: Sender<Hint>) -> Self {
        Self { store, sandbox, hints, kept: Mutex::default() }
    }

    pub(super) fn builds(&self) -> BTreeMap<String, Build> {
        self.kept().iter().map(|(name, kept)| (name.clone(), kept.build.clone())).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.kept().contains_key(name)
    }

    /// Notes the overrides that are in use among `policies`.
    pub(super) fn keep(&self, policies: &PolicySet) {
        for name in BUNDLED.iter().map(|it| it.name) {
            let status =
                policies.get(name).filter(|it| !it.used_by.is_empty() && it.error.is_none());
            let serving = status.and_then(|status| status.serving.clone());
            let Some(policy) = serving.filter(|it| it.origin == Origin::Folder) else { continue };
            let mut kept = self.kept();
            let known = kept.get(name).and_then(|kept| kept.build.result()?.ok());
            if known.is_none_or(|known| known.sha256 != policy.sha256) {
                let unsaved = Some(policy.sha256.clone());
                kept.insert(name.into(), Kept { build: Build::done(policy), unsaved });
            }
        }
    }

    pub(super) fn forget(&self, name: &str) {
        self.kept().remove(name);
    }

    /// Adds those that the store has.
    pub(super) async fn restore(&self) -> Result<(), store::Error> {
        for (name, bytes) in self.store.overrides().await? {
            let (sandbox, owned) = (self.sandbox.clone(), name.clone());
            self.kept().entry(name.clone()).or_insert_with(|| {
                let compile =
                    move || Policy::compile(&sandbox, &owned, &bytes, Origin::Folder).map(Arc::new);
                Kept { build: Build::start(name, &self.hints, compile), unsaved: None }
            });
        }
        Ok(())
    }

    /// Saves the new ones, whose files are in `folder`.
    pub(super) async fn save(&self, folder: &Path) -> Result<(), store::Error> {
        let kept = self.kept().clone();
        for (name, sha256) in kept.into_iter().filter_map(|(name, it)| Some((name, it.unsaved?))) {
            let file = folder.join(format!("{name}.wasm"));
            let read = tokio::task::spawn_blocking(move || read_component(&file).ok()).await;
            // A file that has changed since is saved after its own reload.
            let bytes = read.ok().flatten().filter(|it| hex::encode(Sha256::digest(it)) == sha256);
            let Some(bytes) = bytes else { continue };
            self.store.save_override(&name, &bytes).await?;
            if let Some(kept) = self.kept().get_mut(&name) {
                kept.unsaved.take_if(|it| *it == sha256);
            }
        }
        Ok(())
    }

    fn kept(&self) -> MutexGuard<'_, BTreeMap<String, Kept>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
