//! Which version of each policy serves: the newest one that compiles and takes its settings.
//!
//! A pushed version comes first, then the registry's, then the folder's, and last the bundled one.
//! A file that has overridden a bundled policy keeps its place when it is gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use super::build::{Build, read_component};
use super::bundled::{BUNDLED, Bundled};
use super::component::{Origin, Policy};
use super::sandbox::Sandbox;
use super::watch::{self, Hint, Listing, Stamp};
use crate::config::{self, PolicyUse};

/// By name, or by `NAME@DIGEST` as the configuration pins it.
pub type PolicySet = BTreeMap<String, PolicyStatus>;

#[derive(Clone, Default)]
pub struct PolicyStatus {
    pub serving: Option<Arc<Policy>>,
    /// Why the newest version is not the one that serves.
    pub error: Option<String>,
    /// Whether that error may pass by itself, as one of time does.
    pub is_transient: bool,
    pub compiling: bool,
    pub used_by: Vec<String>,
    /// The version that would serve, were the pushed one not active.
    pub overrides: Option<Arc<Policy>>,
    /// Why there is no such version, although there is a file or a source for one.
    pub overrides_error: Option<String>,
    /// Why its registry's last poll failed.
    pub registry_error: Option<String>,
    /// Whether the serving version only stands in for one that the store or a registry has yet to give.
    pub is_unconfirmed: bool,
}

/// The versions that are neither in the folder nor bundled, each by the name that it goes under.
pub struct Elsewhere {
    pub pushed: BTreeMap<String, Build>,
    /// False until the store has answered.
    pub knows_pushes: bool,
    pub pulled: BTreeMap<String, Pulled>,
    /// The last version of each file that has overridden a bundled policy.
    pub kept: BTreeMap<String, Build>,
}

/// What a policy's registry has given.
pub struct Pulled {
    /// The newest version and then the last good one, as far as there are any.
    pub builds: Vec<Build>,
    pub error: Option<String>,
}

/// Why a configuration cannot take traffic with the policies at hand.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("waiting for policy {0} to compile")]
    Compiling(String),
    #[error("{message}")]
    Refused { message: String, is_transient: bool },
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
        for Bundled { name, component, .. } in &BUNDLED {
            let policy = Policy::compile(&sandbox, name, component, Origin::Bundled)?;
            bundled.insert(name.to_string(), Arc::new(policy));
        }
        Ok(Self { sandbox, bundled, files: HashMap::new(), hints })
    }

    /// Forgets files that are gone, and starts compiling those that are new, each on its own thread.
    pub fn update(&mut self, listing: &Listing) {
        let mut before = std::mem::take(&mut self.files);
        for (path, &stamp) in listing.iter().filter(|(path, _)| watch::is_component(path)) {
            let build = match before.remove(path) {
                Some((seen, build)) if seen == stamp => build,
                older => self.build(path, stamp, older.and_then(|(_, it)| it.result()?.ok())),
            };
            self.files.insert(path.clone(), (stamp, build));
        }
    }

    /// Makes the next update read broken files again.
    pub fn forget_failures(&mut self) {
        self.files.retain(|_, (_, build)| !build.has_failed());
    }

    pub fn wait_for_compilations(&self) {
        for (_, build) in self.files.values() {
            let _ = build.wait();
        }
    }

    fn build(&self, path: &Path, stamp: Stamp, older: Option<Arc<Policy>>) -> Build {
        let (sandbox, path) = (self.sandbox.clone(), path.to_owned());
        Build::start(path.display().to_string(), &self.hints, move || {
            load(&sandbox, &path, stamp, older)
        })
    }

    /// The `pushed` and the `pulled` policies, those in `folder` and the bundled ones, each validated for all its `uses`.
    ///
    /// Where the newest version will not do, the one in `serving` stays. `patient` asks for
    /// [`Unusable::Compiling`] instead when a policy in use has a newer version on the way.
    pub async fn select(
        &self,
        Elsewhere { pushed, knows_pushes, pulled, kept }: &Elsewhere,
        folder: &Path,
        uses: &[PolicyUse],
        serving: &PolicySet,
        patient: bool,
    ) -> Result<PolicySet, Unusable> {
        let in_folder = self.files.iter().filter(|(path, _)| path.parent() == Some(folder));
        let builds: BTreeMap<String, &Build> =
            in_folder.map(|(path, (_, it))| (name_of(path), it)).collect();
        let used = uses.iter().map(|at| &at.policy);
        let names: BTreeSet<&String> = pushed
            .keys()
            .chain(pulled.keys())
            .chain(builds.keys())
            .chain(self.bundled.keys())
            .chain(used)
            .collect();

        let mut set = PolicySet::new();
        for name in names {
            let uses: Vec<&PolicyUse> = uses.iter().filter(|at| at.policy == *name).collect();
            let (bare, pin) = config::unpinned(name);
            let bundled = self.bundled.get(bare).cloned().map(Build::done);
            let source = pulled.get(bare);
            let registry_error = source.and_then(|source| source.error.clone());
            let local = source.into_iter().flat_map(|source| &source.builds);
            let orphan = kept.get(bare).filter(|_| !builds.contains_key(bare));
            let local = local.chain(builds.get(bare).copied()).chain(orphan).chain(&bundled);
            // A file that is compiling may turn out to be the pinned version.
            let mut local = local.map(Build::result).filter(|built| match (pin, built) {
                (Some(pin), Some(built)) => {
                    built.as_ref().is_ok_and(|it| it.sha256.starts_with(pin))
                }
                _ => true,
            });
            let newest = match (pushed.get(name), &registry_error) {
                (Some(build), _) => build.result(),
                (None, Some(error)) => local.next().unwrap_or_else(|| Some(Err(error.clone()))),
                (None, None) => {
                    local.next().unwrap_or_else(|| Some(Err(missing(folder, bare, pin))))
                }
            };
            // Anyone who can publish can break a registry's newest version, so there the next good one will do.
            let beneath = local.clone().next().flatten().and_then(Result::err);
            let next = match source {
                Some(_) => first_good(local.flatten().flatten().collect(), &uses).await,
                None => local.next().flatten().and_then(Result::ok),
            };
            let current = serving.get(name).and_then(|status| status.serving.clone());
            let was_pushed = current.as_ref().is_some_and(|it| it.origin == Origin::Pushed);
            let (current, overrides) = match (pushed.contains_key(name), source) {
                (true, _) => (current, next),
                (false, Some(_)) if was_pushed => (next.or(current), None),
                (false, Some(_)) => (current.or(next), None),
                (false, None) => (current, None),
            };
            let overrides_error =
                beneath.filter(|_| pushed.contains_key(name) && overrides.is_none());
            let mut status = PolicyStatus {
                overrides,
                overrides_error,
                registry_error,
                ..choose(newest, current, &uses).await
            };
            let origin = status.serving.as_ref().map(|it| it.origin).filter(|_| pin.is_none());
            if orphan.is_some() && origin == Some(Origin::Folder) && !uses.is_empty() {
                status.error.get_or_insert_with(|| gone(folder, name));
            }
            let stands_in = match origin {
                None | Some(Origin::Pushed) => false,
                Some(Origin::Bundled) if source.is_some() || orphan.is_some() => true,
                Some(_) => pushed.contains_key(name),
            };
            // One that was right until a newer version came keeps serving while that compiles.
            let was_confirmed = serving.get(name).is_some_and(|it| !it.is_unconfirmed);
            status.is_unconfirmed =
                (origin.is_some() && !knows_pushes) || (stands_in && !was_confirmed);
            if let Some(at) = uses.first() {
                if status.compiling && (patient || status.serving.is_none()) {
                    return Err(Unusable::Compiling(name.clone()));
                }
                if let (None, Some(error)) = (&status.serving, &status.error) {
                    let message = format!("{} = {name:?}: {error}", at.place);
                    return Err(Unusable::Refused { message, is_transient: status.is_transient });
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
        Some(Ok(policy)) => match policy.validate(uses).await {
            Ok(()) => return PolicyStatus { serving: Some(policy), ..status },
            Err(error) => {
                status.error = Some(format!("{}: {error}", policy.label));
                status.is_transient = error.is_transient;
            }
        },
        Some(Err(error)) => status.error = Some(error),
        None => {}
    }
    if let Some(current) = current {
        match current.validate(uses).await {
            Ok(()) => status.serving = Some(current),
            Err(error) => status.is_transient |= error.is_transient,
        }
    }
    status
}

async fn first_good(versions: Vec<Arc<Policy>>, uses: &[&PolicyUse]) -> Option<Arc<Policy>> {
    for version in versions {
        if version.validate(uses).await.is_ok() {
            return Some(version);
        }
    }
    None
}

fn missing(folder: &Path, name: &str, pin: Option<&str>) -> String {
    let file = folder.join(format!("{name}.wasm"));
    match pin {
        Some(pin) => format!(
            "no version of {name} has the digest {pin}; upload it with `modalgate policy push --stage`"
        ),
        None => {
            format!("{} is missing, and no pushed or bundled policy has that name", file.display())
        }
    }
}

fn gone(folder: &Path, name: &str) -> String {
    format!(
        "{} is gone, so its last version serves; restore it, or return to the bundled policy with `modalgate policy remove {name}`",
        folder.join(format!("{name}.wasm")).display()
    )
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
    let bytes = read_component(path)?;
    ensure!(Stamp::of(path) == Some(stamp), "it changed while it was being read");
    match older {
        Some(older) if older.sha256 == hex::encode(Sha256::digest(&bytes)) => Ok(older),
        _ => Policy::compile(sandbox, &name, &bytes, Origin::Folder).map(Arc::new),
    }
}
