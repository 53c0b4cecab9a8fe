//! Which version of each policy serves: the newest one that compiles and takes its settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::bundled::BUNDLED;
use super::watch::{self, Hint, Listing, Stamp};
use super::{Policy, Sandbox};
use crate::config::{self, PolicyUse};

/// Larger than any real component, and small enough to read whole.
const MAX_COMPONENT_BYTES: u64 = 256 << 20;

/// Empty while the file compiles.
type Build = Arc<OnceLock<Result<Arc<Policy>, String>>>;

pub type PolicySet = BTreeMap<String, PolicyStatus>;

#[derive(Clone, Default)]
pub struct PolicyStatus {
    pub serving: Option<Arc<Policy>>,
    /// Why the newest version is not the one that serves.
    pub error: Option<String>,
    pub compiling: bool,
    pub used_by: Vec<String>,
}

/// Why a configuration cannot take traffic with the policies at hand.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("waiting for policy {0} to compile")]
    Compiling(String),
    #[error("{0}")]
    Refused(String),
}

pub struct Catalog {
    sandbox: Arc<Sandbox>,
    bundled: BTreeMap<String, Arc<Policy>>,
    files: HashMap<PathBuf, (Stamp, Build)>,
    /// Told whenever a compilation ends.
    hints: Sender<Hint>,
}

impl Catalog {
    pub fn new(sandbox: Arc<Sandbox>, hints: Sender<Hint>) -> Result<Self> {
        let mut bundled = BTreeMap::new();
        for (name, bytes) in BUNDLED {
            bundled.insert(name.into(), Arc::new(Policy::compile(&sandbox, name, bytes, true)?));
        }
        Ok(Self { sandbox, bundled, files: HashMap::new(), hints })
    }

    /// Forgets files that are gone, and starts compiling those that are new, each on its own thread.
    pub fn update(&mut self, listing: &Listing) {
        let mut before = std::mem::take(&mut self.files);
        for (path, &stamp) in listing.iter().filter(|(path, _)| watch::is_component(path)) {
            let build = match before.remove(path) {
                Some((seen, build)) if seen == stamp => build,
                older => self.build(path, stamp, older.and_then(|(_, it)| it.get()?.clone().ok())),
            };
            self.files.insert(path.clone(), (stamp, build));
        }
    }

    /// Makes the next update read broken files again.
    pub fn forget_failures(&mut self) {
        self.files.retain(|_, (_, build)| !matches!(build.get(), Some(Err(_))));
    }

    pub fn wait_for_compilations(&self) {
        for (_, build) in self.files.values() {
            build.wait();
        }
    }

    fn build(&self, path: &Path, stamp: Stamp, older: Option<Arc<Policy>>) -> Build {
        let build = Build::default();
        let (sandbox, hints) = (self.sandbox.clone(), self.hints.clone());
        let (path, result) = (path.to_owned(), build.clone());
        std::thread::spawn(move || {
            let load = std::panic::AssertUnwindSafe(|| load(&sandbox, &path, stamp, older));
            let loaded = std::panic::catch_unwind(load);
            let loaded = loaded.unwrap_or_else(|_| Err(anyhow::anyhow!("the compiler crashed")));
            result.get_or_init(|| loaded.map_err(|error| format!("{}: {error:#}", path.display())));
            let _ = hints.send(Hint::Wake);
        });
        build
    }

    /// The policies in `folder` and the bundled ones, each validated for all its `uses`.
    ///
    /// Where the newest version will not do, the one in `serving` stays. `patient` asks for
    /// [`Unusable::Compiling`] instead when a policy in use has a newer version on the way.
    pub async fn select(
        &self,
        folder: &Path,
        uses: &[PolicyUse],
        serving: &PolicySet,
        patient: bool,
    ) -> Result<PolicySet, Unusable> {
        let in_folder = self.files.iter().filter(|(path, _)| path.parent() == Some(folder));
        let builds: BTreeMap<String, &Build> =
            in_folder.map(|(path, (_, it))| (name_of(path), it)).collect();
        let used = uses.iter().map(|at| &at.policy);
        let names: BTreeSet<&String> =
            builds.keys().chain(self.bundled.keys()).chain(used).collect();

        let mut set = PolicySet::new();
        for name in names {
            let uses: Vec<&PolicyUse> = uses.iter().filter(|at| at.policy == *name).collect();
            let newest = match (builds.get(name), self.bundled.get(name)) {
                (Some(build), _) => build.get().cloned(),
                (None, Some(bundled)) => Some(Ok(bundled.clone())),
                (None, None) => Some(Err(format!(
                    "{} is missing, and no bundled policy has that name",
                    folder.join(format!("{name}.wasm")).display()
                ))),
            };
            let current = serving.get(name).and_then(|status| status.serving.clone());
            let status = choose(newest, current, &uses).await;
            if let Some(at) = uses.first() {
                if status.compiling && (patient || status.serving.is_none()) {
                    return Err(Unusable::Compiling(name.clone()));
                }
                if let (None, Some(error)) = (&status.serving, &status.error) {
                    return Err(Unusable::Refused(format!("{} = {name:?}: {error}", at.place)));
                }
            }
            set.insert(name.clone(), status);
        }
        Ok(set)
    }
}

/// `newest` is none while it compiles. `current` is validated again, as the settings may be new.
async fn choose(
    newest: Option<Result<Arc<Policy>, String>>,
    current: Option<Arc<Policy>>,
    uses: &[&PolicyUse],
) -> PolicyStatus {
    let used_by = Vec::from_iter(uses.iter().map(|at| at.place.clone()).collect::<BTreeSet<_>>());
    let mut status =
        PolicyStatus { used_by, compiling: newest.is_none(), ..PolicyStatus::default() };
    match newest {
        Some(Ok(policy)) => match validate(&policy, uses).await {
            Ok(()) => return PolicyStatus { serving: Some(policy), ..status },
            Err(error) => status.error = Some(format!("{}: {error}", policy.label)),
        },
        Some(Err(error)) => status.error = Some(error),
        None => {}
    }
    if let Some(current) = current
        && validate(&current, uses).await.is_ok()
    {
        status.serving = Some(current);
    }
    status
}

async fn validate(policy: &Arc<Policy>, uses: &[&PolicyUse]) -> Result<(), String> {
    for at in uses {
        policy.validate(at).await?;
    }
    Ok(())
}

fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn load(
    sandbox: &Arc<Sandbox>,
    path: &Path,
    stamp: Stamp,
    older: Option<Arc<Policy>>,
) -> Result<Arc<Policy>> {
    let name = name_of(path);
    config::check_name(&name)?;
    ensure!(path.metadata()?.len() <= MAX_COMPONENT_BYTES, "it is larger than 256 MiB");
    let bytes = std::fs::read(path).context("cannot read it")?;
    ensure!(Stamp::of(path) == Some(stamp), "it changed while it was being read");
    match older {
        Some(older) if older.sha256 == hex::encode(Sha256::digest(&bytes)) => Ok(older),
        _ => Policy::compile(sandbox, &name, &bytes, false).map(Arc::new),
    }
}
