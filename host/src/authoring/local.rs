//! Running a policy on the author's machine, outside any configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::config::{Policies, PolicyUse, Stage};
use crate::policy::{Sandbox, Tiers};

/// A sandbox that keeps compiled code in the user's cache, so that `test` after `build` is quick.
pub fn sandbox() -> Result<Arc<Sandbox>> {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Sandbox::new(Tiers::Baseline, cache.map(|it| it.join("modalgate/policies")).as_deref())
}

/// A place to run a policy outside any configuration.
pub fn place(settings: Arc<str>, stage: Stage, limits: &Policies) -> PolicyUse {
    PolicyUse {
        place: String::new(),
        policy: String::new(),
        stage,
        scope: "".into(),
        settings,
        timeout: limits.timeout,
        is_timeout_fixed: false,
        memory: limits.memory.0,
        site: Default::default(),
    }
}

/// The name that a component's file gives its policy.
pub fn name_of(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
